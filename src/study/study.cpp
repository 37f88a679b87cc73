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
#include "fisherflow/study/members.hpp"

namespace fisherflow {
namespace {

// The bounds of reason. None is a time, so that a study gives the same result on any machine.
constexpr int most_tightenings = 3;
constexpr double least_tolerance = 1e-10;

/// A finer grid may have this many times the points of the user's, or `cheap_points` if more.
constexpr double most_growth = 4.0;

// By the number of states.
constexpr std::array<double, max_projection_dimension> cheap_points{500.0, 4e4};
constexpr std::array<double, max_projection_dimension> negligible_floor{1e-11, 3e-9};

/// By member, then by time.
using Scores = std::vector<std::vector<Score>>;

using Measure = std::function<void(const Scorer&, const GridSnapshot&, const Density&, Score&)>;

/// Calls `measure` for each member at each time that both it and the truth have reached.
void for_each_pair(const Communicator& comm, const Problem& problem, const GridSolution& truth,
                   std::span<const StudyMember> members, Scores& scores, const Progress& progress,
                   const Measure& measure) {
  std::optional<Scorer> scorer;
  truth.replay([&](const GridSnapshot& snapshot) {
    if (!scorer) scorer.emplace(comm, problem.model, snapshot);
    const std::size_t t = snapshot.output;
    progress("scoring", static_cast<double>(t) / static_cast<double>(problem.times.size()));
    for (std::size_t k = 0; k < members.size(); ++k) {
      const auto& densities = members[k].projection.densities;
      if (t >= densities.size() || !densities[t]) continue;
      measure(*scorer, snapshot, *densities[t], scores[k][t]);
    }
  });
}

Scores score_members(const Communicator& comm, const Problem& problem, const GridSolution& truth,
                     std::span<const StudyMember> members, const Progress& progress) {
  Scores scores(members.size(), std::vector<Score>(problem.times.size()));
  for_each_pair(
      comm, problem, truth, members, scores, progress,
      [&](const Scorer& scorer, const GridSnapshot& snapshot, const Density& q, Score& score) {
        score = scorer.score(snapshot, truth.reports()[snapshot.output].edge_mass, q);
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
  for (const GridReport& report : std::span(study.truth.reports()).subspan(1)) {
    reached = std::max(reached, report.error_estimate);
  }
  const double room = most_points / count_points(study.truth);
  // The grid's order is 8, and its box widens too.
  const double affordable = std::pow(room, 6.0 / static_cast<double>(study.truth.points().size()));
  const double gain = std::min(std::clamp(2.0 * excess, 4.0, 1e3), affordable);
  const double tolerance = std::max(reached / gain, least_tolerance);
  return tolerance < 0.5 * reached ? std::optional(tolerance) : std::nullopt;
}

/// Replaces the study's truth and `scores` by those of finer grids, for as long as that pays.
void tighten(const Communicator& comm, const Problem& problem, GridOptions options, Study& study,
             Scores& scores, const Progress& progress) {
  const std::size_t row = problem.model.dimension() - 1;
  const double negligible = negligible_floor.at(row);
  options.most_points = std::max(most_growth * count_points(study.truth), cheap_points.at(row));
  for (int round = 0; round < most_tightenings; ++round) {
    const double excess = floor_excess(scores, scores, negligible);
    const std::optional<double> tolerance = tighter_tolerance(study, excess, options.most_points);
    if (excess <= 1.0 || !tolerance) return;
    options.tolerance = *tolerance;
    std::optional<GridSolution> finer;
    try {
      finer.emplace(comm, problem, options, progress);
    } catch (const InputError&) {
      // A wider box has met a coefficient that is not finite, where the user's tolerance sees no
      // mass. The truth in hand stands.
      return;
    }
    if (!finer->failure().empty()) return;
    const Scores before =
        std::exchange(scores, score_members(comm, problem, *finer, study.members, progress));
    study.truth = std::move(*finer);
    study.tolerance = *tolerance;
    if (floor_excess(scores, before, negligible) > 0.7 * excess) return;
  }
}

}  // namespace

std::string Study::failure() const {
  std::vector<std::string> causes;
  if (!truth.failure().empty()) causes.push_back("grid: " + truth.failure());
  std::vector<Projection> projections;
  for (const StudyMember& member : members) projections.push_back(member.projection);
  if (std::string text = describe_failures(projections); !text.empty()) causes.push_back(text);
  return fmt::format("{}", fmt::join(causes, "; "));
}

Study conduct_study(const Communicator& comm, const Problem& problem, const GridOptions& grid,
                    std::span<const FamilyOptions> members, const Progress& progress) {
  const Stopwatch watch;
  Study study{GridSolution(comm, problem, grid, progress), grid.tolerance};
  for (const Record& record : project_members(comm, problem, members, progress)) {
    study.members.push_back({record, Projection(problem, record)});
  }
  Scores scores = score_members(comm, problem, study.truth, study.members, progress);
  if (grid.points.empty() && study.truth.failure().empty()) {
    tighten(comm, problem, grid, study, scores, progress);
  }
  for_each_pair(comm, problem, study.truth, study.members, scores, progress,
                [](const Scorer& scorer, const GridSnapshot& snapshot, const Density& q,
                   Score& score) { score.best_kl = scorer.best_kl(snapshot, q, score); });
  for (std::size_t k = 0; k < scores.size(); ++k) study.members[k].scores = std::move(scores[k]);
  study.compute_seconds = comm.max(watch.seconds());
  return study;
}

}  // namespace fisherflow
