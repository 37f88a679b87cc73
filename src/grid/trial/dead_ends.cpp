#include "grid/trial/dead_ends.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "grid/trial/outside.hpp"

namespace fisherflow {
namespace {

/// Rounding moves mass at about this share of the fastest rate.
constexpr double rounding = 1e-17;

/// A grid of so many points that is still wholly wrong about so slow a rate is the last one.
constexpr std::size_t most_futile_points = 150'000;
constexpr double futile_error = 0.2;
constexpr double futile_rate = 1e-8;

/// Whether nothing holds a state anywhere: it is unbounded, and no coefficient depends on it.
bool wanders(const Model& model, std::size_t state) {
  const auto feels = [&](const Expr& formula) { return formula.depends_on(state); };
  const auto any_feels = [&](const std::vector<Expr>& row) {
    return std::ranges::any_of(row, feels);
  };
  return std::isinf(model.domain[state].lower.at) && std::isinf(model.domain[state].upper.at) &&
         !any_feels(model.drift) && std::ranges::none_of(model.diffusion, any_feels);
}

}  // namespace

std::string describe_wandering(const GridSolver& solver) {
  const Model& model = solver.model();
  const auto is_endless = [&](int side) {
    return model.dimension() == 1 && has_endless_tail(model, solver.layout().axis(0), side);
  };
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if (!wanders(model, i) && !is_endless(0) && !is_endless(1)) continue;
    return fmt::format(
        "{}: the model has no single limit as t goes to infinity: nothing holds {} back",
        model.sources.front().place, model.state[i]);
  }
  return "";
}

std::string describe_slowness(GridSolver& solver, double rate, double error, double tolerance) {
  const Layout& layout = solver.layout();
  const double radius =
      layout.comm().max(solver.generator() != nullptr ? solver.generator()->radius() : 0.0);
  const bool is_hidden = rate * std::max(tolerance, 1e-8) < rounding * radius;
  const bool is_swamped = rate < futile_rate * radius && error > futile_error &&
                          layout.whole().size() > most_futile_points;
  if (layout.dimension() == 1 || rate == 0.0 || !(is_hidden || is_swamped)) return "";
  return fmt::format(
      "{}: the model has no single limit that the grid can find to this tolerance: mass {} at a "
      "rate of "
      "{:.1g} or less, which {}; give a finite time.end",
      solver.model().sources.front().place,
      solver.model().absorbs() ? "leaves" : "passes between its wells", rate,
      is_hidden ? "rounding hides" : "the grid's own errors swamp");
}

}  // namespace fisherflow
