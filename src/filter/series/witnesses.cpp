#include "filter/series/witnesses.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "filter/bounded/filter.hpp"
#include "filter/series/wells.hpp"
#include "filter/traits.hpp"
#include "fisherflow/filter/moment_filter.hpp"
#include "fisherflow/filter/predictor.hpp"

namespace fisherflow {
namespace {

/// The grid's tolerance is this share of ours. It goes back with more care at ten times its own.
constexpr double grid_share = 1e-2;

/// With one state and no bound, where more digits need few more cells.
constexpr double open_line_share = 1e-3;

/// The first particle filter has a standard error of a tenth of the tolerance, were its particles
/// independent, and each later one has half that of the last. The limits keep a hopeless case to
/// minutes.
constexpr double first_particles = 100.0;
constexpr double most_particles = 4.1e6;
constexpr double most_particle_steps = 1e9;
constexpr int most_particle_filters = 5;

std::vector<FilterMethod> members_of(const FilterProblem& problem, const FilterMethod& method) {
  std::vector<FilterMethod> members;
  if (chosen_predictor(problem, method) != PredictorKind::moments) return members;
  // With one state a higher degree costs little; with more, the lower one is worth a try. In four
  // states, degree 8 costs more than any particle filter.
  const std::size_t states = problem.signal.model.dimension();
  const std::size_t own = method.family.degree;
  const std::size_t stride = states == 1 ? 4 : 2;
  std::vector<std::size_t> degrees{own + stride};
  if (method.check.substitutes != Substitutes::none) degrees.push_back(own + 2 * stride);
  if (states > 1) degrees.insert(degrees.begin(), own - 2);
  for (const std::size_t degree : degrees) {
    // Two members with the same substeps would share an error, and not see it.
    const double strides =
        (static_cast<double>(degree) - static_cast<double>(own)) / static_cast<double>(stride);
    const FilterMethod member{
        .family = {.degree = degree},
        .predictor = PredictorKind::moments,
        .step_tolerance = moment_step_tolerance(own) * std::pow(0.25, strides)};
    if (states == max_filter_dimension && degree > 6) continue;
    if (matches_on_mesh(problem, member) || !moment_filter_obstacle(problem, member))
      members.push_back(member);
  }
  return members;
}

std::vector<FilterMethod> particles_of(const Series& series, double tolerance) {
  std::vector<FilterMethod> filters;
  const double most =
      std::min(most_particles, most_particle_steps / static_cast<double>(series.data.size() + 1));
  double count = std::round(std::min(first_particles / (tolerance * tolerance), most / 4.0));
  count = std::max(count, 1000.0);
  for (int k = 1; k <= most_particle_filters && count <= most + 4.0; ++k, count *= 4.0) {
    filters.push_back({.kind = FilterKind::particle,
                       .particles = static_cast<std::size_t>(count),
                       .seed = static_cast<std::uint64_t>(k)});
  }
  return filters;
}

/// In three or four states, whether a filter costs as much as a million particles.
bool is_dear(const FilterMethod& method, std::size_t states) {
  if (method.kind == FilterKind::particle) return method.particles >= 1'000'000;
  return method.family.degree >= (states == max_filter_dimension ? 6 : 8);
}

using Methods = std::span<const FilterMethod>;

std::vector<FilterMethod> in_turn(std::initializer_list<Methods> parts) {
  std::vector<FilterMethod> all;
  for (const Methods part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

std::vector<FilterMethod> witnesses_of(const Series& series, const FilterMethod& method) {
  const FilterProblem& problem = series.problem;
  const double tolerance = method.check.tolerance;
  if (method.kind != FilterKind::projection || std::isinf(tolerance) ||
      !method.family.theta.empty() || !method.family.eta.empty() ||
      (method.family.kind == FamilyKind::tamed && stays_gaussian(problem))) {
    return {};
  }

  const std::size_t states = problem.signal.model.dimension();
  const bool may_substitute = method.check.substitutes != Substitutes::none;
  const bool is_on_mesh = matches_on_mesh(problem, method);
  const double share = states == 1 && !is_on_mesh ? open_line_share : grid_share;
  const FilterMethod grid_method{.kind = FilterKind::grid, .tolerance = share * tolerance};
  const Methods grid(&grid_method, states <= max_grid_filter_dimension ? 1 : 0);
  const std::vector<FilterMethod> members = members_of(problem, method);
  const std::vector<FilterMethod> particles = particles_of(series, tolerance);

  // A member on a mesh costs as much as the grid, which needs no other filter to confirm it. And
  // two members can agree while both lack a small bump far away, or misplace a jump between
  // the few nodes of three or four states.
  if (is_on_mesh || (may_substitute && states == 1) || (states > 2 && has_jumps(problem)) ||
      has_confusable_wells(problem, series.data)) {
    if (states <= 2) return in_turn({grid, members, may_substitute ? particles : Methods()});
    const bool needs_member = method.check.substitutes == Substitutes::members;
    return in_turn(
        {particles, may_substitute ? grid : Methods(), needs_member ? members : Methods()});
  }
  if (!may_substitute) return members.empty() && states <= 2 ? in_turn({grid}) : members;
  if (states == 2) {
    if (has_noiseless_state(problem.signal.model)) {
      // No noise smooths a jump along that state, so the grid needs very many cells.
      return has_jumps(problem) ? in_turn({members, particles, grid})
                                : in_turn({members, grid, particles});
    }
    // Higher degrees cost more than the grid.
    const Methods lower = Methods(members).first(members.empty() ? 0 : 1);
    return in_turn({lower, grid, Methods(members).subspan(lower.size()), particles});
  }
  std::vector<FilterMethod> by_cost = in_turn({members, particles});
  std::ranges::stable_partition(by_cost, [&](const auto& each) { return !is_dear(each, states); });
  return in_turn({by_cost, grid});
}

}  // namespace fisherflow
