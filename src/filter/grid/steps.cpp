#include "filter/grid/steps.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "filter/weights.hpp"
#include "fisherflow/core/errors.hpp"

#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

/// Meshes that are tried for one stage or one datum. The last is taken as it is.
constexpr int most_tries = 16;

double second_moment(const Mesh& mesh, std::span<const double> weights, std::size_t state,
                     double centre) {
  const std::span<const double> x = mesh.points().row(state);
  return std::transform_reduce(
      x.begin(), x.end(), weights.begin(), 0.0, std::plus(),
      [=](double at, double weight) { return weight * (at - centre) * (at - centre); });
}

}  // namespace

std::vector<double> weights_of(const InitialLaw& law, const Mesh& mesh) {
  bool weakly = !switches(law.density).empty();
  for (std::size_t i = 0; i < mesh.extents().size() && weakly; ++i) {
    const Axis& axis = mesh.axis(i);
    const auto [lower, upper] = initial_extent(law, i, 1e-9);
    weakly = (axis.end(0) != End::far || axis.node(0)[0] <= lower) &&
             (axis.end(1) != End::far || axis.node(axis.size() - 1)[0] >= upper);
  }
  return mesh.initial_weights(law, weakly);
}

double twin_error(double distance, double leaked) {
  // The twin's error is (4/3)^order times as large, and the order is from 5.5 to 8.
  constexpr double error_per_distance = 0.25;
  return std::isfinite(distance) ? error_per_distance * distance + leaked : 1.0;
}

void append(DataLog& log, const Datum& datum) {
  log.insert(log.end(), {datum.time, datum.interval});
  log.insert(log.end(), datum.values.begin(), datum.values.end());
}

Datum datum_at(const DataLog& log, std::size_t first, std::size_t channels) {
  return {log[first], std::span(log).subspan(first + 2, channels), log[first + 1]};
}

GridSteps::GridSteps(const FilterProblem& problem, Twins twins)
    : model_(problem.signal.model),
      channels_(problem.observation.channels()),
      has_twins_(twins == Twins::kept),
      start_is_smooth_(switches(model_.initial.density).empty()),
      planner_(model_),
      likelihood_(problem.observation),
      store_(model_) {}

GridState GridSteps::start(const MeshTargets& targets) {
  const InitialLaw& law = model_.initial;
  if (law.kind != InitialLaw::Kind::point) return start_from(law, model_.start, targets);
  GridState state{.time = model_.start};
  for (std::size_t i = 0; i < model_.dimension(); ++i) {
    const double y = Coordinate(model_.domain[i]).of_state(law.moments.mean[i]);
    state.found.push_back({y, y, y});
  }
  return state;
}

GridState GridSteps::start_from(const InitialLaw& law, double t, const MeshTargets& targets) {
  GridState state{.time = t, .extents = extents_for(model_, law, targets)};
  for (int tries = 1;; ++tries) {
    const auto pair = meshes(state);
    state.fine = weights_of(law, pair->fine);
    if (has_twins_) state.twin = weights_of(law, pair->twin);
    state.found = survey(pair->fine, state.fine, targets);
    if (tries == most_tries || !is_too_coarse(state.extents, state.found, targets)) return state;
    const Extents finer = lay_extents(model_, state.extents, state.found, targets);
    if (finer == state.extents) return state;
    state.extents = finer;
  }
}

std::vector<double> GridSteps::weights_on(const GridState& state, const Mesh& mesh, bool twin) {
  if (twin && !has_twins_) return {};
  if (state.extents.empty()) return mesh.initial_weights(model_.initial, true);
  if (!state.at_start) {
    const auto pair = meshes(state);
    const Mesh& own = twin ? pair->twin : pair->fine;
    return own.apply(own.interpolation_to(mesh), twin ? state.twin : state.fine);
  }
  std::vector<double> weights = weights_of(model_.initial, mesh);
  double log_sum = -state.log_likelihood;
  logs_.resize(mesh.size());
  for (std::size_t first = 0; first < state.start_data.size(); first += channels_ + 2) {
    likelihood_.evaluate(datum_at(state.start_data, first, channels_), mesh.points(), logs_);
    log_sum += reweigh(logs_, weights);
  }
  for (double& weight : weights) weight *= std::exp(log_sum);
  return weights;
}

Extents GridSteps::retry_extents(const GridState& state, const MeshedDensity& end,
                                 double most_at_edge, GridStage& stage,
                                 const MeshTargets& targets) {
  MeshSurvey wanted = end.found;
  planner_.regrade(end, stage, wanted, targets);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    // The start of the stage must stay inside, and resolved too.
    AxisSurvey& axis = wanted[i];
    axis.lower = std::min(axis.lower, state.found[i].lower);
    axis.upper = std::max(axis.upper, state.found[i].upper);
    axis.roughness = std::max(axis.roughness, 0.2 * targets.roughness);
    std::optional<Core>& core = stage.cores.at(i);
    if (core) {
      core->cover(state.extents.empty() ? Core{state.found[i].peak}
                                        : core_of(meshes(state)->fine, state.fine, i));
    }
    // Room is cheap along a graded axis, and dear along the others beside it.
    const Extent& extent = stage.extents[i];
    const double share = core ? 1.0 : has_any(stage.cores) ? 0.1 : 0.3;
    const double more = share * (extent.upper - extent.lower);
    if (axis.edge[0] > most_at_edge) axis.lower = std::min(axis.lower, extent.lower - more);
    if (axis.edge[1] > most_at_edge) axis.upper = std::max(axis.upper, extent.upper + more);
  }
  stage.held = std::move(wanted);
  return lay_extents(model_, stage.extents, stage.held, targets, stage.cores);
}

