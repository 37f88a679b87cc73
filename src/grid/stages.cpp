#include "grid/stages.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "grid/mesh/compare.hpp"
#include "grid/mesh/transfer.hpp"
#include "grid/planning/itinerary.hpp"
#include "grid/planning/request.hpp"
#include "grid/planning/spacing.hpp"

namespace fisherflow {
namespace {

/// The largest eighth difference of a Gaussian's node masses is this times (cell / deviation)^9.
constexpr double gaussian_roughness = 42.0;

/// Where a density lies on one axis and how fine it is there, as far as its `burden` is above
/// `faint`.
std::vector<Sighting> sightings_along(const Axis& axis, const std::vector<double>& burden,
                                      const std::vector<double>& rough, double faint) {
  constexpr int nodes_a_sighting = 4;
  int first = 0;
  int last = axis.size() - 1;
  for (double cut = 0.0; first < last && (cut += burden[first]) < faint;) ++first;
  for (double cut = 0.0; first < last && (cut += burden[last]) < faint;) --last;
  std::vector<Sighting> sightings;
  for (int from = first; from <= last; from += nodes_a_sighting) {
    const int to = std::min(from + nodes_a_sighting, last);
    const double roughest = *std::max_element(rough.begin() + from, rough.begin() + to + 1);
    const double cells = std::pow(gaussian_roughness / (roughest + 1e-3 * faint), 1.0 / 9.0);
    sightings.push_back({.centre = axis.coordinate_at(to),
                         .previous = axis.coordinate_at(from),
                         .detail = cells * cell_length(axis, from)});
  }
  return sightings;
}

/// What a stage's last masses tell the planner of the next.
struct Legacy {
  std::vector<double> mean;
  Matrix covariance;
  Sightings sightings;
  double total = 1.0;

