#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "filter/grid/settler.hpp"
#include "filter/series/smoothing.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/filter/series.hpp"

namespace fisherflow {

/// An answer is written, a witness judges other runs, and an heir is ready for both.
enum class RunRole { answer, witness, heir };

/// One filter's pass over the data and on through the forecasts.
class SeriesRun {
 public:
  /// Is asked after each datum whether the run is to go on.
  using Watcher = std::function<bool(const SeriesRun& run)>;

  /// @param series  must outlive it
  /// @param outputs  without them it keeps only the moments and the likelihood, which costs less
  SeriesRun(const Series& series, FilterMethod method, std::optional<FilterOutputs> outputs,
            RunRole role);
  SeriesRun(const SeriesRun&) = delete;
  SeriesRun& operator=(const SeriesRun&) = delete;
  ~SeriesRun() = default;

  // These three keep what they reach, and leave the cause of a numerical failure in `failure`.

  /// @throws InputError if the method cannot take the problem.
  void filter(const Checkpoint& checkpoint, const Watcher& goes_on = {});

  /// For each datum, the error of the smoothed estimates, or else `factor` times their distance
  /// from the judge's. Empty if none are asked for.
  [[nodiscard]] std::vector<double> smoothed_errors(SeriesRun& judge, double factor);

  /// Makes the smoothed estimates final.
  /// @return for each datum, as much of their error as the smoother knows
  [[nodiscard]] std::vector<double> smooth();

  /// Between the estimates and the likelihoods of one row, in the units of the tolerance.
  [[nodiscard]] double distance(const SeriesRun& judge, std::size_t row) const;

  /// Of a filter that can settle.
  [[nodiscard]] std::size_t unsettled_data() const { return settler_->unsettled_data(); }

  [[nodiscard]] RunRole role() const { return role_; }
  [[nodiscard]] const FilterMethod& method() const { return method_; }
  [[nodiscard]] const std::optional<FilterOutputs>& outputs() const { return outputs_; }
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] double seconds() const { return seconds_; }

  // A row is a datum that is done, or a forecast after those.
  [[nodiscard]] std::size_t rows() const { return flags_.size() + forecast_flags_.size(); }
  [[nodiscard]] double time(std::size_t row) const;
  [[nodiscard]] std::int64_t& flags(std::size_t row);

  /// For each datum that is done.
  [[nodiscard]] const std::vector<double>& log_likelihoods() const { return log_likelihoods_; }
  [[nodiscard]] const std::vector<double>& residuals() const { return residuals_; }

  [[nodiscard]] FilterFlags all_flags() const;

  /// The groups, without the datasets and attributes that only some methods have.
  [[nodiscard]] FilteredSeries result() const;

 private:
  [[nodiscard]] EstimateParts parts() const;
  void draft_smoothing();
  void take_data(const Checkpoint& checkpoint, const Watcher& goes_on);
  void forecast();
  void measure(std::size_t row, Estimates& all);
  template <class Work>
  void attempt(const std::string& stage, const Work& work);

  const Series& series_;
  FilterMethod method_;
  std::optional<FilterOutputs> outputs_;
  RunRole role_;
  Estimator estimator_;
  std::unique_ptr<Filter> filter_;
  const Settler* settler_ = nullptr;
  std::string failure_;
  Stopwatch watch_;       ///< Of the present stage.
  double seconds_ = 0.0;  ///< Before it.

  Estimates filtered_;
  std::vector<double> log_likelihoods_;
  std::vector<double> residuals_;
  std::vector<std::int64_t> flags_;
  Estimates forecast_;
  std::vector<std::int64_t> forecast_flags_;
  std::optional<SeriesSmoothing> smoothing_;
};

}  // namespace fisherflow
