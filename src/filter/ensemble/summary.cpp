#include "filter/ensemble/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

namespace fisherflow {
namespace {

template <class Value, class Item, class Pick>
std::vector<Value> column_of(const std::vector<Item>& items, const Pick& pick) {
  std::vector<Value> values;
  values.reserve(items.size());
  for (const Item& item : items) values.push_back(static_cast<Value>(std::invoke(pick, item)));
  return values;
}

void add_statistics(Record& record, const std::string& name,
                    const std::vector<Dimension>& dimensions,
                    const std::vector<Statistic>& statistics) {
  record.datasets.push_back({name, dimensions, column_of<double>(statistics, &Statistic::value)});
  record.datasets.push_back(
      {name + "_standard_error", dimensions, column_of<double>(statistics, &Statistic::error)});
}

Record method_record(const MethodScore& score) {
  const std::string status =
      score.failed == 0 ? "complete" : fmt::format("failed: {} of the paths", score.failed);
  Record record{.name = score.name,
                .attributes = {{"status", status},
                               {"compute_seconds", score.compute_seconds},
                               {"seconds_per_step", score.seconds_per_step.value},
                               {"seconds_per_step_standard_error", score.seconds_per_step.error}}};
  if (score.failures.empty()) return record;
  const std::vector<Dimension> failure{{"failure", score.failures.size()}};
  record.datasets = {
      {"failed_path", failure, column_of<std::int64_t>(score.failures, &FailedPath::path)},
      {"failure_time", failure, column_of<double>(score.failures, &FailedPath::time)},
      {"failure_cause", failure, column_of<std::string>(score.failures, &FailedPath::cause)}};
  return record;
}

}  // namespace

void RunningMean::add(double value) {
  if (std::isnan(value)) return;
  const double deviation = value - mean_;
  count_ += 1.0;
  mean_ += deviation / count_;
  squares_ += deviation * (value - mean_);
}

Statistic RunningMean::mean() const {
  if (count_ == 0.0) return {};
  return {mean_, std::sqrt(squares_ / (count_ * (count_ - 1.0)))};
}

Statistic RunningMean::root() const {
  const Statistic square = mean();
  const double value = std::sqrt(square.value);
  return {value, value == 0.0 ? square.error : square.error / (2.0 * value)};
}

/// The rank of the true median among n values has the standard deviation sqrt(n) / 2.
Statistic median_of(std::vector<double>& values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const auto last = static_cast<double>(values.size() - 1);
  const auto at = [&](double offset) {
    const double rank = std::clamp(last / 2.0 + offset, 0.0, last);
    const auto below = static_cast<std::size_t>(rank);
    return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)],
                     rank - static_cast<double>(below));
  };
  // Two deviations to either side, which steadies the estimate.
  const double reach = std::min(std::sqrt(last + 1.0), last / 2.0);
  return {at(0.0), (at(reach) - at(-reach)) * std::sqrt(last + 1.0) / (4.0 * reach)};
}

void ScoreTally::add(const BlockScores& block) {
  for (const PathScore& path : block.paths) {
    squared_error_.add(path.rmse * path.rmse);
    log_likelihood_.add(path.log_likelihood);
    squared_mean_error_.add(path.mean_error * path.mean_error);
    squared_covariance_error_.add(path.covariance_error * path.covariance_error);
    lost_.add(path.lost);
    seconds_.add(path.seconds);
    if (!std::isnan(path.max_hellinger)) {
      mean_hellinger_.push_back(path.mean_hellinger);
      max_hellinger_.push_back(path.max_hellinger);
    }
    score_.lost += path.lost != 0.0 ? 1 : 0;
    score_.flagged += path.flagged != 0.0 ? 1 : 0;
    score_.compute_seconds += path.seconds;
  }
  for (std::size_t k = 0; k < block.coverage.size(); ++k) {
    coverage_[k % coverage_.size()].add(block.coverage[k]);
  }
  for (const FailedPath& failure : block.failures) {
    if (++score_.failed <= max_listed_failures) score_.failures.push_back(failure);
  }
}

MethodScore ScoreTally::conclude(std::size_t data, double setup_seconds) {
  MethodScore score = score_;
  score.rmse = squared_error_.root();
  score.coverage = column_of<Statistic>(coverage_, &RunningMean::mean);
  score.log_likelihood = log_likelihood_.mean();
  score.median_hellinger = median_of(mean_hellinger_);
  score.median_max_hellinger = median_of(max_hellinger_);
  score.mean_error = squared_mean_error_.root();
  score.covariance_error = squared_covariance_error_.root();
  score.lost_fraction = lost_.mean();
  const auto steps = static_cast<double>(data);
  score.seconds_per_step = {seconds_.mean().value / steps, seconds_.mean().error / steps};
  score.compute_seconds += setup_seconds;
  return score;
}

Record summary_of(const Experiment& experiment, const EnsembleResult& result) {
  const EnsembleOptions& options = experiment.options;
  const std::vector<MethodScore>& scores = result.scores;
  const std::optional<std::size_t> reference = reference_method(experiment.methods);
  const std::vector<Dimension> method{{"method", scores.size()}};
  const auto degree = [](const FilterMethod& m) {
    return m.kind == FilterKind::projection ? m.family.degree : 0;
  };
  Record record{
      .name = "ensemble",
      .attributes = {{"paths", static_cast<std::int64_t>(options.paths)},
                     {"first_path", static_cast<std::int64_t>(options.first_path)},
                     {"seed", static_cast<std::int64_t>(options.seed)},
                     {"interval", options.interval},
                     {"data", static_cast<std::int64_t>(result.data)},
                     {"simulation_steps", static_cast<std::int64_t>(result.simulation_steps)},
                     {"lost_distance", options.lost_distance},
                     {"reference", reference ? scores[*reference].name : "none"}},
      .datasets = {{"method", method, column_of<std::string>(scores, &MethodScore::name)},
                   {"degree", method, column_of<std::int64_t>(experiment.methods, degree)},
                   {"lost", method, column_of<std::int64_t>(scores, &MethodScore::lost)},
                   {"failed", method, column_of<std::int64_t>(scores, &MethodScore::failed)},
                   {"flagged", method, column_of<std::int64_t>(scores, &MethodScore::flagged)}}};
  for (const auto& [name, member] : {std::pair{"rmse", &MethodScore::rmse},
                                     {"log_likelihood", &MethodScore::log_likelihood},
                                     {"median_hellinger", &MethodScore::median_hellinger},
                                     {"median_max_hellinger", &MethodScore::median_max_hellinger},
                                     {"mean_error", &MethodScore::mean_error},
                                     {"covariance_error", &MethodScore::covariance_error},
                                     {"lost_fraction", &MethodScore::lost_fraction}}) {
    add_statistics(record, name, method, column_of<Statistic>(scores, member));
  }
  std::vector<Statistic> coverage;
  for (const MethodScore& score : scores) {
    coverage.insert(coverage.end(), score.coverage.begin(), score.coverage.end());
    record.groups.push_back(method_record(score));
  }
  add_statistics(record, "coverage", {method.front(), {"level", options.levels.size()}}, coverage);
  return record;
}

}  // namespace fisherflow
