#include "grid/planning/request.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/time_spans.hpp"

namespace fisherflow {
namespace {

/// Rounding alone leaves about this much.
constexpr double least_tolerance = 1e-12;

constexpr double largest_default_density = 1024.0 * 1024.0 * 1024.0;

/// From a point, a state that noise never reaches keeps a single value, and so has no density.
void check_noise_reaches(const Model& model) {
  if (model.initial.kind != InitialLaw::Kind::point) return;
  std::uint64_t reached = 0;
  for (std::size_t round = 0; round < model.dimension(); ++round) {
    for (std::size_t i = 0; i < model.dimension(); ++i) {
      if (!model.diffusion[i][i].is_zero() || (model.drift[i].node().variables & reached) != 0)
        reached |= 1ULL << i;
    }
  }
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if ((reached >> i & 1U) != 0) continue;
    throw InputError(
        fmt::format("initial.point: no noise ever reaches {}, so it has no density; give it "
                    "an initial variance, or make it a formula in t",
                    model.state[i]));
  }
}

/// Most of the memory of every machine in use. Collective.
double memory_at_hand(const Communicator& comm) {
  MPI_Comm shared = MPI_COMM_NULL;
  MPI_Comm_split_type(comm.raw(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
  const int neighbours = Communicator(shared).size();
  MPI_Comm_free(&shared);
  const double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGE_SIZE));
  return -comm.max(-0.75 * bytes / neighbours) * comm.size();
}

}  // namespace

void check_request(const Problem& problem, const GridOptions& options) {
  const std::size_t d = problem.model.dimension();
  if (d > max_grid_dimension) {
    throw InputError(fmt::format("model.state: a grid has at most {} dimensions, not {}",
                                 max_grid_dimension, d));
  }
  if (!options.points.empty() && options.points.size() != d) {
    throw InputError(fmt::format("grid.points: needs one number for each of the {} states", d));
  }
  if (options.tolerance < least_tolerance) {
    throw InputError(fmt::format("grid.tolerance: rounding leaves more than {}; the least is {}",
                                 options.tolerance, least_tolerance));
  }
  check_noise_reaches(problem.model);
  if (problem.model.depends_on_time()) refuse_poles(problem.model, problem.times.back());
  if (options.modes > 0 && std::isfinite(problem.times.back())) {
    throw InputError("grid.modes: modes belong to the long run, so set time.end = inf");
  }
}

Problem with_walls_at_start(Problem problem) {
  Model& model = problem.model;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Coordinate coordinate(model.domain[i]);
    const double x = model.initial.moments.mean[i];
    if (std::isfinite(coordinate.of_state(x))) continue;
    Range& range = model.domain[i];
    (x == range.lower.at ? range.lower : range.upper) = {x, Boundary::reflecting};
  }
  return problem;
}

GridPlan with_points(GridPlan plan, const Model& model, const std::vector<std::size_t>& points) {
  for (std::size_t i = 0; i < points.size(); ++i) {
    plan[i].points = points[i];
    if (points[i] < plan[i].least_checked_points()) {
      throw InputError(fmt::format("grid.points: {} needs at least {} points, not {}",
                                   model.state[i], plan[i].least_checked_points(), points[i]));
    }
  }
  return plan;
}

double working_tolerance(const Planner& planner, const GridOptions& options) {
  if (options.points.empty()) return options.tolerance;
  double points = 1.0;
  for (const std::size_t count : options.points) points *= static_cast<double>(count);
  return planner.tolerance_for(points);
}

GridPlan companion(const GridPlan& plan) { return rescaled(plan, 0.75); }

bool keeps_density(const Problem& problem, const GridOptions& options, const GridPlan& plan) {
  const auto times = static_cast<double>(problem.times.size());
  return options.keep_density.value_or(sizeof(double) * count_points(plan) * times <
                                       largest_default_density);
}

std::string shortage(const Communicator& comm, const Problem& problem, const GridOptions& options,
                     const GridPlan& plan) {
  const double needed = memory_needed(problem, plan);
  const std::string size = fmt::format("{} points and {:.3g} GB", shape_text(plan), needed / 1e9);
  const double most_points = options.most_points;
  if (count_points(plan) > most_points)
    return fmt::format("{}; the limit is {:g} points", size, most_points);
  if (needed < 1e8 && !options.memory) return "";
  const double memory = options.memory ? *options.memory : memory_at_hand(comm);
  return needed <= memory ? "" : fmt::format("{}, and {:.3g} GB may be used", size, memory / 1e9);
}

GridPlan first_plan(const Problem& problem, const GridOptions& options) {
  check_request(problem, options);
  const Planner planner(problem);
  return with_points(planner.forecast(working_tolerance(planner, options)), problem.model,
                     options.points);
}

double memory_needed(const Problem& problem, const GridPlan& plan) {
  const Model& model = problem.model;
  // The masses and three more for the series; then each coefficient, as if it varied everywhere.
  double arrays = model.depends_on_time() ? 8.0 : 5.0;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    arrays += plan[i].damped ? 3.5 : 2.0;
    for (std::size_t j = 0; j < i; ++j) arrays += model.diffusion[i][j].is_zero() ? 0.0 : 1.5;
  }
  // An assembled operator and its factors or Krylov vectors; or only a few of those vectors.
  if (std::isinf(problem.times.back())) arrays += plan.size() < 3 || model.absorbs() ? 250.0 : 16.0;
  double nodes = 0.0;
  for (const GridPlan& grid : {plan, companion(plan)}) {
    double padded = 1.0;
    for (const AxisPlan& axis : grid)
      padded *= static_cast<double>(axis.points) + 2.0 * Layout::padding;
    nodes += padded;
  }
  return sizeof(double) * arrays * nodes;
}

std::string shape_text(const GridPlan& plan) {
  std::string text;
  for (const AxisPlan& axis : plan)
    text += (text.empty() ? "" : " x ") + std::to_string(axis.points);
  return text;
}

}  // namespace fisherflow
