#include "fisherflow/sampling/sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/projection/designed.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

/// The standard errors under `summary_titles` and the absorbing sides.
TextRow error_cells(const Problem& problem, const SampleReport& report) {
  const Summary& error = report.standard_error.summary;
  TextRow cells;
  const auto add = [&](double value) { cells.push_back(fmt::format("{:.1e}", value)); };
  if (problem.model.absorbs()) add(error.mass);
  for (std::size_t i = 0; i < error.moments.mean.size(); ++i) {
    const double deviation = std::sqrt(report.estimate.summary.moments.covariance(i, i));
    add(error.moments.mean[i]);
    add(deviation == 0.0 ? 0.0 : error.moments.covariance(i, i) / (2.0 * deviation));
  }
  for (const double value : error.expectations) add(value);
  for (const double value : report.standard_error.absorbed) add(value);
  return cells;
}

std::string table_of(const Problem& problem, const std::vector<SampleReport>& reports) {
  std::vector<TextRow> rows{
      join_cells({{"t"}, summary_titles(problem), absorbing_titles(problem.model)})};
  for (const std::size_t k : shown_outputs(reports.size())) {
    const SampleValues& values = reports[k].estimate;
    TextRow row = join_cells(
        {{fmt::format("{:g}", values.summary.time)}, summary_cells(problem, values.summary)});
    for (const double mass : values.absorbed) row.push_back(fmt::format("{:.7g}", mass));
    rows.push_back(row);
  }
  rows.push_back(join_cells({{"+-"}, error_cells(problem, reports.back())}));
  return format_table(rows);
}

std::string heavy_tail_line(const SampleResult& result) {
  const auto any_infinite = [](std::span<const double> errors) {
    return std::ranges::any_of(errors, [](double error) { return std::isinf(error); });
  };
  for (const SampleReport& report : result.reports) {
    const Summary& error = report.standard_error.summary;
    if (any_infinite(error.moments.covariance.values()) || any_infinite(error.expectations)) {
      return fmt::format(
          "some averages are NaN, first at t = {:g}: paths too rare to be drawn decide them, or "
          "they are infinite\n",
          error.time);
    }
  }
  return "";
}

std::string exit_time_line(const SampleResult& result) {
  if (std::isnan(result.mean_exit_time)) return "";
  return fmt::format("mean exit time {:.7g} +- {:.1e}\n", result.mean_exit_time,
                     result.mean_exit_time_error);
}

}  // namespace

Outcome run_sample(const Context& context) {
  const SampleOptions& options = context.input.sample;
  Problem problem = context.problem;
  std::string drift = "model";
  if (options.is_designed) {
    const FamilyOptions& member = context.input.members.back();
    context.comm.agree([&] { problem = designed_problem(context.problem, member); });
    drift = "designed from " + member_name(member);
  }
  const SampleResult result =
      sample_paths(context.comm, problem, options, context.progress, context.checkpoint);
  Record record = sample_record(problem, options, result);
  record.attributes.push_back({"drift", drift});
  context.sink.write("/", record);
  return {table_of(problem, result.reports) + heavy_tail_line(result) + exit_time_line(result) +
              fmt::format("{} paths of {} steps{}, {:.3g} s\n", options.paths, result.steps,
                          options.step ? " (bias not checked)" : "", result.compute_seconds),
          result.failure};
}

}  // namespace fisherflow