bool GridSteps::widen_cores(const GridState& state, const Mesh& mesh, std::span<const double> start,
                            GridStage& stage, const MeshTargets& targets) {
  bool has_widened = false;
  for (std::size_t i = 0; i < stage.held.size(); ++i) {
    AxisSurvey& held = stage.held[i];
    held.roughness = 0.2 * targets.roughness;  // The cells keep their length.
    std::optional<Core>& core = stage.cores.at(i);
    if (!core || state.extents.empty() || core->half_width > 0.25 * (held.upper - held.lower))
      continue;
    // A narrow bump may be too light to count in L1, and yet so far away that the variance feels
    // it.
    const double growth = second_moment(mesh, start, i, core->centre) /
                          second_moment(meshes(state)->fine, state.fine, i, core->centre);
    const double allowed = 3.0 * std::max(targets.roughness, state.found[i].roughness);
    if (mesh.roughness(start, i) < allowed && std::abs(growth - 1.0) < std::max(allowed, 1e-9))
      continue;
    core->half_width *= 3.0;
    has_widened = true;
  }
  if (has_widened)
    stage.extents = lay_extents(model_, stage.extents, stage.held, targets, stage.cores);
  return has_widened;
}

bool GridSteps::try_stage(GridState& state, GridStage& stage, double end, bool last_try,
                          const MeshTargets& targets) {
  const double to = stage.length < 0.999999 * (end - state.time) ? state.time + stage.length : end;
  const auto pair = store_.find(stage.extents);
  const bool stays = stage.extents == state.extents;
  std::vector<double> fine = stays ? state.fine : weights_on(state, pair->fine, false);
  if (!stays && !last_try && widen_cores(state, pair->fine, fine, stage, targets)) return false;
  // Without time in the coefficients, more digits cost little, and they keep the tails clean.
  const double error = targets.step_error * (model_.depends_on_time() ? 1.0 : 0.01);
  const double lost = std::abs(pair->fine.advance(fine, state.time, to, error, targets.steps));
  const double mass = normalise(fine);
  if (!(mass > 1e-12)) {
    if (last_try) throw NumericalError(fmt::format("no mass is left on the grid at t = {:g}", to));
    stage.length /= 4.0;
    return false;
  }
  const MeshSurvey found = survey(pair->fine, fine, targets);

  // Mass has most likely left by a side where much of it lies.
  double fullest = 0.0;
  for (const AxisSurvey& axis : found) fullest = std::max(fullest, std::ranges::max(axis.edge));
  const double limit = lost > targets.most_lost ? std::min(1e-3 * fullest, targets.most_at_edge)
                                                : targets.most_at_edge;
  if (!last_try && (fullest > limit || is_too_coarse(stage.extents, found, targets))) {
    const Extents better =
        retry_extents(state, {to, pair->fine, fine, found}, limit, stage, targets);
    if (better != stage.extents) {
      if (lost > 1e-3) stage.length /= 2.0;
      stage.extents = better;
      return false;
    }
  }
  if (!stays) state.twin = weights_on(state, pair->twin, true);
  if (has_twins_) pair->twin.advance(state.twin, state.time, to, error, targets.steps);
  normalise(state.twin);
  state.time = to;
  state.log_likelihood += std::log(mass);
  state.leaked += lost;
  state.extents = stage.extents;
  state.fine = std::move(fine);
  state.found = found;
  state.at_start = false;
  state.start_data.clear();
  return true;
}

void GridSteps::predict(GridState& state, double t, const MeshTargets& targets) {
  complete(state, targets);
  if (state.extents.empty() && t > state.time) {
    if (const std::optional<Leap> leap = leap_from_point(model_, t, targets)) {
      const double log_likelihood = state.log_likelihood;
      state = start_from(leap->law, leap->time, targets);
      state.log_likelihood = log_likelihood;
      state.leaked = leap->error;
      state.at_start = false;
    }
  }
  constexpr int most_stages = 100'000;
  double boost = 1.0;
  for (int stages = 0; state.time < t; ++stages) {
    const Extents before = state.extents;
    const double began = state.time;
    const std::vector<double> resting = boost > 1.0 ? state.fine : std::vector<double>{};
    GridStage stage =
        before.empty() ? first_stage_from_point(model_, t - state.time, targets)
                       : planner_.plan({state.time, meshes(state)->fine, state.fine, state.found},
                                       t - state.time, boost, targets);
    for (int tries = 1; !try_stage(state, stage, t, tries == most_tries, targets);) ++tries;
    if (stages == most_stages || state.leaked > 0.1) {
      throw NumericalError(fmt::format(
          "no grid keeps up with the density at t = {:g}; the model may explode", state.time));
    }
    // A density that stays on its mesh is coming to rest. As the equation contracts L1 distances,
    // no later stretch of the same length changes it by more than this stage did.
    const bool stays = state.extents == before;
    if (stays && boost > 1.0 && !model_.depends_on_time() && !model_.absorbs()) {
      const double stretches = std::ceil((t - state.time) / (state.time - began));
      if (stretches * l1_distance(resting, state.fine) < 0.01 * targets.roughness) state.time = t;
    }
    boost = stays ? 3.0 * boost : 1.0;
  }
}

