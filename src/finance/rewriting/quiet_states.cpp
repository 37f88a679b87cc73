#include "finance/rewriting/quiet_states.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/interpolation.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/numerics/cvode.hpp"

namespace fisherflow {
namespace {

/// A spread below this part of a state's size moves a volatility by about as much, or less.
constexpr double silent = 1e-8;

/// In spreads: a journey that is worth following, and a distance at which a bound is never felt.
constexpr double long_journey = 5.0;
constexpr double safe_distance = 15.0;

/// A state's path without noise, and its spread about that path by linearisation.
struct Journey {
  std::vector<double> times;
  std::vector<double> path;
  std::vector<double> spreads;
};

/// Solves m' = f(m) and V' = 2 f'(m) V + a(m).
/// @throws NumericalError if the path explodes.
Journey journey_of(const Model& model, std::size_t state, double end, int intervals,
                   double accuracy) {
  const Program program({model.drift[state], derivative(model.drift[state], Expr::variable(state)),
                         model.diffusion[state][state]});
  std::vector<double> point = model.initial.moments.mean;
  const std::vector<double> first = program.at(model.start, point);
  const double life = end - model.start;
  const double size = std::abs(point[state]) + std::abs(first[0]) * life + 1e-100;
  const OdeSystem system{[&](double t, std::span<const double> y, std::span<double> rate) {
    point[state] = y[0];
    const std::vector<double> values = program.at(t, point);
    rate[0] = values[0];
    rate[1] = 2.0 * values[1] * y[1] + values[2];
    return std::isfinite(rate[0] + rate[1]);
  }};
  OdeSolver solver(system, model.start, std::vector{point[state], 0.0},
                   {.relative_tolerance = accuracy,
                    .absolute_tolerance = {1e-2 * accuracy * size,
                                           1e-4 * (first[2] * life + std::pow(silent * size, 2))},
                    .stops = model.breaks});
  Journey journey;
  for (int k = 0; k <= intervals; ++k) {
    // The knots crowd at the start, where a path that reverts moves fastest.
    journey.times.push_back(std::lerp(model.start, end, std::pow(1.0 * k / intervals, 2)));
    solver.advance_to(journey.times.back());
    journey.path.push_back(solver.state()[0]);
    journey.spreads.push_back(std::sqrt(std::abs(solver.state()[1])));
  }
  return journey;
}

enum class Remedy { none, drop, follow };

Remedy remedy_for(const Model& model, std::size_t state, const Journey& journey) {
  const Range& range = model.domain[state];
  for (std::size_t k = 0; k < journey.path.size(); ++k) {
    const double room =
        std::min(journey.path[k] - range.lower.at, range.upper.at - journey.path[k]);
    if (room < safe_distance * journey.spreads[k]) return Remedy::none;
  }
  const auto [low, high] = std::ranges::minmax(journey.path);
  const double spread = std::ranges::max(journey.spreads);
  if (spread <= silent * std::max(-low, high)) return Remedy::drop;
  return high - low > long_journey * spread ? Remedy::follow : Remedy::none;
}

void apply(Remedy remedy, Model& model, Expr& asset, std::size_t state, const Journey& journey) {
  const auto [low, high] = std::ranges::minmax(journey.path);
  const Expr path = low == high ? Expr(low)
                                : call(interpolate(model.state[state] + "_path", {journey.times},
                                                   journey.path, Interpolation::cubic),
                                       {Expr::time()});
  std::vector<Expr> variables;
  for (std::size_t i = 0; i < model.dimension(); ++i)
    variables.push_back(Expr::variable(remedy == Remedy::drop && i > state ? i - 1 : i));
  variables[state] = remedy == Remedy::drop ? path : variables[state] + path;
  substitute_states(model, asset, variables);
  std::vector<double> start = model.initial.moments.mean;
  if (remedy == Remedy::follow) {
    model.drift[state] = model.drift[state] - derivative(path, Expr::time());
    model.domain[state] = {};
    start[state] = 0.0;
  } else {
    const auto erase = [&](auto&... lists) {
      (lists.erase(lists.begin() + static_cast<std::ptrdiff_t>(state)), ...);
    };
    erase(model.state, model.drift, model.noise, model.diffusion, model.domain, start);
    for (std::vector<Expr>& row : model.diffusion) erase(row);
  }
  model.initial = point_law(start);
}

}  // namespace

void substitute_states(Model& model, Expr& asset, const std::vector<Expr>& variables) {
  const auto rewrite = [&](Expr& formula) { formula = substitute(formula, variables); };
  std::ranges::for_each(model.drift, rewrite);
  for (ExprMatrix* matrix : {&model.noise, &model.diffusion}) {
    for (std::vector<Expr>& row : *matrix) std::ranges::for_each(row, rewrite);
  }
  for (Formula& source : model.sources) rewrite(source.expr);
  rewrite(model.killing);
  rewrite(asset);
}

void follow_quiet_states(Model& model, Expr& asset, double end) {
  if (model.initial.kind != InitialLaw::Kind::point) return;
  for (std::size_t state = model.dimension(); state-- > 0;) {
    const std::uint64_t used =
        model.drift[state].node().variables | model.diffusion[state][state].node().variables;
    if ((used & ~(1ULL << state)) != 0 || model.domain[state].is_periodic()) continue;
    try {
      const Remedy remedy = remedy_for(model, state, journey_of(model, state, end, 16, 1e-3));
      if (remedy == Remedy::none) continue;
      // A spline through a path with kinks converges only as the square of its intervals.
      const int intervals = switches(model.drift[state]).empty() ? 400 : 20'000;
      apply(remedy, model, asset, state, journey_of(model, state, end, intervals, 1e-11));
    } catch (const NumericalError&) {
      continue;  // Whether the state explodes under noise too is for the methods to find.
    }
  }
}

}  // namespace fisherflow
