#include "fisherflow/study/study.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/io/study_case.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"
#include "fisherflow/study/members.hpp"

namespace fisherflow {
namespace {

/// Less of the truth than this outside a member's box is not worth a line.
constexpr double notable_outside_mass = 1e-6;

using Column = std::pair<std::string, double Score::*>;

std::vector<Column> columns_of(const Study& study) {
  if (study.paths) return {{"moment error", &Score::moment_error}, {"noise", &Score::moment_noise}};
  std::vector<Column> columns{{"KL", &Score::kl},
                              {"best KL", &Score::best_kl},
                              {"KL floor", &Score::kl_floor},
                              {"Hellinger", &Score::hellinger}};
  for (const StudyError error : study.options.errors) columns.push_back(field_of(error));
  return columns;
}

std::string errors_table(const Study& study, std::size_t t) {
  const std::vector<Column> columns = columns_of(study);
  TextRow titles;
  for (const Column& column : columns) titles.push_back(column.first);
  std::vector<TextRow> rows{join_cells({{"member", "dimension"}, titles, {"residual", "seconds"}})};
  for (const StudyMember& member : study.members) {
    const Projection& projection = member.projection;
    const Score& score = member.scores[t];
    TextRow errors;
    for (const Column& column : columns) errors.push_back(format_error(score.*column.second));
    const double residual = t < projection.residuals.size() ? projection.residuals[t] : NAN;
    const char* const mark = !projection.failure.empty() ? "failed"
                             : score.is_hidden()         ? "hidden"
                                                         : "";
    rows.push_back(join_cells(
        {{member.record.name, fmt::format("{}", projection.dimension)},
         errors,
         {format_error(residual), fmt::format("{:.2g}", projection.compute_seconds), mark}}));
  }
  return format_table(rows);
}

std::string notes(const Study& study, std::size_t t) {
  std::string text;
  if (std::ranges::any_of(study.members, [&](const auto& m) { return m.scores[t].is_hidden(); })) {
    text += fmt::format("hidden: the member's error is too small for {} to measure\n",
                        study.grid ? "this grid" : "so few paths");
  }
  for (const StudyMember& member : study.members) {
    if (const double mass = member.scores[t].outside_mass; mass > notable_outside_mass) {
      text += fmt::format("{}: KL leaves out the truth's mass of {:.1e} outside the member's box\n",
                          member.record.name, mass);
    }
  }
  return text;
}

std::string summaries_table(const Problem& problem, const Study& study, std::size_t t) {
  std::vector<TextRow> rows{join_cells({{"method"}, summary_titles(problem)})};
  for (const StudyMember& member : study.members) {
    const std::vector<Summary>& summaries = member.projection.summaries;
    if (t >= summaries.size()) continue;
    rows.push_back(join_cells({{member.record.name}, summary_cells(problem, summaries[t])}));
  }
  if (const std::vector<Summary> truths = study.truths(); t < truths.size()) {
    rows.push_back(
        join_cells({{study.grid ? "grid" : "sample"}, summary_cells(problem, truths[t])}));
  }
  return format_table(rows);
}

std::string describe_truth(const Study& study, std::size_t t) {
  if (study.paths) {
    return fmt::format("{} paths of {} steps", study.options.sample.paths, study.paths->steps);
  }
  return fmt::format("grid of {} points, L1 error {:.1e}", fmt::join(study.grid->points(), " x "),
                     study.grid->reports()[t].error_estimate);
}

/// At the last time that the truth reached. With no truth past the start, the members' own end.
std::string report_of(const Problem& problem, const Study& study) {
  const std::vector<Summary> truths = study.truths();
  if (truths.size() < 2) {
    return fmt::format("at t = {:g}, with no truth to compare:\n{}", problem.times.back(),
                       summaries_table(problem, study, problem.times.size() - 1));
  }
  const std::size_t t = truths.size() - 1;
  return fmt::format("at t = {:g}:\n{}\n{}{}{}{}; {:.3g} s in all\n", problem.times[t],
                     summaries_table(problem, study, t), errors_table(study, t), notes(study, t),
                     describe_remarks(study.records()), describe_truth(study, t),
                     study.compute_seconds);
}

}  // namespace

Outcome run_study(const Context& context) {
  const Problem& problem = context.problem;
  const Study study = conduct_study(context.comm, problem, read_study_options(context.input),
                                    context.input.members, context.progress, context.checkpoint);
  if (study.grid) {
    study.grid->write(context.sink);
  } else {
    context.sink.write("/", sample_record(problem, study.options.sample, *study.paths));
  }
  for (const StudyMember& member : study.members) context.sink.write("/projection", member.record);
  context.sink.write("/", study_record(problem, study));
  return {report_of(problem, study), study.failure()};
}

}  // namespace fisherflow