  friend auto members_of(Legacy& self) {
    return std::tie(self.mean, self.covariance, self.sightings, self.total);
  }
};

Legacy legacy_of(const SolveStage& stage, const std::vector<double>& masses) {
  GridSolver solver(stage.comm, stage.problem.model, stage.plan, {});
  const Layout& layout = solver.layout();
  layout.unpack(masses, solver.masses());
  const Measurement seen = Gauge(solver, stage.problem).measure(stage.problem.times.back());
  const Profiles rough = roughness(layout, solver.masses());
  Profiles burden = seen.magnitudes;
  for (const Quantity& quantity : seen.quantities)
    raise_to(burden, quantity.shares, 1.0 / quantity_slack);
  const Summary& summary = seen.report.summary;
  Legacy legacy{summary.moments.mean, summary.moments.covariance, {}, summary.mass};
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    legacy.sightings.push_back(sightings_along(layout.axis(i), burden[i], rough[i],
                                               0.1 * leak_share * stage.settings.tolerance));
  }
  return legacy;
}

/// Gives `next` the masses that `last` ends with.
/// @return the forecast for `next`
Sightings hand_over(const SolveStage& last, SolveStage& next) {
  std::vector<double> masses = last.last_masses();
  // Sums differ in their last bits with the number of ranks, and a resumed run must plan alike.
  Legacy legacy;
  unpack_bytes(next.checkpoint.once(next.comm, "legacy",
                                    [&] { return pack_bytes(legacy_of(last, masses)); }),
               legacy);
  next.settings.start = std::make_shared<Handover>(
      Handover{last.plan_at(next.problem.model.start), std::move(masses), legacy.total});
  // The law serves only the scout. As a point, it costs a solver nothing to start from.
  Moments moments{legacy.mean, legacy.covariance};
  const double now = next.problem.model.start;
  for (std::size_t i = 0; i < moments.mean.size(); ++i) moments.mean[i] += last.shift(i, now);
  next.problem.model.initial = {.moments = moments, .bumps = {moments}};
  Sightings forecast = scout(next.problem);
  for (std::size_t i = 0; i < forecast.size(); ++i) {
    for (Sighting seen : legacy.sightings[i]) {
      seen.time = now;
      seen.centre += last.shift(i, now);
      seen.previous += last.shift(i, now);
      forecast[i].push_back(seen);
    }
  }
  return forecast;
}

/// @return false if a stage has come to an end of the domain that allows no change of grid
bool run_stages(Refinement& result, const std::vector<Leg>& legs, const Progress& progress,
                const Checkpoint& checkpoint) {
  GridOptions options = result.options;
  options.will_replay = true;
  double unspent = 1.0;
  for (std::size_t k = 0; k < legs.size(); ++k) {
    double claims = 0.0;
    for (const Leg& leg : std::span(legs).subspan(k)) claims += leg.claim;
    SolveStage& stage = result.stages.emplace_back(
        SolveStage{result.comm, problem_on(result.problem, legs[k]), options,
                   checkpoint.within("stage " + std::to_string(k)),
                   unspent * legs[k].claim / claims, legs[k].velocity});
    Planner planner = k == 0 ? Planner(stage.problem)
                             : Planner(stage.problem, hand_over(result.stages[k - 1], stage));
    refine(stage, planner, [&](std::string_view title, double fraction) {
      progress(title, (static_cast<double>(k) + fraction) / static_cast<double>(legs.size()));
    });
    if (!can_regrid(stage.plan)) return false;
    if (!stage.failure.empty()) break;
    unspent -= stage.trial.reports.back().error_estimate / options.tolerance;
  }
  return true;
}

/// What was in doubt in an earlier stage stays so.
void inherit(GridReport& report, const GridReport& earlier) {
  report.error_estimate += earlier.error_estimate;
  const auto keep_doubt = [](std::span<double> values, std::span<const double> before) {
    for (std::size_t k = 0; k < values.size(); ++k) {
      if (std::isnan(before[k])) values[k] = before[k];
    }
  };
  keep_doubt(report.summary.moments.mean, earlier.summary.moments.mean);
  keep_doubt(report.summary.moments.covariance.values(),
             earlier.summary.moments.covariance.values());
  keep_doubt(report.summary.expectations, earlier.summary.expectations);
}

std::vector<double> regridded_marginal(const std::vector<double>& given, const Axis& from,
                                       const Axis& to) {
  std::vector<double> marginal(to.size(), 0.0);
  const auto place = [&](int side) {
    return static_cast<int>(to.position_of(from.state_at(from.end_position(side))));
  };
  for (int k = std::max(place(0), 0), last = std::min(place(1) + 1, to.size() - 1); k <= last;
       ++k) {
    const NodeWeights near = regridding_weights(from, to, k);
    for (int i = 0; i < near.count && !to.is_sink(k); ++i) {
      const int node = from.node_at(near.first + i);
      marginal[k] += near.weights[i] * given[node] * from.weight(node) / to.weight(k);
    }
  }
  return marginal;
}

std::vector<Axis> axes_of(const GridPlan& plan, const Model& model) {
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < plan.size(); ++i) axes.emplace_back(plan[i], model.domain[i]);
  return axes;
}

/// A point is no smooth function, so its weights are made anew.
void place_point(GridReport& start, std::size_t state, const Axis& axis) {
  std::ranges::fill(start.marginals[state], 0.0);
  const NodeWeights near = axis.interpolation(axis.position_of(start.summary.moments.mean[state]));
  for (int i = 0; i < near.count; ++i) {
    const int node = axis.node_at(near.first + i);
    if (!axis.is_sink(node)) start.marginals[state][node] += near.weights[i] / axis.weight(node);
  }
}

