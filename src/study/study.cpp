#include "fisherflow/study/study.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/study/hyvarinen.hpp"
#include "fisherflow/study/members.hpp"
#include "study/sampled_truth.hpp"

namespace fisherflow {
namespace {

// The bounds of reason. None is a time, so that a study gives the same result on any machine.
constexpr int most_tightenings = 3;
constexpr double least_tolerance = 1e-10;

/// A finer grid may have this many times the points of the user's, or `cheap_points` if more.
constexpr double most_growth = 4.0;

// By the number of states.
constexpr std::array<double, max_grid_dimension> cheap_points{500.0, 4e4, 2e5};
constexpr std::array<double, max_grid_dimension> negligible_floor{1e-11, 3e-9, 1e-6};

/// By member, then by time.
using Scores = std::vector<std::vector<Score>>;

using Measure =
    std::function<void(const Scorer&, const GridSnapshot&, const Density&, std::size_t member)>;

/// Calls `measure` for each member at each time that both it and the truth have reached.
void for_each_pair(const Communicator& comm, const Problem& problem, const GridSolution& truth,
                   std::span<const StudyMember> members, const Progress& progress,
                   const Measure& measure) {
  std::optional<Scorer> scorer;
  std::vector<double> nodes;
  truth.replay([&](const GridSnapshot& snapshot) {
    const std::span<const double> points = snapshot.fine.points.values();
    // The grid may follow a density that moves.
    if (comm.max(!scorer || !std::ranges::equal(nodes, points) ? 1.0 : 0.0) > 0.0) {
      scorer.emplace(comm, problem.model, snapshot);
      nodes.assign(points.begin(), points.end());
    }
    const std::size_t t = snapshot.output;
    progress("scoring", static_cast<double>(t) / static_cast<double>(problem.times.size()));
    for (std::size_t k = 0; k < members.size(); ++k) {
      const auto& densities = members[k].projection.densities;
      if (t >= densities.size() || !densities[t]) continue;
      measure(*scorer, snapshot, *densities[t], k);
    }
  });
}

Scores score_members(const Communicator& comm, const Problem& problem, const GridSolution& truth,
                     std::span<const StudyMember> members, const Progress& progress) {
  Scores scores(members.size(), std::vector<Score>(problem.times.size()));
  for_each_pair(
      comm, problem, truth, members, progress,
      [&](const Scorer& scorer, const GridSnapshot& snapshot, const Density& q, std::size_t k) {
        scores[k][snapshot.output] =
            scorer.score(snapshot, truth.reports()[snapshot.output].edge_mass, q);
      });
  return scores;
}

/// The factor by which the floor must fall to hide no member's error; at most 1 if it hides none.
///
/// A projection starts with little error or none, which no grid could resolve. So at each time the
/// floor is held against the error there or the member's last one, whichever is larger.
/// The floors and the errors may come from different grids.
double floor_excess(const Scores& floors, const Scores& errors, double negligible) {
  double excess = 0.0;
  for (std::size_t k = 0; k < errors.size(); ++k) {
    double last = 0.0;
    for (const Score& score : errors[k]) last = std::isnan(score.kl) ? last : score.kl;
    for (std::size_t t = 1; t < errors[k].size(); ++t) {
      if (std::isnan(errors[k][t].kl)) continue;
      const double allowed = Score::hiding_share * std::max(errors[k][t].kl, last);
      excess = std::max(excess, floors[k][t].kl_floor / std::max(allowed, negligible));
    }
  }
  return excess;
}

double count_points(const GridSolution& truth) {
  const std::vector<std::size_t> shape = truth.points();
  return std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies<>());
}

/// The tolerance that should lower the floor by `excess`, or as near to it as is within reason.
/// None if that would gain too little to be worth a grid.
std::optional<double> tighter_tolerance(const Study& study, double excess, double most_points) {
  double reached = 0.0;
  for (const GridReport& report : std::span(study.grid->reports()).subspan(1)) {
    reached = std::max(reached, report.error_estimate);
  }
  const double room = most_points / count_points(*study.grid);
  // The grid's order is 8, and its box widens too. A miss is dear in three states.
  const auto states = static_cast<double>(study.grid->points().size());
  const double affordable = std::pow(room, (states < 3.0 ? 6.0 : 4.5) / states);
  const double gain = std::min(std::clamp(2.0 * excess, 4.0, 1e3), affordable);
  const double tolerance = std::max(reached / gain, least_tolerance);
  return tolerance < 0.5 * reached ? std::optional(tolerance) : std::nullopt;
}

/// Replaces the study's truth and `scores` by those of finer grids, for as long as that pays.
void tighten(const Communicator& comm, const Problem& problem, Study& study, Scores& scores,
             const Progress& progress, const Checkpoint& checkpoint) {
  GridOptions options = study.options.grid;
  const std::size_t row = problem.model.dimension() - 1;
  const double negligible = negligible_floor.at(row);
  options.most_points = std::max(most_growth * count_points(*study.grid), cheap_points.at(row));
  for (int round = 0; round < most_tightenings; ++round) {
    const double excess = floor_excess(scores, scores, negligible);
    const std::optional<double> tolerance = tighter_tolerance(study, excess, options.most_points);
    if (excess <= 1.0 || !tolerance) return;
    options.tolerance = *tolerance;
    std::optional<GridSolution> finer;
    try {
      finer.emplace(comm, problem, options, progress,
                    checkpoint.within(fmt::format("grid {}", round + 1)));
    } catch (const InputError&) {
      // A wider box has met a coefficient that is not finite, where the user's tolerance sees no
      // mass. The truth in hand stands.
      return;
    }
    if (!finer->failure().empty()) return;
    const Scores before =
        std::exchange(scores, score_members(comm, problem, *finer, study.members, progress));
    study.grid = std::move(*finer);
    study.options.grid.tolerance = *tolerance;
    if (floor_excess(scores, before, negligible) > 0.7 * excess) return;
  }
}

/// The statistics in which a record gives eta, if they are formulas. A density's own may be a
/// better conditioned basis of them.
Statistics typed_statistics(const FamilyOptions& family) {
  std::vector<Expr> formulas;
  for (const Formula& formula : family.statistics) formulas.push_back(formula.expr);
  if (formulas.empty()) return {};
  return [program = Program(formulas)](const Matrix& points, Matrix& values) {
    program.evaluate(0.0, points, values);
    for (double& value : values.values()) value = std::isfinite(value) ? value : 0.0;
  };
}

/// The errors that are worth measuring on the last grid only.
void finish_scores(const Communicator& comm, const Problem& problem, Study& study,
                   const Progress& progress) {
  const auto wants = [&](StudyError error) {
    return std::ranges::count(study.options.errors, error) > 0;
  };
  std::vector<Matrix> eta_errors;
  for (const StudyMember& one : study.members) {
    eta_errors.emplace_back(wants(StudyError::moments) ? one.projection.densities.size() : 0,
                            one.projection.dimension, Score::unknown);
  }
  const auto measure = [&](const Scorer& scorer, const GridSnapshot& snapshot, const Density& q,
                           std::size_t k) {
    Score& score = study.members[k].scores[snapshot.output];
    score.best_kl = scorer.best_kl(snapshot, q, score);
    if (wants(StudyError::total_variation) || wants(StudyError::alpha) ||
        wants(StudyError::fisher_rao)) {
      scorer.add_distances(snapshot, q, study.options.alpha, score);
    }
    if (wants(StudyError::hyvarinen))
      score.hyvarinen = hyvarinen_divergence(comm, snapshot.fine, q);
    if (wants(StudyError::moments) && q.is_exponential()) {
      std::vector<double> errors = scorer.eta_errors(snapshot, q, score, statistics_of(q));
      score.eta_error = fisher_norm(q, errors);
      if (const Statistics typed = typed_statistics(study.members[k].projection.family)) {
        errors = scorer.eta_errors(snapshot, q, score, typed);
      }
      std::ranges::copy(errors, eta_errors[k].row(snapshot.output).begin());
    }
  };
  for_each_pair(comm, problem, *study.grid, study.members, progress, measure);
  for (std::size_t k = 0; wants(StudyError::moments) && k < eta_errors.size(); ++k) {
    const Matrix& errors = eta_errors[k];
    study.members[k].record.datasets.push_back(
        {"eta_error",
         {{"time", errors.rows()}, {"statistic", errors.columns()}},
         std::vector(errors.values().begin(), errors.values().end())});
  }
}

void score_against_grid(const Communicator& comm, const Problem& problem, Study& study,
                        const Progress& progress, const Checkpoint& checkpoint) {
  Scores scores = score_members(comm, problem, *study.grid, study.members, progress);
  if (study.options.grid.points.empty() && study.grid->failure().empty()) {
    tighten(comm, problem, study, scores, progress, checkpoint);
  }
  for (std::size_t k = 0; k < scores.size(); ++k) study.members[k].scores = std::move(scores[k]);
  finish_scores(comm, problem, study, progress);
}

/// Whether paths should stand in for a grid that the user did not insist on, and that got nowhere.
bool needs_paths(const Problem& problem, const Study& study) {
  return !study.options.reference && study.options.errors.empty() &&
         problem.model.dimension() == max_grid_dimension && study.grid->reports().size() < 2 &&
         std::isfinite(problem.times.back());
}

}  // namespace

