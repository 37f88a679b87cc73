#include "fisherflow/sampling/sample.hpp"

namespace fisherflow {
namespace {

/// The estimates, or their standard errors.
Record values_record(std::string name, const Problem& problem, const SampleResult& result,
                     SampleValues SampleReport::*part, double exit_time) {
  std::vector<Summary> summaries;
  std::vector<double> absorbed;
  std::vector<double> time_inside;
  for (const SampleReport& report : result.reports) {
    const SampleValues& values = report.*part;
    summaries.push_back(values.summary);
    absorbed.insert(absorbed.end(), values.absorbed.begin(), values.absorbed.end());
    time_inside.push_back(values.time_inside);
  }
  Record record = summary_record(std::move(name), problem, summaries);
  if (absorbed.empty()) return record;

  const std::vector<std::string> names = absorbing_side_names(problem.model);
  const Dimension time{"time", summaries.size()};
  const Dimension side{"side", names.size()};
  record.datasets.push_back({"side", {side}, names});
  record.datasets.push_back({"absorbed", {time, side}, absorbed});
  record.datasets.push_back({"time_inside", {time}, time_inside});
  record.datasets.push_back({"mean_exit_time", {}, std::vector{exit_time}});
  return record;
}

}  // namespace

Record sample_record(const Problem& problem, const SampleOptions& options,
                     const SampleResult& result) {
  Record record =
      values_record("sample", problem, result, &SampleReport::estimate, result.mean_exit_time);
  record.groups.push_back(values_record("standard_error", problem, result,
                                        &SampleReport::standard_error,
                                        result.mean_exit_time_error));
  record.attributes = {
      {"status", result.failure.empty() ? "complete" : "failed: " + result.failure},
      {"compute_seconds", result.compute_seconds},
      {"paths", static_cast<std::int64_t>(options.paths)},
      {"seed", static_cast<std::int64_t>(options.seed)},
      {"steps", static_cast<std::int64_t>(result.steps)}};
  return record;
}

}  // namespace fisherflow
