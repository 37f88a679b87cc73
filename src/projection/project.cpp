#include "fisherflow/projection/project.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <utility>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/formula/program.hpp"
#include "projection/engine.hpp"
#include "projection/guards.hpp"
#include "projection/history.hpp"
#include "projection/long_run.hpp"

namespace fisherflow {
namespace {

Summary summarise(const Problem& problem, const Density& density, double t) {
  Summary summary{t, density.mass(), density.moments()};
  for (const Expectation& wanted : problem.expectations) {
    summary.expectations.push_back(density.mass() * density.mean_of(wanted.formula.expr, t));
  }
  return summary;
}

Summary summarise_point_start(const Problem& problem) {
  const Model& model = problem.model;
  Summary summary{model.start, 1.0, model.initial.moments};
  for (const Expectation& wanted : problem.expectations) {
    summary.expectations.push_back(
        Program({wanted.formula.expr}).at(model.start, summary.moments.mean)[0]);
  }
  return summary;
}

bool lacks_variance(const History& history) {
  return std::ranges::any_of(history.summaries, [](const Summary& summary) {
    const Matrix& covariance = summary.moments.covariance;
    return std::ranges::any_of(covariance.row(0), [](double value) { return std::isnan(value); });
  });
}

/// One pass over the output times. `history` keeps what was reached if this throws.
void follow(const Problem& problem, const FamilyOptions& family, Flow& flow, History& history,
            const Progress& progress) {
  const std::vector<double>& times = problem.times;
  if (problem.model.initial.kind == InitialLaw::Kind::point && family.theta.empty() &&
      family.eta.empty()) {
    history.summaries.push_back(summarise_point_start(problem));
    history.states.push_back({.time = times.front()});
  }
  flow.start();
  for (std::size_t k = history.summaries.size(); k < times.size(); ++k) {
    FlowState state = std::isinf(times[k]) ? limit(problem.model, flow) : reach(flow, times[k]);
    if (k + 1 == times.size() && std::isfinite(times[k])) require_one_basin(problem.model, state);
    history.summaries.push_back(summarise(problem, *state.density, times[k]));
    history.states.push_back(std::move(state));
    progress(member_name(family), static_cast<double>(k + 1) / static_cast<double>(times.size()));
  }
}

}  // namespace

Record project(const Problem& problem, const FamilyOptions& family, const Progress& progress) {
  const Stopwatch stopwatch;
  const std::unique_ptr<Flow> flow = make_flow(problem, family);
  std::vector<FlowState> best;
  Record record;
  bool may_widen = family.kind == FamilyKind::tamed;
  for (bool again = true; again;) {
    History history;
    const auto keep_if_best = [&] {
      if (history.states.size() < best.size()) return;
      record = history_record(problem, family, history);
      flow->annotate(record, history.states);
      best = std::move(history.states);
    };
    try {
      follow(problem, family, *flow, history, progress);
      keep_if_best();
      // A finite variance that owes much to the rim of one box may fit into a wider one.
      again = may_widen && lacks_variance(history) && flow->remedy(TooNarrow("heavy tails"));
      may_widen = false;
    } catch (const NumericalError& error) {
      history.failure = flow->explain(error);
      keep_if_best();
      again = flow->remedy(error);
    }
  }
  if (family.designed_drift) add_designed_drift(record, problem, best);
  record.attributes.push_back({"evaluations", static_cast<std::int64_t>(flow->evaluations())});
  record.attributes.push_back({"compute_seconds", stopwatch.seconds()});
  return record;
}

}  // namespace fisherflow
