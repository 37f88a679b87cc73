#include "fisherflow/model/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/line_search.hpp"

namespace fisherflow {
namespace {

using Kind = AxisMap::Kind;

bool noise_vanishes(const Side& side) { return side.noise_power > 0.0; }

bool is_touched(const Model& model, std::size_t axis, const Side& side) {
  return is_reached(side) || (noise_vanishes(side) && model.initial.moments.mean[axis] == side.at);
}

void refuse_if_touched(const Model& model, std::size_t axis, const Side& side) {
  if (!is_touched(model, axis, side)) return;
  throw InputError(fmt::format(
      "this projection cannot treat the singular edge {} = {}: the noise vanishes there, and {}; "
      "use solve or sample",
      model.state[axis], side.at,
      is_reached(side) ? "paths reach it (Feller's condition fails)" : "paths start on it"));
}

/// Sent to infinity, such an edge leaves a long tail. Keeping it is better if the density has one
/// known power there: whatever the other states, and at the start.
bool is_crowded(const Model& model, std::size_t axis, const Side& side) {
  constexpr double roomy_ratio = 3.0;  // Of Feller's; the two ways are about as good here.
  const Expr coefficients = model.drift[axis] + model.diffusion[axis][axis];
  for (std::size_t j = 0; j < model.dimension(); ++j) {
    if (j != axis && coefficients.depends_on(j)) return false;
  }
  return side.noise_power == 1.0 && side.shape < roomy_ratio &&
         model.initial.kind != InitialLaw::Kind::density;
}

/// If the squared noise goes as s^p, that of y = s^(2 - p) goes as y.
std::optional<AxisMap> keeping_map(const Model& model, std::size_t axis, ReachedEdges edges) {
  const auto& [lower, upper] = model.domain[axis];
  const auto is_kept = [&](const Side& side) {
    return is_touched(model, axis, side) ||
           (edges == ReachedEdges::keep_crowded && is_crowded(model, axis, side));
  };
  if (edges == ReachedEdges::refuse || (!is_kept(lower) && !is_kept(upper))) return std::nullopt;
  const auto needs_no_map = [](const Side& side) {
    return side.noise_power == 0.0 || side.noise_power == 1.0;
  };
  if (needs_no_map(lower) && needs_no_map(upper)) return AxisMap{};
  const Side& edge = noise_vanishes(lower) ? lower : upper;
  if ((noise_vanishes(lower) && noise_vanishes(upper)) || edge.noise_power >= 2.0) {
    return std::nullopt;
  }
  return AxisMap{Kind::power, edge.at, noise_vanishes(lower) ? 1.0 : -1.0,
                 1.0 / (2.0 - edge.noise_power)};
}

/// The distance from the edge at the start, or that to which the drift carries paths if larger.
double typical_distance(const Model& model, std::size_t axis, double edge, double horizon) {
  const std::vector<double>& mean = model.initial.moments.mean;
  const double distance = std::abs(mean[axis] - edge);
  const std::vector<double> push =
      values_along(Program({std::copysign(1.0, mean[axis] - edge) * model.drift[axis]}),
                   {mean, axis, model.start}, std::vector{edge, mean[axis]});
  const double carried = push[0] * std::min(horizon, distance / std::abs(push[0] - push[1]));
  return std::isfinite(carried) ? std::max(distance, carried) : distance;
}

AxisMap choose_map(const Model& model, std::size_t axis, double horizon) {
  const auto& [lower, upper] = model.domain[axis];
  if (model.domain[axis].is_periodic()) return {Kind::periodic, lower.at, upper.at - lower.at};
  refuse_if_touched(model, axis, lower);
  refuse_if_touched(model, axis, upper);
  if (noise_vanishes(lower) && noise_vanishes(upper)) {
    return {Kind::logistic, lower.at, upper.at - lower.at};
  }
  if (!noise_vanishes(lower) && !noise_vanishes(upper)) return {};
  const Side& edge = noise_vanishes(lower) ? lower : upper;
  const double inward = noise_vanishes(lower) ? 1.0 : -1.0;
  if (edge.noise_power > 1.5) return {Kind::exponential, edge.at, inward};
  // This power makes the noise constant far from the edge. The bulk lies near softplus = 2.
  const double power = 2.0 / (2.0 - edge.noise_power);
  return {Kind::softplus, edge.at,
          inward * typical_distance(model, axis, edge.at, horizon) / std::exp2(power), power};
}

}  // namespace

// Feller's test: the edge is out of reach if 2 f s / a tends to 1 or more.
bool is_reached(const Side& side) {
  return noise_vanishes(side) &&
         (side.boundary == Boundary::absorbing || side.shape + side.noise_power < 2.0 - 1e-9);
}

Expr AxisMap::state(const Expr& y) const {
  const Expr growth = call(Function::exp, {std::copysign(1.0, scale) * y});
  switch (kind) {
    case Kind::exponential:
      return origin + scale * growth;
    case Kind::softplus:
      return origin + scale * fisherflow::power(call(Function::log1p, {growth}), power);
    case Kind::logistic:
      return origin + scale / (1.0 + call(Function::exp, {-y}));
    case Kind::periodic:
      return y - scale * call(Function::floor, {(y - origin) / scale});
    case Kind::power:  // A box may reach past the edge while no mass is there.
      return origin + scale * fisherflow::power(call(Function::abs, {y}), power);
    default:
      return y;
  }
}

double AxisMap::coordinate(double x) const {
  const double sign = std::copysign(1.0, scale);
  const double distance = (x - origin) / scale;
  switch (kind) {
    case Kind::exponential:
      return sign * std::log(distance);
    case Kind::softplus: {
      const double soft = distance < 0.0 ? 0.0 : std::pow(distance, 1.0 / power);
      return sign * (soft + std::log(-std::expm1(-soft)));
    }
    case Kind::logistic:
      return std::log(distance) - std::log1p(-distance);
    case Kind::power:
      return sign * std::pow(distance, 1.0 / power);
    default:
      return x;
  }
}

double AxisMap::slope(double y) const {
  const double inward = std::copysign(1.0, scale) * y;
  switch (kind) {
    case Kind::exponential:
      return std::abs(scale) * std::exp(inward);
    case Kind::softplus:
      return std::abs(scale) * power * std::pow(std::log1p(std::exp(inward)), power - 1.0) /
             (1.0 + std::exp(-inward));
    case Kind::logistic:
      return scale / (2.0 + 2.0 * std::cosh(y));
    case Kind::power:
      return std::abs(scale) * power * std::pow(inward, power - 1.0);
    default:
      return 1.0;
  }
}

double AxisMap::log_slope_rate(double y) const {
  const double sign = std::copysign(1.0, scale);
  switch (kind) {
    case Kind::exponential:
      return sign;
    case Kind::softplus: {
      const double rise = 1.0 / (1.0 + std::exp(-sign * y));
      return sign * ((power - 1.0) * rise / std::log1p(std::exp(sign * y)) + 1.0 - rise);
    }
    case Kind::logistic:
      return -std::tanh(y / 2.0);
    case Kind::power:
      return (power - 1.0) / y;
    default:
      return 0.0;
  }
}

Chart make_chart(const Model& model, double horizon, ReachedEdges edges) {
  const std::size_t d = model.dimension();
  Chart chart;
  std::vector<Expr> slopes;
  for (std::size_t i = 0; i < d; ++i) {
    const std::optional<AxisMap> kept = keeping_map(model, i, edges);
    const AxisMap& map = chart.maps.emplace_back(kept ? *kept : choose_map(model, i, horizon));
    chart.state.push_back(map.state(Expr::variable(i)));
    slopes.push_back(derivative(chart.state[i], Expr::variable(i)));
    const auto mapped = [&](const Side& side, const Side& open) {
      if (kept && noise_vanishes(side)) {
        return Side{map.coordinate(side.at), side.boundary, 1.0, side.shape * map.power};
      }
      if (noise_vanishes(side) || side.boundary == Boundary::open) return open;
      return Side{map.coordinate(side.at), side.boundary};
    };
    chart.domain.push_back({mapped(model.domain[i].lower, Range{}.lower),
                            mapped(model.domain[i].upper, Range{}.upper)});
  }
  // With x = x(y): a_y = a / (x' x'), and f_y = (f - a_y x'' / 2) / x'.
  chart.diffusion = model.diffusion;
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      chart.diffusion[i][j] =
          substitute(model.diffusion[i][j], chart.state) / slopes[i] / slopes[j];
    }
    const Expr bend = derivative(slopes[i], Expr::variable(i));
    chart.drift.push_back(substitute(model.drift[i], chart.state) / slopes[i] -
                          0.5 * chart.diffusion[i][i] * (bend / slopes[i]));
  }
  chart.killing = substitute(model.killing, chart.state);
  return chart;
}

}  // namespace fisherflow
