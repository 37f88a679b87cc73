#include "grid/trial/outside.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/model/line_search.hpp"

namespace fisherflow {
namespace {

constexpr int steps_inside = 1024;
constexpr int steps_an_octave = 32;
constexpr int octaves = 60;

/// Of exp(sign U) / a^noise_power over x, from a state to an end of the box and from there on, with
/// the integrand 1 at that state.
struct RayIntegrals {
  double inside = 0.0;
  double outside = 0.0;
};

/// Values of the coordinate from the state `from` to an end in even steps, and then in growing ones
/// to the range's end.
std::vector<double> ray(const Range& range, const Axis& axis, int side, double from) {
  const Coordinate coordinate(range);
  const double origin = coordinate.of_state(from);
  const double length = axis.coordinate_at(axis.end_position(side)) - origin;
  std::vector<double> places;
  for (int k = 0; k <= steps_inside + steps_an_octave * octaves; ++k) {
    const double past = k - steps_inside;
    const double y = origin + length * (past < 0.0 ? 1.0 + past / steps_inside
                                                   : std::exp2(past / steps_an_octave));
    if (y < coordinate.end(0) || y > coordinate.end(1)) break;
    places.push_back(y);
  }
  return places;
}

RayIntegrals integrate_ray(const Model& model, const Axis& axis, int side, double from, double sign,
                           double noise_power) {
  const std::vector<double> y = ray(model.domain[0], axis, side, from);
  const Coordinate coordinate(model.domain[0]);
  const Line line{{from}, 0, model.start};
  std::vector<double> middles;
  std::vector<double> steps;
  for (std::size_t k = 1; k < y.size(); ++k) {
    const Jet x = coordinate.state((y[k - 1] + y[k]) / 2.0);
    middles.push_back(x[0]);
    steps.push_back(std::abs(y[k] - y[k - 1]) * x[1]);
  }
  const std::vector<double> drift = values_along(Program({model.drift[0]}), line, middles);
  const std::vector<double> noise = values_along(Program({model.diffusion[0][0]}), line, middles);
  RayIntegrals sums;
  double height = 0.0;
  for (std::size_t k = 0; k < middles.size(); ++k) {
    const double step = steps[k];
    const double rise = sign * (side == 0 ? -2.0 : 2.0) * drift[k] / noise[k] * step;
    if (!std::isfinite(rise) || !(noise[k] > 0.0)) break;
    // The mean of the exponential over the step, from its higher end.
    const double mean = rise == 0.0 ? 1.0 : -std::expm1(-std::abs(rise)) / std::abs(rise);
    (k < steps_inside ? sums.inside : sums.outside) +=
        step * mean *
        std::exp(height + std::max(rise, 0.0) -
                 noise_power * (std::log(noise[k]) - std::log(noise[0])));
    height += rise;
  }
  return sums;
}

}  // namespace

double mass_outside(const Model& model, const Axis& axis, int side, int node) {
  if (axis.end(side) != End::far) return 0.0;
  return integrate_ray(model, axis, side, axis.node(node)[0], 1.0, 1.0).outside;
}

bool has_endless_tail(const Model& model, const Axis& axis, int side) {
  if (std::isfinite(side_of(model.domain[0], side).at)) return false;
  const Expr x = Expr::variable(0);
  const Expr& noise = model.diffusion[0][0];
  const double size = std::abs(axis.node(0)[0]) + std::abs(axis.node(axis.size() - 1)[0]);
  std::vector<double> places;
  for (int octave = octaves / 2; octave < octaves; ++octave)
    places.push_back(std::ldexp(side == 0 ? -size : size, octave));
  const Program power({x * (2.0 * model.drift[0] - derivative(noise, x)) / noise});
  return std::ranges::all_of(values_along(power, {{0.0}, 0, model.start}, places),
                             [](double value) { return value >= -1.0; });
}

double return_probability(const Model& model, const Axis& axis, int side) {
  if (std::isfinite(Coordinate(model.domain[0]).end(side))) return 1.0;
  const auto [inside, outside] =
      integrate_ray(model, axis, side, model.initial.moments.mean[0], -1.0, 0.0);
  const double probability = outside / (inside + outside);
  return std::isfinite(probability) ? probability : 1.0;
}

}  // namespace fisherflow
