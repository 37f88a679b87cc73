#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "filter/grid/band_matrix.hpp"
#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// exp(t L) on a line, as the matrices of the times h, 2 h, 4 h and so on. They cost as much as
/// several predictions, and then serve every gap for which the mesh recurs.
class Propagator {
 public:
  /// Products of two entries above this are not subnormal, which would be slow.
  static constexpr double least_entry = 1e-150;

  /// Whether matrices pay at once, on a mesh of one state whose drift outruns its diffusion. It
  /// depends on nothing that the mesh has done before.
  [[nodiscard]] static bool suits(const GridSolver& solver, double duration);

  /// Whether the matrices of such a time keep their accuracy.
  [[nodiscard]] static bool reaches(const GridSolver& solver, double duration);

  /// Reads L off a solver whose coefficients are free of time, and overwrites its masses.
  /// @param unit   a duration that takes just one product
  /// @param least  smaller entries and terms are left out
  Propagator(GridSolver& solver, double unit, double least);

  /// Multiplies by exp(duration L), which moves masses on, or by its transpose, which takes the
  /// means of a function of the later state.
  void apply(std::vector<double>& values, double duration, BandMatrix::Form form);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  /// A matrix, and its packed forms once they have been asked for.
  struct Factor {
    Matrix by_columns;
    std::array<std::optional<BandMatrix>, 2> bands{};
  };

  [[nodiscard]] const BandMatrix& band(Factor& factor, BandMatrix::Form form);
  void square(const Matrix& by_columns, Matrix& result) const;
  [[nodiscard]] Factor& power(std::size_t doublings);

  /// Taylor's series, for a duration of at most h in size.
  void sum_series(std::span<double> values, double duration, BandMatrix::Form form);

  double radius_;  ///< About the size of L.
  double step_;    ///< h
  double least_;
  Factor rate_;
  std::vector<Factor> powers_;
  std::size_t bytes_ = 0;
  std::vector<double> term_;
  std::vector<double> next_;
};

}  // namespace fisherflow
