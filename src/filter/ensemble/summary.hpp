#pragma once

#include <cstddef>
#include <vector>

#include "filter/ensemble/trial.hpp"

namespace fisherflow {

/// A mean and its standard error, by Welford's updates. NaN is skipped.
class RunningMean {
 public:
  void add(double value);
  [[nodiscard]] Statistic mean() const;

  /// The square root of the mean, with its error by the delta method.
  [[nodiscard]] Statistic root() const;

 private:
  double count_ = 0.0;
  double mean_ = 0.0;
  double squares_ = 0.0;
};

/// Reorders `values`. The standard error comes from the order statistics around the middle.
[[nodiscard]] Statistic median_of(std::vector<double>& values);

/// Adds up one method's scores. Paths come in the order of their numbers, so that the sums do not
/// depend on how the work was shared.
class ScoreTally {
 public:
  ScoreTally(std::string name, std::size_t levels)
      : score_{.name = std::move(name)}, coverage_(levels) {}

  void add(const BlockScores& block);

  /// @param data  of each path
  [[nodiscard]] MethodScore conclude(std::size_t data, double setup_seconds);

 private:
  MethodScore score_;
  std::vector<RunningMean> coverage_;
  RunningMean squared_error_;
  RunningMean log_likelihood_;
  RunningMean squared_mean_error_;
  RunningMean squared_covariance_error_;
  RunningMean lost_;
  RunningMean seconds_;
  std::vector<double> mean_hellinger_;
  std::vector<double> max_hellinger_;
};

/// The group /ensemble with a row for each method, and each method's attributes and failures.
[[nodiscard]] Record summary_of(const Experiment& experiment, const EnsembleResult& result);

}  // namespace fisherflow