std::vector<Summary> Study::truths() const {
  std::vector<Summary> summaries;
  if (grid) {
    for (const GridReport& report : grid->reports()) summaries.push_back(report.summary);
  } else {
    for (const SampleReport& report : paths->reports) summaries.push_back(report.estimate.summary);
  }
  return summaries;
}

std::vector<Record> Study::records() const {
  std::vector<Record> all;
  for (const StudyMember& member : members) all.push_back(member.record);
  return all;
}

std::string Study::failure() const {
  std::vector<std::string> causes;
  if (grid && !grid->failure().empty()) causes.push_back("grid: " + grid->failure());
  if (paths && !paths->failure.empty()) causes.push_back("sample: " + paths->failure);
  if (std::string text = describe_failures(records()); !text.empty()) causes.push_back(text);
  return fmt::format("{}", fmt::join(causes, "; "));
}

Study conduct_study(const Communicator& comm, const Problem& problem, const StudyOptions& options,
                    std::span<const FamilyOptions> members, const Progress& progress,
                    const Checkpoint& checkpoint) {
  const Stopwatch watch;
  Study study{options};
  const bool has_grid = options.reference != StudyReference::sample &&
                        problem.model.dimension() <= max_grid_dimension;
  if (!has_grid && std::isinf(problem.times.back())) {
    throw InputError("a study against paths needs a finite end time; use project");
  }
  for (const Record& record : project_members(comm, problem, members, progress, checkpoint)) {
    study.members.push_back({record, Projection(problem, record)});
  }
  if (has_grid) {
    study.grid.emplace(comm, problem, options.grid, progress, checkpoint.within("grid 0"));
    if (needs_paths(problem, study)) study.grid.reset();
  }
  if (study.grid) {
    score_against_grid(comm, problem, study, progress, checkpoint);
  } else {
    score_against_paths(comm, problem, study, progress, checkpoint.within("sample"));
  }
  study.compute_seconds = comm.max(watch.seconds());
  return study;
}

}  // namespace fisherflow
