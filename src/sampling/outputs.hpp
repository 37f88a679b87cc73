#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"
#include "fisherflow/sampling/sample.hpp"
#include "sampling/tally.hpp"

namespace fisherflow {

/// The numbers that are reported at one time, as one flat array: mass, means, the covariance's
/// lower triangle, expectations, absorbed masses, and time inside.
///
/// Each path adds a term to each output: its departure from a centre, which is a rough estimate.
/// That keeps precision far from zero, and makes the terms' spread the delta-method error of the
/// survivors' means and covariances, which are ratios.
class Outputs {
 public:
  explicit Outputs(const Problem& problem);

  static constexpr std::size_t mass = 0;
  [[nodiscard]] static std::size_t mean(std::size_t i) { return 1 + i; }
  [[nodiscard]] std::size_t covariance(std::size_t i, std::size_t j) const;
  [[nodiscard]] std::size_t size() const { return time_inside_ + 1; }
  [[nodiscard]] std::size_t dimension() const { return dimension_; }

  /// Whether an output is a moment of the survivors, and so is divided by the mass.
  [[nodiscard]] bool is_moment(std::size_t output) const {
    return output != mass && output < expectations_;
  }

  /// The outputs whose tails are watched: each variance, and each expectation.
  [[nodiscard]] const std::vector<std::size_t>& unbounded() const { return unbounded_; }

  /// Whether an output is the probability of an event that paths may or may not meet.
  [[nodiscard]] bool is_probability(std::size_t output) const;

  /// Writes a row of terms for each output.
  /// @throws InputError if an expectation's formula is not finite on a path that has weight.
  void terms(double t, const Paths& paths, std::span<const double> centre, Matrix& result);

  /// From the sum of the terms of `paths` paths.
  [[nodiscard]] std::vector<double> estimate(std::span<const double> centre,
                                             std::span<const double> sum, double paths) const;

  /// Moves `centre` to the estimate from `paths`. Moments stay if few of them survive.
  void recentre(double t, const Paths& paths, std::span<double> centre);

  [[nodiscard]] SampleValues unpack(double t, std::span<const double> values) const;

 private:
  void expectation_terms(double t, const Paths& paths, Matrix& result);

  const Problem& problem_;
  std::size_t dimension_;
  std::size_t expectations_;  ///< This and the next two are where each kind of output begins.
  std::size_t absorbed_;
  std::size_t time_inside_;
  std::vector<std::size_t> unbounded_;
  Program formulas_;
  Matrix values_;
};

/// How many paths of equal weight would give as good a mean as `paths` with these weights.
[[nodiscard]] double effective_paths(double mean_weight, double deviation, double paths);

}  // namespace fisherflow
