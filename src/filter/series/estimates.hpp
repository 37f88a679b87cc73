#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "fisherflow/core/record.hpp"
#include "fisherflow/filter/filter.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

inline constexpr double margin_share = 0.5;

/// What is written of posteriors: a row for each time.
struct Estimates {
  std::vector<double> times;
  Matrix means;
  Matrix covariances;
  Matrix quantiles;
  Matrix expectations;
  Matrix sensor_means;
  Matrix sensor_deviations;
  Matrix axes;  ///< Of the density: the points of one state after those of another.
  Matrix densities;

  // The rest is not written. It gives the units in which errors are measured.

  /// The standard deviation of each expectation's formula, and then of each sensor's squared
  /// distance from its mean.
  Matrix spreads;

  /// How far each quantile falls, and how far it rises, as its level p moves by `margin_share`
  /// times the tolerance times the root of p (1 - p).
  Matrix quantile_margins;

  [[nodiscard]] Summary summary(std::size_t row) const;
};

inline auto members_of(Estimates& all) {
  return std::tie(all.times, all.means, all.covariances, all.quantiles, all.expectations,
                  all.sensor_means, all.sensor_deviations, all.axes, all.densities);
}

/// The parts that cost time, and that not every run needs.
struct EstimateParts {
  bool margins = false;
  bool density = true;  ///< If it is asked for.
};

/// The expectations, then the sensors.
[[nodiscard]] std::vector<Expr> measured_formulas(const FilterProblem& problem);

/// The mean of a formula, and its central moments.
struct FormulaSpread {
  double mean = 0.0;
  double second = 0.0;
  double fourth = 0.0;
};

/// Takes `Estimates` from posteriors.
class Estimator {
 public:
  /// The problem must outlive it.
  Estimator(const FilterProblem& problem, FilterOutputs outputs, double tolerance);

  /// Room for these times, filled with NaN.
  [[nodiscard]] Estimates blank(std::vector<double> times, EstimateParts parts) const;

  /// The first part of `measure`.
  /// @throws NumericalError if the moments are not finite.
  static void measure_moments(const Posterior& posterior, std::size_t row, Estimates& all);

  void measure(const Posterior& posterior, std::size_t row, Estimates& all);

  /// The first `rows` as a group of a result.
  [[nodiscard]] Record record(std::string name, const Estimates& all, std::size_t rows) const;

 private:
  void measure_quantiles(const Posterior& posterior, std::size_t row, Estimates& all) const;
  [[nodiscard]] FormulaSpread kinked_spread(const Posterior& posterior, const Expr& formula,
                                            double t) const;
  void measure_affine_sensors(std::size_t row, Estimates& all);
  void measure_sensors(std::size_t row, Estimates& all);
  void tabulate(const Posterior& posterior, std::size_t row, Estimates& all) const;

  const FilterProblem& problem_;
  FilterOutputs outputs_;
  std::size_t states_;
  Program formulas_;

  /// The levels with those of their margins, in increasing order; and for each level, where its
  /// lower margin's, its own and its upper margin's stand.
  std::vector<double> all_levels_;
  std::vector<std::array<std::size_t, 3>> level_places_;

  std::vector<bool> has_kinks_;

  /// The sensors and then their gradients, if they are affine and nothing else needs a cloud.
  std::optional<Program> tangents_;

  Cloud cloud_;
  Matrix values_;
};

}  // namespace fisherflow
