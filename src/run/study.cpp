#include "fisherflow/study/study.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

/// Less of the truth than this outside a member's box is not worth a line.
constexpr double notable_outside_mass = 1e-6;

std::string errors_table(const Study& study, std::size_t t) {
  std::vector<TextRow> rows{
      {"member", "dimension", "KL", "best KL", "KL floor", "Hellinger", "residual", "seconds"}};
  for (const StudyMember& member : study.members) {
    const Projection& projection = member.projection;
    const Score& score = member.scores[t];
    const double residual = t < projection.residuals.size() ? projection.residuals[t] : NAN;
    rows.push_back({member.record.name, fmt::format("{}", projection.dimension),
                    format_error(score.kl), format_error(score.best_kl),
                    format_error(score.kl_floor), format_error(score.hellinger),
                    format_error(residual), fmt::format("{:.2g}", projection.compute_seconds),
                    !projection.failure.empty() ? "failed"
                    : score.is_hidden()         ? "hidden"
                                                : ""});
  }
  return format_table(rows);
}

std::string notes(const Study& study, std::size_t t) {
  std::string text;
  if (std::ranges::any_of(study.members, [&](const auto& m) { return m.scores[t].is_hidden(); })) {
    text += "hidden: the member's error is too small for this grid to measure\n";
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
  if (t < study.truth.reports().size()) {
    rows.push_back(
        join_cells({{"grid"}, summary_cells(problem, study.truth.reports()[t].summary)}));
  }
  return format_table(rows);
}

/// At the last time that the truth reached. With no truth past the start, the members' own end.
std::string report_of(const Problem& problem, const Study& study) {
  const std::vector<GridReport>& truths = study.truth.reports();
  if (truths.size() < 2) {
    return fmt::format("at t = {:g}, with no truth to compare:\n{}", problem.times.back(),
                       summaries_table(problem, study, problem.times.size() - 1));
  }
  const std::size_t t = truths.size() - 1;
  return fmt::format("at t = {:g}:\n{}\n{}{}grid of {} points, L1 error {:.1e}; {:.3g} s in all\n",
                     problem.times[t], summaries_table(problem, study, t), errors_table(study, t),
                     notes(study, t), fmt::join(study.truth.points(), " x "),
                     truths[t].error_estimate, study.compute_seconds);
}

}  // namespace

Outcome run_study(const Context& context) {
  const Problem& problem = context.problem;
  const Study study = conduct_study(context.comm, problem, context.input.grid,
                                    context.input.members, context.progress);
  study.truth.write(context.sink);
  for (const StudyMember& member : study.members) context.sink.write("/projection", member.record);
  context.sink.write("/", study_record(problem, study));
  return {report_of(problem, study), study.failure()};
}

}  // namespace fisherflow
