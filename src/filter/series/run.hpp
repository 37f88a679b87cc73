#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "filter/series/estimates.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/filter/series.hpp"

namespace fisherflow {

/// What all runs over one series share. Its noises are independent: see `condition_on`.
struct Series {
  const FilterProblem& problem;
  const Observations& data;
  const Progress& progress;
};

/// One filter's pass over the data and on through the forecasts.
class SeriesRun {
 public:
  /// @param outputs  without them it keeps only the moments and the likelihood, which costs less
  SeriesRun(const Series& series, FilterMethod method, std::optional<FilterOutputs> outputs);

  /// These two keep what they reach, and leave the cause of a numerical failure in `failure`.
  /// @throws InputError if the method cannot take the problem.
  void filter(const Checkpoint& checkpoint);
  void smooth();

  [[nodiscard]] const FilterMethod& method() const { return method_; }
  [[nodiscard]] const std::optional<FilterOutputs>& outputs() const { return outputs_; }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] double seconds() const { return seconds_; }

  // A row is a datum that is done, or a forecast after those.
  [[nodiscard]] std::size_t rows() const { return flags_.size() + forecast_flags_.size(); }
  [[nodiscard]] double time(std::size_t row) const;
  [[nodiscard]] std::span<const double> mean(std::size_t row) const;
  [[nodiscard]] std::span<const double> covariance(std::size_t row) const;
  [[nodiscard]] std::int64_t& flags(std::size_t row);

  /// For each datum that is done.
  [[nodiscard]] const std::vector<double>& log_likelihoods() const { return log_likelihoods_; }
  [[nodiscard]] const std::vector<double>& residuals() const { return residuals_; }

  [[nodiscard]] FilterFlags all_flags() const;

  /// The groups, without the datasets and attributes that only some methods have.
  [[nodiscard]] FilteredSeries result() const;

 private:
  void take_data(const Checkpoint& checkpoint);
  void forecast();
  void measure(std::size_t row, Estimates& all);
  template <class Work>
  void attempt(const std::string& stage, const Work& work);

  Series series_;
  FilterMethod method_;
  std::optional<FilterOutputs> outputs_;
  Estimator estimator_;
  std::unique_ptr<Filter> filter_;
  std::string failure_;
  Stopwatch watch_;       ///< Of the present stage.
  double seconds_ = 0.0;  ///< Before it.

  Estimates filtered_;
  std::vector<double> log_likelihoods_;
  std::vector<double> residuals_;
  std::vector<std::int64_t> flags_;
  Estimates forecast_;
  std::vector<std::int64_t> forecast_flags_;
  std::optional<Estimates> smoothed_;
};

}  // namespace fisherflow
