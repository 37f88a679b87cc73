// The first grid, from the scout's forecast.
#include <algorithm>
#include <cmath>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/line_search.hpp"
#include "grid/planning/planner.hpp"
#include "grid/planning/spacing.hpp"

namespace fisherflow {
namespace {

/// Central differences need damping once a cell's Peclet number passes about this.
constexpr double undamped_peclet = 4.0;

/// The cell, in standard deviations, at which a Gaussian's error estimate meets `tolerance`.
double cell_for(double tolerance) { return 0.25 * std::pow(tolerance / 1e-4, 0.125); }

/// Cells grow with the distance from the mass, as under a sinh map.
double wanted_cell(const std::vector<Sighting>& sightings, double y, bool periodic) {
  double least = INFINITY;
  for (const Sighting& seen : sightings) {
    const auto [low, high] = std::minmax(seen.centre, seen.previous);
    const double z =
        periodic ? 0.0
                 : (y - std::clamp(y, low, high)) / (2.5 * std::max(seen.spread, seen.detail));
    least = std::min(least, seen.detail * seen.detail * (1.0 + z * z));
  }
  return std::sqrt(least);
}

/// How many standard deviations the box needs on each side, where a Gaussian needs `deviations`.
/// Noise that depends on the state makes tails longer. If it depends on another state they are
/// about exponential, and longer on the side where the two states' noises work together.
std::array<double, 2> tail_reach(double deviations, const Expr& noise, std::size_t state,
                                 double leverage) {
  if (!noise.depends_on_variables()) return {deviations, deviations};
  if (noise.node().variables == 1ULL << state) return {1.2 * deviations, 1.2 * deviations};
  const double exponential = 0.26 * deviations * deviations;
  return {std::max(deviations, exponential * (1.0 - leverage)),
          std::max(deviations, exponential * (1.0 + leverage))};
}

/// The correlation, at the start, between a state's noise and the change in that noise's size.
double leverage_of(const Model& model, std::size_t state) {
  const Expr& noise = model.diffusion[state][state];
  if (!noise.depends_on_variables()) return 0.0;
  const std::size_t d = model.dimension();
  std::vector<Expr> formulas;
  for (std::size_t j = 0; j < d; ++j) formulas.push_back(derivative(noise, Expr::variable(j)));
  for (const auto& row : model.diffusion) formulas.insert(formulas.end(), row.begin(), row.end());
  const std::vector<double> values = Program(formulas).at(model.start, model.initial.moments.mean);
  double covariance = 0.0;
  double variance = 0.0;
  for (std::size_t j = 0; j < d; ++j) {
    covariance += values[d + state * d + j] * values[j];
    for (std::size_t k = 0; k < d; ++k) variance += values[j] * values[d + j * d + k] * values[k];
  }
  const double leverage = covariance / std::sqrt(variance * values[d + state * d + state]);
  return std::isfinite(leverage) ? leverage : 0.0;
}

}  // namespace

Planner::Planner(const Problem& problem)
    : Planner(problem, faded(scout(problem), problem.times[1])) {}

Planner::Planner(const Problem& problem, Sightings forecast)
    : problem_(problem), sightings_(std::move(forecast)), widenings_(sightings_.size()) {
  for (std::vector<Sighting>& sightings : sightings_) {
    double finest = INFINITY;
    double size = 0.0;
    for (const Sighting& seen : sightings) {
      if (seen.spread > 1e-25) finest = std::min(finest, seen.detail);
      size = std::max(size, std::abs(seen.centre));
    }
    if (std::isinf(finest)) {
      // The closure misses noise that enters only through a square, as in dy = x^2 dt.
      const double travel = std::abs(sightings.back().centre - sightings.front().centre);
      finest = travel > 0.0 ? 0.05 * travel : 1.0;
      for (Sighting& seen : sightings)
        seen = {seen.centre, seen.previous, std::abs(seen.centre - sightings.front().centre)};
    }
    for (Sighting& seen : sightings)
      seen.detail = std::max(seen.detail > 0.0 ? seen.detail : finest, 1e-12 * size);
  }
}

bool Planner::moves_alone(std::size_t state) const {
  const auto is_own = [&](const Expr& formula) {
    return (formula.node().variables & ~(1ULL << state)) == 0 && !formula.depends_on_time();
  };
  return is_own(problem_.model.drift[state]) && is_own(problem_.model.diffusion[state][state]);
}

double Planner::confined(const Line& line, double from, double to, double fall) const {
  const Model& model = problem_.model;
  const std::size_t state = line.axis;
  const Expr& noise = model.diffusion[state][state];
  if (noise.is_zero() || model.domain[state].is_periodic() || !std::isfinite(to - from)) return to;
  const Expr slope = (2.0 * model.drift[state] - derivative(noise, Expr::variable(state))) / noise;
  constexpr int steps = 128;
  const Coordinate coordinate(model.domain[state]);
  const double step = (to - from) / steps;
  std::vector<double> places(steps);
  for (int k = 0; k < steps; ++k) places[k] = coordinate.state(from + (k + 0.5) * step)[0];
  const std::vector<double> slopes = values_along(Program({slope}), line, places);
  double height = 0.0;
  double end = from;
  for (int k = 0; k < steps; ++k) {
    const Jet x = coordinate.state(from + (k + 0.5) * step);
    height = std::min(0.0, height + (slopes[k] * x[1] + x[2] / x[1]) * step);
    if (std::isnan(slopes[k])) return to;
    if (height >= std::log(fall)) end = from + std::min(k + 2, steps) * step;
    // Only in the long run does mass cross such a barrier.
    if (height < std::log(fall) && std::isfinite(problem_.times.back())) break;
  }
  return end == from ? from + step : end;
}

Planner::Extent Planner::extent(std::size_t state, double cell, double leak) const {
  const Model& model = problem_.model;
  const double leverage = leverage_of(model, state);
  // A stationary density owes nothing to the start, whose tails may then be left out.
  const bool forgets_start = std::isinf(problem_.times[1]) && !model.absorbs();
  Extent extent;
  for (const Sighting& seen : sightings_[state]) {
    const double deviations =
        std::sqrt(2.0 * std::log(std::clamp(3.0 * seen.turnover - 2.0, 1.0, 1e4) / leak));
    const auto [below, above] =
        tail_reach(deviations, model.diffusion[state][state], state, leverage);
    // The start's interpolation weights need room too.
    const double room = 6.0 * cell * seen.detail;
    const auto cover = [&](std::array<double, 2>& ends, double down, double up) {
      ends = {std::min(ends[0], seen.centre - std::max(down * seen.spread, room)),
              std::max(ends[1], seen.centre + std::max(up * seen.spread, room))};
    };
    cover(extent.box, below, above);
    const double reach = forgets_start ? 1.0 : deviations;
    if (seen.time <= sightings_[state].front().time) cover(extent.start, reach, reach);
    if (std::isinf(seen.time) && model.dimension() > 1) cover(extent.start, 0.0, 0.0);
  }
  const Coordinate coordinate(model.domain[state]);
  extent.box = {within_range(coordinate, extent.box[0]), within_range(coordinate, extent.box[1])};
  return extent;
}

/// A drift that steepens confines mass far more tightly than a Gaussian closure shows. The barrier
/// must hold wherever the other states are, so it is sought at each corner of their boxes.
double Planner::confined_end(const std::vector<Extent>& extents, std::size_t state, int side,
                             double fall) const {
  const Model& model = problem_.model;
  const double outward = side == 0 ? -1.0 : 1.0;
  const double end = extents[state].box.at(side);
  const double from = extents[state].start.at(side);
  if (end == Coordinate(model.domain[state]).end(side) || outward * (end - from) <= 0.0 ||
      model.drift[state].depends_on_time() || model.diffusion[state][state].depends_on_time())
    return end;
  double farthest = from;
  for (unsigned corner = 0; corner < (moves_alone(state) ? 1U : 1U << extents.size()); ++corner) {
    if ((corner >> state & 1U) != 0) continue;
    Line line{{}, state};
    for (std::size_t j = 0; j < extents.size(); ++j)
      line.point.push_back(
          Coordinate(model.domain[j]).state(extents[j].box.at(corner >> j & 1U))[0]);
    farthest = outward * std::max(outward * farthest, outward * confined(line, from, end, fall));
    if (farthest == end) break;
  }
  return farthest;
}

GridPlan Planner::forecast(double tolerance) const {
  const Model& model = problem_.model;
  const double cell = cell_for(tolerance);
  // Tails cost few points, and integrals are far more accurate than a coarse density if none is
  // lost.
  const double leak = leak_share * std::min(tolerance, 5e-5);
  std::vector<Extent> extents;
  for (std::size_t i = 0; i < model.dimension(); ++i) extents.push_back(extent(i, cell, leak));
  GridPlan plan;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Range& range = model.domain[i];
    const Coordinate coordinate(range);
    double lower = confined_end(extents, i, 0, 1e-3 * leak);
    double upper = confined_end(extents, i, 1, 1e-3 * leak);
    if (model.initial.kind == InitialLaw::Kind::density) {
      const auto [from, to] = initial_extent(model.initial, i, 0.1 * leak);
      lower = std::min(lower, within_range(coordinate, coordinate.of_state(from)));
      upper = std::max(upper, within_range(coordinate, coordinate.of_state(to)));
    }
    const double widest = (coordinate.end(1) - coordinate.end(0)) / 12.0;
    const auto spacing = [&](double y) {
      return cell * std::min(wanted_cell(sightings_[i], y, range.is_periodic()), widest);
    };
    plan.push_back(lay_axis(range, lower, upper, spacing, tolerance));
    plan.back().damped = std::ranges::any_of(sightings_[i], [&](const Sighting& seen) {
      return seen.steepness * cell * seen.detail > undamped_peclet;
    });
  }
  return plan;
}

double Planner::tolerance_for(double points) const {
  // Points on an axis go about as tolerance^(-1/7), since the box widens too.
  const double ratio = count_points(forecast(1e-4)) / points;
  return std::clamp(1e-4 * std::pow(ratio, 7.0 / static_cast<double>(sightings_.size())), 1e-12,
                    1e-2);
}

}  // namespace fisherflow
