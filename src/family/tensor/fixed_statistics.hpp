#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "family/tensor/basis.hpp"
#include "family/tensor/moving_frame.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/chart.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

/// The offset where the background is zero.
inline constexpr double no_background = -1e100;

/// An exponential family that is fixed in the user's coordinates.
struct FixedFamily {
  std::vector<Formula> statistics;
  Formula log_background{};

  /// For a polynomial family, the power of each state in each statistic.
  std::vector<std::array<std::size_t, 2>> powers{};

  /// For each state, where the statistics are known. Empty if they are known everywhere.
  std::vector<std::array<double, 2>> limits{};
};

/// The monomials up to `degree`, ordered by their degree and then by the second state's power.
[[nodiscard]] FixedFamily polynomial_family(std::size_t states, std::size_t degree);

/// A polynomial family works with the monomials of (x - centre) / scale. The default is the user's
/// own.
struct Centring {
  Pair centre{};
  Pair scale{1.0, 1.0};
};

/// A fixed family seen in one frame, on the box of `axes`. The log of its background is split into
/// the axes' part and the offset, which also holds the chart's dx/dy.
class FixedStatistics {
 public:
  FixedStatistics(FixedFamily family, const Chart& chart, const MovingFrame& frame,
                  const std::vector<BasisAxis>& axes);

  [[nodiscard]] const FixedFamily& family() const { return family_; }
  [[nodiscard]] std::size_t size() const { return family_.statistics.size(); }
  [[nodiscard]] const Centring& centring() const { return centring_; }
  [[nodiscard]] Surfaces kinks() const;

  /// For each derivative of this order, a row for each statistic and a last one for the offset.
  [[nodiscard]] std::vector<Matrix> derivatives(std::size_t order, const Matrix& z) const;

  /// For each derivative of this order, a row with theta . c, and the offset if that is wanted.
  [[nodiscard]] Matrix contract(std::span<const double> theta, std::size_t order, const Matrix& z,
                                bool with_offset) const;

  /// The same for one table of `derivatives`.
  [[nodiscard]] VectorXd contract(std::span<const double> theta, const Matrix& table,
                                  bool with_offset) const;

  /// The parameters, for another centring, of the exponent that has `theta` for this one. The first
  /// entry is a constant.
  [[nodiscard]] VectorXd recentred(std::span<const double> theta, const Centring& other = {}) const;

 private:
  FixedFamily family_;
  std::vector<BasisAxis> axes_;
  Centring centring_;
  std::array<std::vector<Program>, 3> programs_;  ///< By the order of the derivative.
  Program switches_;
};

/// The matrix that gives 1 and the statistics centred as `wanted` from 1 and those centred as
/// `given`.
[[nodiscard]] MatrixXd change_of_centring(const FixedFamily& family, const Centring& wanted,
                                          const Centring& given);

/// The family on a box that reaches so many units of the frame, or else to the end of the domain.
/// The frame may be sheared only along a state whose range in the chart is the whole line.
[[nodiscard]] Basis fixed_basis(const FixedFamily& family, const Chart& chart,
                                const MovingFrame& frame, double reach);

/// An end of the box on this side of the chart's domain.
[[nodiscard]] BasisEnd end_on(const Side& side);

}  // namespace fisherflow
