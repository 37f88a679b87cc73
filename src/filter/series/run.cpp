#include "filter/series/run.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// Progress and checkpoints read the clock, so quick data are taken in batches of about this long.
constexpr double batch_seconds = 1e-4;
constexpr std::size_t longest_batch = 32;

/// A pass that took longer is kept, as another may follow it before the method is done.
constexpr double seconds_worth_keeping = 1.0;

/// The error of the log-likelihood may grow by one tolerance with each so many data.
constexpr double data_per_tolerance = 100.0;

}  // namespace

SeriesRun::SeriesRun(const Series& series, FilterMethod method,
                     std::optional<FilterOutputs> outputs, RunRole role)
    : series_(series),
      method_(std::move(method)),
      outputs_(std::move(outputs)),
      role_(role),
      estimator_(series.problem, outputs_.value_or(FilterOutputs{}), series.tolerance),
      filtered_(estimator_.blank(series.data.times, parts())) {}

EstimateParts SeriesRun::parts() const {
  return {.margins = role_ != RunRole::answer, .density = role_ != RunRole::witness};
}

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

void SeriesRun::filter(const Checkpoint& checkpoint, const Watcher& goes_on) {
  attempt("", [&] { take_data(checkpoint, goes_on); });
  attempt("in the forecast, ", [&] { forecast(); });
}

void SeriesRun::measure(std::size_t row, Estimates& all) {
  if (!outputs_) return Estimator::measure_moments(*filter_, row, all);
  estimator_.measure(*filter_, row, all);
}

void SeriesRun::take_data(const Checkpoint& checkpoint, const Watcher& goes_on) {
  const Observations& data = series_.data;
  filter_ = make_filter(series_.problem, method_);
  settler_ = dynamic_cast<const Settler*>(filter_.get());
  std::optional<std::string> saved = checkpoint.find("finished");
  const bool was_finished = saved.has_value();
  if (!was_finished) saved = checkpoint.find("state");
  if (saved) {
    std::string state;
    // The states of versions up to 0.2 end before the spreads.
    saved->append(pack_bytes(filtered_.spreads, filtered_.quantile_margins));
    unpack_bytes(*saved, state, filtered_, log_likelihoods_, residuals_, flags_, seconds_,
                 filtered_.spreads, filtered_.quantile_margins);
    filter_->load(state);
  }
  const Communicator self = Communicator::self();
  const Checkpoint::Bytes state = [&] {
    return pack_bytes(filter_->save(), filtered_, log_likelihoods_, residuals_, flags_,
                      seconds_ + watch_.seconds(), filtered_.spreads, filtered_.quantile_margins);
  };
  const std::string stage = method_name(method_) + (role_ == RunRole::answer ? "" : ", as a check");
  const bool has_residuals =
      method_.kind == FilterKind::grid || (outputs_ && role_ != RunRole::witness);
  log_likelihoods_.reserve(data.size());
  residuals_.reserve(data.size());
  flags_.reserve(data.size());
  for (std::size_t batch = 1; flags_.size() < data.size();) {
    checkpoint.offer(self, "state", state);
    series_.progress(stage, static_cast<double>(flags_.size()) / static_cast<double>(data.size()));
    const Stopwatch watch;
    for (std::size_t k = flags_.size(), end = std::min(k + batch, data.size()); k < end; ++k) {
      filter_->predict(data.times[k]);
      const Correction correction = filter_->correct(data[k]);
      measure(k, filtered_);
      log_likelihoods_.push_back((k > 0 ? log_likelihoods_.back() : 0.0) + correction.log_evidence);
      residuals_.push_back(has_residuals ? filter_->residual() : 0.0);
      flags_.push_back(correction.flags);
      if (goes_on && !goes_on(*this)) throw NumericalError("it was given up");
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
  forecast_ = estimator_.blank({std::ranges::upper_bound(times, first), times.end()}, parts());
  const std::vector<double> nothing(series_.problem.observation.channels(),
                                    std::numeric_limits<double>::quiet_NaN());
  for (const double t : forecast_.times) {
    filter_->predict(t);
    const FilterFlags flags = filter_->correct({t, nothing}).flags;
    measure(forecast_flags_.size(), forecast_);
    forecast_flags_.push_back(flags);
  }
}

void SeriesRun::draft_smoothing() {
  attempt("in smoothing, ", [&] {
    if (!smoothing_) smoothing_.emplace(series_, method_, *filter_, estimator_, filtered_, parts());
    smoothing_->draft();
  });
}

std::vector<double> SeriesRun::smoothed_errors(SeriesRun& judge, double factor) {
  if (!outputs_ || !outputs_->smooth) return {};
  draft_smoothing();
  if (!failure_.empty()) return {};
  if (smoothing_->knows_whole_error()) return smoothing_->errors();
  judge.draft_smoothing();
  if (!judge.failure_.empty()) return {};
  return series_.distance.rows(*smoothing_->estimates(), *judge.smoothing_->estimates(), factor);
}

std::vector<double> SeriesRun::smooth() {
  draft_smoothing();
  attempt("in smoothing, ", [&] { smoothing_->finish(); });
  return failure_.empty() ? smoothing_->errors() : std::vector<double>{};
}

double SeriesRun::distance(const SeriesRun& judge, std::size_t row) const {
  const std::size_t data = series_.data.size();
  if (row >= data) return series_.distance(forecast_, judge.forecast_, row - data);
  return std::max(series_.distance(filtered_, judge.filtered_, row),
                  std::abs(log_likelihoods_[row] - judge.log_likelihoods_[row]) /
                      (1.0 + static_cast<double>(row) / data_per_tolerance));
}

double SeriesRun::time(std::size_t row) const {
  return row < flags_.size() ? filtered_.times[row] : forecast_.times[row - flags_.size()];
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
  if (smoothing_ && failure_.empty()) {
    result.record.groups.push_back(
        estimator_.record("smoothed", smoothing_->estimates().value(), done));
  }
  if (const std::size_t rows = forecast_flags_.size(); rows > 0) {
    result.forecast = estimator_.record(name, forecast_, rows);
    result.forecast.datasets.push_back({"flags", {{"time", rows}}, forecast_flags_});
  }
  return result;
}

}  // namespace fisherflow
