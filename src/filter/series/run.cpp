#include "filter/series/run.hpp"

#include <algorithm>
#include <limits>

#include "filter/smoothing/smoothers.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// Progress and checkpoints read the clock, so quick data are taken in batches of about this long.
constexpr double batch_seconds = 1e-4;
constexpr std::size_t longest_batch = 32;

/// A pass that took longer is kept, as another may follow it before the method is done.
constexpr double seconds_worth_keeping = 1.0;

}  // namespace

SeriesRun::SeriesRun(const Series& series, FilterMethod method,
                     std::optional<FilterOutputs> outputs)
    : series_(series),
      method_(std::move(method)),
      outputs_(std::move(outputs)),
      estimator_(series.problem, outputs_.value_or(FilterOutputs{})),
      filtered_(estimator_.blank(series.data.times)) {}

template <class Work>
void SeriesRun::attempt(const std::string& stage, const Work& work) {
  if (!failure_.empty()) return;
  watch_ = {};
  try {
    work();
  } catch (const NumericalError& error) {
    failure_ = stage + error.what();
  }
  seconds_ += watch_.seconds();
}

void SeriesRun::filter(const Checkpoint& checkpoint) {
  attempt("", [&] { take_data(checkpoint); });
  attempt("in the forecast, ", [&] { forecast(); });
}

void SeriesRun::measure(std::size_t row, Estimates& all) {
  if (!outputs_) return Estimator::measure_moments(*filter_, row, all);
  estimator_.measure(*filter_, row, all);
}

void SeriesRun::take_data(const Checkpoint& checkpoint) {
  const Observations& data = series_.data;
  filter_ = make_filter(series_.problem, method_);
  std::optional<std::string> saved = checkpoint.find("finished");
  const bool was_finished = saved.has_value();
  if (!was_finished) saved = checkpoint.find("state");
  if (saved) {
    std::string state;
    unpack_bytes(*saved, state, filtered_, log_likelihoods_, residuals_, flags_, seconds_);
    filter_->load(state);
  }
  const Communicator self = Communicator::self();
  const Checkpoint::Bytes state = [&] {
    return pack_bytes(filter_->save(), filtered_, log_likelihoods_, residuals_, flags_,
                      seconds_ + watch_.seconds());
  };
  const std::string stage = method_name(method_) + (!outputs_ ? ", as a check" : "");
  for (std::size_t batch = 1; flags_.size() < data.size();) {
    checkpoint.offer(self, "state", state);
    series_.progress(stage, static_cast<double>(flags_.size()) / static_cast<double>(data.size()));
    const Stopwatch watch;
    for (std::size_t k = flags_.size(), end = std::min(k + batch, data.size()); k < end; ++k) {
      filter_->predict(data.times[k]);
      const Correction correction = filter_->correct(data[k]);
      measure(k, filtered_);
      log_likelihoods_.push_back((k > 0 ? log_likelihoods_.back() : 0.0) + correction.log_evidence);
      residuals_.push_back(!outputs_ && method_.kind != FilterKind::grid ? 0.0
                                                                         : filter_->residual());
      flags_.push_back(correction.flags);
    }
    batch = watch.seconds() < batch_seconds ? std::min(2 * batch, longest_batch) : 1;
  }
  if (!was_finished && checkpoint.is_active() &&
      seconds_ + watch_.seconds() > seconds_worth_keeping) {
    checkpoint.keep("finished", state());
  }
}

void SeriesRun::forecast() {
  const std::vector<double>& times = series_.problem.signal.times;
  const double last = series_.data.size() > 0 ? series_.data.times.back() : times.front();
  // An output time that misses the last datum's by rounding is no forecast.
  const double first = last + 1e-12 * (times.back() - times.front());
  forecast_ = estimator_.blank({std::ranges::upper_bound(times, first), times.end()});
  const std::vector<double> nothing(series_.problem.observation.channels(),
                                    std::numeric_limits<double>::quiet_NaN());
  for (const double t : forecast_.times) {
    filter_->predict(t);
    const FilterFlags flags = filter_->correct({t, nothing}).flags;
    measure(forecast_flags_.size(), forecast_);
    forecast_flags_.push_back(flags);
  }
}

void SeriesRun::smooth() {
  attempt("in smoothing, ", [&] {
    const Observations& data = series_.data;
    Estimates smoothed = estimator_.blank(data.times);
    const std::string stage = method_name(method_) + ", smoothing";
    double done = 0.0;
    smooth_series(series_.problem, data, *filter_, [&](std::size_t k, const Posterior& posterior) {
      estimator_.measure(posterior, k, smoothed);
      series_.progress(stage, ++done / static_cast<double>(data.size()));
    });
    smoothed_ = std::move(smoothed);
  });
}

double SeriesRun::time(std::size_t row) const {
  return row < flags_.size() ? filtered_.times[row] : forecast_.times[row - flags_.size()];
}

std::span<const double> SeriesRun::mean(std::size_t row) const {
  return row < flags_.size() ? filtered_.means.row(row) : forecast_.means.row(row - flags_.size());
}

std::span<const double> SeriesRun::covariance(std::size_t row) const {
  return row < flags_.size() ? filtered_.covariances.row(row)
                             : forecast_.covariances.row(row - flags_.size());
}

std::int64_t& SeriesRun::flags(std::size_t row) {
  return row < flags_.size() ? flags_[row] : forecast_flags_[row - flags_.size()];
}

FilterFlags SeriesRun::all_flags() const {
  std::int64_t all = 0;
  for (const std::int64_t flags : flags_) all |= flags;
  for (const std::int64_t flags : forecast_flags_) all |= flags;
  return static_cast<FilterFlags>(all);
}

FilteredSeries SeriesRun::result() const {
  const std::string name = method_name(method_);
  const std::size_t done = flags_.size();
  FilteredSeries result{estimator_.record(name, filtered_, done),
                        {},
                        {.done = done, .flags = all_flags(), .failure = failure_}};
  for (std::size_t k = 0; k < done; ++k) {
    if (flags_[k] != 0) result.report.flagged.push_back(k);
  }
  if (done > 0) {
    result.report.last = filtered_.summary(done - 1);
    result.report.log_likelihood = log_likelihoods_.back();
  }
  result.record.datasets.push_back({"log_likelihood", {{"time", done}}, log_likelihoods_});
  result.record.datasets.push_back({"flags", {{"time", done}}, flags_});
  if (smoothed_) result.record.groups.push_back(estimator_.record("smoothed", *smoothed_, done));
  if (const std::size_t rows = forecast_flags_.size(); rows > 0) {
    result.forecast = estimator_.record(name, forecast_, rows);
    result.forecast.datasets.push_back({"flags", {{"time", rows}}, forecast_flags_});
  }
  return result;
}

}  // namespace fisherflow
