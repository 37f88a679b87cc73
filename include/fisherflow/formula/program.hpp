#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// Formulas with their parameters bound, compiled to one tape that runs over blocks of points with
/// SIMD. Shared parts are computed once. A point's result never depends on its neighbours or on its
/// place in the array. Copies are cheap.
class Program {
 public:
  explicit Program(const std::vector<Expr>& formulas = {});

  [[nodiscard]] std::size_t outputs() const;

  /// Variable i is read from `variables[i]` and formula k written to `results[k]`, `count` values
  /// each. Variables that no formula uses are not read. Results must not overlap variables.
  void evaluate(double t, std::span<const double* const> variables,
                std::span<double* const> results, std::size_t count) const;

  /// `points` has a row for each variable; `results` is reshaped to a row for each formula.
  void evaluate(double t, const Matrix& points, Matrix& results) const;

  /// Every formula at one point.
  [[nodiscard]] std::vector<double> at(double t, std::span<const double> point) const;

 private:
  struct Tape;
  std::shared_ptr<const Tape> tape_;
};

}  // namespace fisherflow