Extents GridSteps::extents_for_datum(const GridState& state, const Datum& datum,
                                     const MeshTargets& targets) {
  if (std::ranges::none_of(state.extents, &Extent::is_graded)) return state.extents;
  const Mesh& mesh = meshes(state)->fine;
  logs_.resize(mesh.size());
  likelihood_.evaluate(datum, mesh.points(), logs_);
  const MeshSurvey prior = survey(mesh, state.fine, targets);
  MeshSurvey wanted = prior;
  if (std::isfinite(std::ranges::min(logs_)))
    locate_peaks(mesh, state.fine, logs_, targets, wanted);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    // A graded mesh reaches far beyond the prior, which matters only if the datum lies all there.
    const double room = 0.1 * (prior[i].upper - prior[i].lower);
    const double lower = std::max(wanted[i].lower, prior[i].lower - room);
    const double upper = std::min(wanted[i].upper, prior[i].upper + room);
    if (lower < upper) wanted[i] = {lower, upper};
    wanted[i].roughness = 0.2 * targets.roughness;
  }
  return lay_extents(model_, state.extents, wanted, targets);
}

double GridSteps::correct(GridState& state, const Datum& datum, const MeshTargets& targets) {
  if (state.extents.empty()) {
    Matrix point(model_.dimension(), 1);
    std::ranges::copy(model_.initial.moments.mean, point.values().begin());
    double log_evidence = 0.0;
    likelihood_.evaluate(datum, point, {&log_evidence, 1});
    if (!std::isfinite(log_evidence)) reject_datum(datum.time, "the initial point");
    state.log_likelihood += log_evidence;
    return 0.0;
  }
  Extents extents = extents_for_datum(state, datum, targets);
  for (int tries = 1;; ++tries) {
    const auto pair = store_.find(extents);
    const Mesh& mesh = pair->fine;
    const bool stays = extents == state.extents;
    const std::vector<double> prior = stays ? state.fine : weights_on(state, mesh, false);
    std::vector<double> logs(mesh.size());
    likelihood_.evaluate(datum, mesh.points(), logs);
    std::vector<double> fine = prior;
    logs_ = logs;
    const double log_evidence = reweigh(logs_, fine);
    const double top = std::ranges::max(logs);
    // A likelihood that is zero at every node may hide between them.
    const bool is_seen = std::isfinite(top);
    const MeshSurvey found = survey(mesh, is_seen ? fine : prior, targets);
    MeshSurvey wanted = found;
    for (AxisSurvey& axis : wanted) axis.roughness = is_seen ? axis.roughness : 1.0;
    if (tries < most_tries && is_too_coarse(extents, wanted, targets)) {
      if (is_seen) locate_peaks(mesh, prior, logs, targets, wanted);
      for (AxisSurvey& axis : wanted)
        axis.roughness = std::max(axis.roughness, 0.2 * targets.roughness);
      const Extents finer = lay_extents(model_, extents, wanted, targets);
      if (std::exchange(extents, finer) != finer) continue;
    }
    if (!std::isfinite(log_evidence)) reject_datum(datum.time, "every node that has weight");
    if (!stays) state.twin = weights_on(state, pair->twin, true);
    logs_.resize(state.twin.size());
    if (has_twins_) likelihood_.evaluate(datum, pair->twin.points(), logs_);
    reweigh(logs_, state.twin);
    state.log_likelihood += log_evidence;
    state.extents = extents;
    state.fine = std::move(fine);
    state.found = found;
    if (state.at_start) append(state.start_data, datum);
    return top - log_evidence;
  }
}

double GridSteps::error_estimate(const GridState& state) {
  if (state.extents.empty() || (state.at_start && !start_is_smooth_)) return 0.0;
  const auto pair = meshes(state);
  double gap = l1_distance(pair->fine.apply(pair->to_twin, state.fine), state.twin);
  for (const AxisSurvey& axis : state.found) gap += axis.edge[0] + axis.edge[1];
  return twin_error(gap, state.leaked);
}

void GridSteps::complete(GridState& state, const MeshTargets& targets) {
  if (state.found.empty()) state.found = survey(meshes(state)->fine, state.fine, targets);
}

void GridSteps::move_to(GridState& state, const Extents& extents) {
  const auto pair = store_.find(extents);
  state.fine = weights_on(state, pair->fine, false);
  state.twin = weights_on(state, pair->twin, true);
  normalise(state.fine);
  normalise(state.twin);
  state.extents = extents;
  state.found.clear();
}

}  // namespace fisherflow
