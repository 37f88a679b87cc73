#pragma once

#include <cstddef>
#include <vector>

#include "filter/series/estimates.hpp"

namespace fisherflow {

/// If one result errs by at most half as much as another, neither errs by more than this times
/// their distance.
inline constexpr double error_per_distance = 2.0;

/// Raises each of the first `errors` to the other's, where that is larger.
void take_larger(std::vector<double>& errors, const std::vector<double>& others);

/// The largest difference between two sets of estimates, in the units of `filter.tolerance`.
/// docs/filter.md defines them.
class EstimateDistance {
 public:
  /// The problem must outlive it.
  EstimateDistance(const FilterProblem& problem, double tolerance);

  /// @param judge  must have the margins of its quantiles
  [[nodiscard]] double operator()(const Estimates& a, const Estimates& judge,
                                  std::size_t row) const;

  /// For every row, times `factor`.
  [[nodiscard]] std::vector<double> rows(const Estimates& a, const Estimates& judge,
                                         double factor) const;

 private:
  [[nodiscard]] double of_quantiles(const Estimates& a, const Estimates& judge, std::size_t row,
                                    std::size_t state, double deviation) const;
  [[nodiscard]] double of_formulas(const Estimates& a, const Estimates& judge,
                                   std::size_t row) const;

  const FilterProblem& problem_;
  double tolerance_;

  // What is known exactly has no deviation to measure by.
  std::vector<bool> is_random_;
  std::vector<bool> formula_is_random_;  ///< The expectations, then the sensors.
};

}  // namespace fisherflow
