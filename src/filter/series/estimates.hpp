#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "filter/marginal.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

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

  [[nodiscard]] Summary summary(std::size_t row) const;
};

inline auto members_of(Estimates& all) {
  return std::tie(all.times, all.means, all.covariances, all.quantiles, all.expectations,
                  all.sensor_means, all.sensor_deviations, all.axes, all.densities);
}

/// Takes `Estimates` from posteriors.
class Estimator {
 public:
  /// The problem must outlive it.
  Estimator(const FilterProblem& problem, FilterOutputs outputs);

  /// Room for these times, filled with NaN.
  [[nodiscard]] Estimates blank(std::vector<double> times) const;

  /// The first part of `measure`.
  /// @throws NumericalError if the moments are not finite.
  static void measure_moments(const Posterior& posterior, std::size_t row, Estimates& all);

  void measure(const Posterior& posterior, std::size_t row, Estimates& all);

  /// The first `rows` as a group of a result.
  [[nodiscard]] Record record(std::string name, const Estimates& all, std::size_t rows) const;

 private:
  [[nodiscard]] double kinked_mean(const Posterior& posterior, const Expr& formula, double t) const;
  void measure_affine_sensors(std::size_t row, Estimates& all);
  void measure_sensors(std::size_t row, Estimates& all);
  void tabulate(const Posterior& posterior, std::size_t row, Estimates& all) const;

  const FilterProblem& problem_;
  FilterOutputs outputs_;
  std::size_t states_;
  Program formulas_;  ///< The expectations, then the sensors.
  std::vector<bool> has_kinks_;

  /// The sensors and then their gradients, if they are affine and nothing else needs a cloud.
  std::optional<Program> tangents_;

  Cloud cloud_;
  Matrix values_;
};

}  // namespace fisherflow
