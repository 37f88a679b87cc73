#include "fisherflow/filter/series.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "filter/series/estimates.hpp"
#include "filter/smoothing/smoothers.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/filter/predictor.hpp"
#include "fisherflow/model/likelihood.hpp"

namespace fisherflow {
namespace {

/// Zakai's unnormalised mass: the likelihood over that of pure noise, after each datum.
std::vector<double> likelihood_ratios(ObservationModel noise, const Observations& data,
                                      std::vector<double> log_likelihoods) {
  std::ranges::fill(noise.sensor, Expr());
  noise.terms.clear();
  const Matrix anywhere(noise.states, 1);
  Likelihood of_noise(std::move(noise));
  double sum = 0.0;
  for (std::size_t k = 0; k < log_likelihoods.size(); ++k) {
    double term = 0.0;
    of_noise.evaluate(data[k], anywhere, {&term, 1});
    sum += term;
    log_likelihoods[k] -= sum;
  }
  return log_likelihoods;
}

class SeriesRun {
 public:
  SeriesRun(const FilterProblem& problem, const FilterMethod& method, const Observations& data,
            const FilterOutputs& outputs, const Progress& progress)
      : problem_(condition_on(problem, data)),
        method_(method),
        name_(method_name(method)),
        data_(data),
        progress_(progress),
        estimator_(problem_, outputs),
        filtered_(estimator_.blank(data.times)) {}

  void filter(const Checkpoint& checkpoint) {
    filter_ = make_filter(problem_, method_);
    if (const auto saved = checkpoint.find("state")) {
      std::string state;
      unpack_bytes(*saved, state, filtered_, log_likelihoods_, residuals_, flags_,
                   earlier_seconds_);
      filter_->load(state);
    }
    const Communicator self = Communicator::self();
    const Checkpoint::Bytes state = [&] {
      return pack_bytes(filter_->save(), filtered_, log_likelihoods_, residuals_, flags_,
                        seconds());
    };
    for (std::size_t k = flags_.size(); k < data_.size(); ++k) {
      checkpoint.offer(self, "state", state);
      progress_(name_, static_cast<double>(k) / static_cast<double>(data_.size()));
      filter_->predict(data_.times[k]);
      const Correction correction = filter_->correct(data_[k]);
      estimator_.measure(*filter_, k, filtered_);
      log_likelihoods_.push_back((k > 0 ? log_likelihoods_.back() : 0.0) + correction.log_evidence);
      residuals_.push_back(filter_->residual());
      flags_.push_back(correction.flags);
    }
  }

  void forecast() {
    const std::vector<double>& times = problem_.signal.times;
    const double last = data_.size() > 0 ? data_.times.back() : times.front();
    // An output time that misses the last datum's by rounding is no forecast.
    const double first = last + 1e-12 * (times.back() - times.front());
    forecast_ = estimator_.blank({std::ranges::upper_bound(times, first), times.end()});
    const std::vector<double> nothing(problem_.observation.channels(),
                                      std::numeric_limits<double>::quiet_NaN());
    for (const double t : forecast_.times) {
      filter_->predict(t);
      const FilterFlags flags = filter_->correct({t, nothing}).flags;
      estimator_.measure(*filter_, forecast_flags_.size(), forecast_);
      forecast_flags_.push_back(flags);
    }
  }

  void smooth() {
    Estimates smoothed = estimator_.blank(data_.times);
    const std::string stage = name_ + ", smoothing";
    double done = 0.0;
    smooth_series(problem_, data_, *filter_, [&](std::size_t k, const Posterior& posterior) {
      estimator_.measure(posterior, k, smoothed);
      progress_(stage, ++done / static_cast<double>(data_.size()));
    });
    smoothed_ = std::move(smoothed);
  }

  [[nodiscard]] FilteredSeries result(const std::string& failure) const {
    SeriesReport report{.done = flags_.size(), .compute_seconds = seconds(), .failure = failure};
    report.largest_residual = std::numeric_limits<double>::quiet_NaN();
    for (std::size_t k = 0; k < report.done; ++k) {
      report.largest_residual = std::fmax(report.largest_residual, residuals_[k]);
      report.flags |= static_cast<FilterFlags>(flags_[k]);
      if (flags_[k] != 0) report.flagged.push_back(k);
    }
    for (const std::int64_t flags : forecast_flags_)
      report.flags |= static_cast<FilterFlags>(flags);
    if (report.done > 0) {
      report.last = filtered_.summary(report.done - 1);
      report.log_likelihood = log_likelihoods_.back();
    }
    Record forecast;
    if (const std::size_t rows = forecast_flags_.size(); rows > 0) {
      forecast = estimator_.record(name_, forecast_, rows);
      forecast.datasets.push_back({"flags", {{"time", rows}}, forecast_flags_});
    }
    return {record(report), std::move(forecast), report};
  }

 private:
  [[nodiscard]] double seconds() const { return earlier_seconds_ + watch_.seconds(); }

  [[nodiscard]] Record record(const SeriesReport& report) const {
    const Dimension time{"time", report.done};
    Record record = estimator_.record(name_, filtered_, report.done);
    record.datasets.push_back({"log_likelihood", {time}, log_likelihoods_});
    record.datasets.push_back({"flags", {time}, flags_});
    if (problem_.observation.is_continuous()) {
      record.datasets.push_back({"log_likelihood_ratio",
                                 {time},
                                 likelihood_ratios(problem_.observation, data_, log_likelihoods_)});
    }
    if (method_.kind == FilterKind::projection || method_.kind == FilterKind::grid) {
      const char* name = method_.kind == FilterKind::grid ? "error_estimate" : "residual";
      record.datasets.push_back({name, {time}, residuals_});
    }
    if (smoothed_) record.groups.push_back(estimator_.record("smoothed", *smoothed_, report.done));
    record.attributes = {
        {"status", report.failure.empty() ? "complete" : "failed: " + report.failure},
        {"compute_seconds", report.compute_seconds},
        {"flagged", std::ssize(report.flagged)},
        {"flag_meanings", "1 tail, 2 unresolved, 4 unfitted, 8 depleted"}};
    if (method_.kind == FilterKind::projection && filter_) {
      record.attributes.push_back(
          {"predictor", predictor_name(chosen_predictor(problem_, method_))});
    }
    return record;
  }

  Stopwatch watch_;
  double earlier_seconds_ = 0.0;
  FilterProblem problem_;
  const FilterMethod& method_;
  std::string name_;
  const Observations& data_;
  const Progress& progress_;
  Estimator estimator_;
  std::unique_ptr<Filter> filter_;

  Estimates filtered_;
  std::vector<double> log_likelihoods_;
  std::vector<double> residuals_;
  std::vector<std::int64_t> flags_;  ///< One for each datum that is done.
  Estimates forecast_;
  std::vector<std::int64_t> forecast_flags_;
  std::optional<Estimates> smoothed_;
};

}  // namespace

FilteredSeries filter_series(const FilterProblem& problem, const FilterMethod& method,
                             const Observations& data, const FilterOutputs& outputs,
                             const Progress& progress, const Checkpoint& checkpoint) {
  SeriesRun run(problem, method, data, outputs, progress);
  std::string stage;
  try {
    run.filter(checkpoint);
    stage = "in the forecast, ";
    run.forecast();
    stage = "in smoothing, ";
    if (outputs.smooth) run.smooth();
  } catch (const NumericalError& error) {
    return run.result(stage + error.what());
  }
  return run.result("");
}

}  // namespace fisherflow