void join_reports(Refinement& result) {
  const Model& model = result.problem.model;
  std::vector<std::vector<Axis>> grids;  // Of each output.
  std::optional<GridReport> handed;
  for (const SolveStage& stage : result.stages) {
    std::optional<GridReport> last;
    for (GridReport report : stage.trial.reports) {
      const double t = report.summary.time;
      if (handed) inherit(report, *handed);
      if (handed && model.killing.is_zero())
        report.edge_mass += std::abs(1.0 - handed->summary.mass);
      last = report;
      if (t != result.problem.times[result.reports.size()]) continue;
      for (std::size_t i = 0; i < model.dimension(); ++i)
        report.summary.moments.mean[i] += stage.shift(i, t);
      result.reports.push_back(std::move(report));
      grids.push_back(stage.slides() ? axes_of(stage.plan_at(t), model) : stage.trial.survey.axes);
    }
    handed = std::move(last);
  }
  if (grids.empty()) return;
  result.plan = covering_plan(model, grids, result.options.tolerance);
  const std::vector<Axis> axes = axes_of(result.plan, model);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    for (std::size_t k = 0; k < grids.size(); ++k) {
      std::vector<double>& marginal = result.reports[k].marginals[i];
      marginal = regridded_marginal(marginal, grids[k][i], axes[i]);
    }
    if (model.initial.kind == InitialLaw::Kind::point)
      place_point(result.reports.front(), i, axes[i]);
  }
}

/// The box of a short run may not reach the place where paths end. With one state, a solve for the
/// long run costs next to nothing. NaN if that fails.
double long_run_exit_time(const Refinement& result) {
  constexpr double most_points = 2e4;
  const Model& model = result.problem.model;
  const GridOptions options{.tolerance = result.options.tolerance,
                            .keep_density = false,
                            .most_points = most_points,
                            .will_replay = false};
  SolveStage stage{result.comm, {model, {model.start, INFINITY}}, options, {}};
  try {
    Planner planner(stage.problem);
    refine(stage, planner, ignore_progress);
  } catch (const InputError&) {
    return std::nan("");  // The model need not be valid where the run itself never went.
  }
  return stage.failure.empty() ? stage.trial.mean_exit_time : std::nan("");
}

}  // namespace

void Refinement::for_each_frame(const Visit& visit) const {
  std::size_t output = 0;
  for (const SolveStage& stage : stages) {
    stage.for_each_frame([&](std::size_t k, const MassFrame& frame) {
      if (output < reports.size() && stage.problem.times[k] == problem.times[output])
        visit(output++, stage, frame);
    });
  }
}

Refinement solve_in_stages(const Communicator& comm, const Problem& problem,
                           const GridOptions& options, const Progress& progress,
                           const Checkpoint& checkpoint) {
  check_request(problem, options);
  const Stopwatch watch;
  Refinement result{comm, with_walls_at_start(problem), options};
  Planner planner(result.problem);
  const std::vector<Leg> legs = options.points.empty()
                                    ? itinerary(result.problem, planner, options.tolerance)
                                    : std::vector<Leg>{};
  result.is_regridded = !legs.empty() && run_stages(result, legs, progress, checkpoint);
  if (result.is_regridded) {
    join_reports(result);
  } else {
    for (SolveStage& stage : result.stages) stage.frames.discard();
    result.stages.clear();
    SolveStage& whole =
        result.stages.emplace_back(SolveStage{comm, result.problem, options, checkpoint});
    refine(whole, planner, progress);
    result.plan = whole.plan;
    result.reports = whole.trial.reports;
  }
  result.mean_exit_time =
      result.is_regridded ? std::nan("") : result.stages[0].trial.mean_exit_time;
  const Model& model = problem.model;
  if (std::isnan(result.mean_exit_time) && model.dimension() == 1 && model.absorbs() &&
      !model.depends_on_time() && std::isfinite(problem.times.back()) && result.failure().empty()) {
    result.mean_exit_time = long_run_exit_time(result);
  }
  result.seconds = watch.seconds();
  for (const SolveStage& stage : result.stages) result.seconds += stage.seconds;
  return result;
}

}  // namespace fisherflow
