#include "fisherflow/projection/project.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"
#include "fisherflow/study/members.hpp"

namespace fisherflow {
namespace {

/// At the last time that the member reached.
double last_error(const Record& record) {
  const auto found = std::ranges::find(record.datasets, "error_estimate", &Dataset::name);
  return std::get<std::vector<double>>(found->values).back();
}

TextRow member_row(const Problem& problem, const Record& record, const Projection& member) {
  TextRow head{record.name, fmt::format("{}", member.dimension)};
  if (member.summaries.empty()) return head;
  return join_cells(
      {head,
       {fmt::format("{:g}", member.summaries.back().time)},
       summary_cells(problem, member.summaries.back()),
       {format_error(member.residuals.back()), format_error(last_error(record)),
        fmt::format("{:.2g}", member.compute_seconds), member.failure.empty() ? "" : "failed"}});
}

}  // namespace

Outcome run_project(const Context& context) {
  const Problem& problem = context.problem;
  std::vector<TextRow> rows{join_cells({{"member", "dimension", "t"},
                                        summary_titles(problem),
                                        {"residual", "L1 error", "seconds"}})};
  const std::vector<Record> records =
      project_members(context.comm, problem,
                      with_automatic_degrees(context.input.members, problem.model.dimension()),
                      context.progress, context.checkpoint);
  for (const Record& record : records) {
    context.sink.write("/projection", record);
    rows.push_back(member_row(problem, record, Projection(problem, record)));
  }
  return {format_table(rows) + describe_remarks(records), describe_failures(records)};
}

}  // namespace fisherflow
