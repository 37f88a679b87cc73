#include "filter/grid/start.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "filter/cloud.hpp"
#include "filter/kalman/gaussian_flow.hpp"
#include "filter/traits.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

/// A Gaussian has a roughness near 1e-6 with this many cells in a standard deviation.
constexpr double cells_in_deviation = 5.0;

double first_cell(double deviation, const MeshTargets& targets) {
  return deviation / cells_in_deviation * std::pow(targets.roughness / 1e-6, 0.125);
}

/// Extents for intervals whose cells are known, and not yet their roughness.
Extents first_extents(const Model& model, MeshSurvey found, std::span<const double> cells,
                      const MeshTargets& targets) {
  Extents unit;
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!(cells[i] > 1e-14 * std::abs(found[i].upper) &&
          std::isfinite(found[i].upper - found[i].lower))) {
      throw NumericalError(
          fmt::format("a grid cannot hold {}: it needs some noise or some initial "
                      "spread, and a finite variance",
                      model.state[i]));
    }
    unit.push_back({0.0, cells[i], 1});
    found[i].roughness = 0.2 * targets.roughness;
  }
  return lay_extents(model, unit, found, targets);
}

Moments gaussian_at(const Model& model, double t) {
  Moments gaussian = model.initial.moments;
  GaussianFlow({model, {model.start, t}}, true).advance(gaussian, model.start, t);
  return gaussian;
}

bool is_clear_of_bounds(const Model& model, const Moments& gaussian, double deviations) {
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const double reach = deviations * std::sqrt(gaussian.covariance(i, i));
    const auto& [lower, upper] = model.domain[i];
    if (!(gaussian.mean[i] - reach > lower.at && gaussian.mean[i] + reach < upper.at)) return false;
  }
  return true;
}

/// About the L1 distance of the law at time `t` from that Gaussian: what the bend of the drift and
/// the change of the noise have done, one standard deviation from its mean.
double skew(const Model& model, const Moments& gaussian, double t) {
  const std::size_t d = model.dimension();
  const Program program(entries_of({{model.drift}, jacobian_of(model.drift, d), model.diffusion}));
  const std::vector<double> centre = program.at(t, gaussian.mean);
  const Matrix root = covariance_root(gaussian.covariance);
  const double length = t - model.start;
  double sum = 0.0;
  for (std::size_t probe = 0; probe < 2 * d; ++probe) {
    std::vector<double> x = gaussian.mean;
    for (std::size_t j = 0; j < d; ++j) x[j] += (probe < d ? 1.0 : -1.0) * root(j, probe % d);
    const std::vector<double> there = program.at(t, x);
    for (std::size_t i = 0; i < d; ++i) {
      double bend = there[i] - centre[i];
      for (std::size_t j = 0; j < d; ++j) bend -= centre[d + i * d + j] * (x[j] - gaussian.mean[j]);
      const std::size_t noise = d + d * d + i * d + i;
      const double variance = gaussian.covariance(i, i);
      sum +=
          std::abs(bend) / std::sqrt(variance) + std::abs(there[noise] - centre[noise]) / variance;
    }
  }
  return 0.1 * length * sum;
}

}  // namespace

Extents extents_for(const Model& model, const InitialLaw& law, const MeshTargets& targets) {
  constexpr double measured_depth = 25.0;  // The law's panels end not far beyond.
  MeshSurvey found(model.dimension());
  std::vector<double> cells;
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Coordinate coordinate(model.domain[i]);
    const double mean = law.moments.mean[i];
    const double centre = coordinate.of_state(mean);
    double deviation = std::sqrt(law.moments.covariance(i, i));
    for (const Moments& bump : law.bumps) {
      deviation = std::min(deviation, std::sqrt(bump.covariance(i, i)));
    }
    deviation /= coordinate.state(centre)[1];
    const double half = std::sqrt(2.0 * measured_depth * law.moments.covariance(i, i));
    const auto [lower, upper] = law.kind == InitialLaw::Kind::gaussian
                                    ? std::pair{mean - half, mean + half}
                                    : initial_extent(law, i, std::exp(-measured_depth));
    const double stretch = std::sqrt(std::max(targets.depth / measured_depth, 1.0));
    const auto reach = [&](double x, double side) {
      const double y = coordinate.of_state(x);
      return centre + stretch * (std::isfinite(y) ? y - centre : side * measured_depth);
    };
    found[i] = {reach(lower, -1.0), reach(upper, 1.0)};
    cells.push_back(first_cell(deviation, targets));
  }
  return first_extents(model, found, cells, targets);
}

GridStage first_stage_from_point(const Model& model, double most, const MeshTargets& targets) {
  const std::vector<double>& point = model.initial.moments.mean;
  Matrix place(point.size(), 1);
  std::ranges::copy(point, place.values().begin());
  const double length = std::min(most, 0.5 / Pace(model).rate(model.start, most, place));
  const Moments forecast = gaussian_at(model, model.start + length);
  MeshSurvey found;
  std::vector<double> cells;
  for (std::size_t i = 0; i < point.size(); ++i) {
    const Coordinate coordinate(model.domain[i]);
    const double from = coordinate.of_state(point[i]);
    const double to = coordinate.of_state(forecast.mean[i]);
    const double deviation = std::sqrt(forecast.covariance(i, i)) / coordinate.state(to)[1];
    const double reach = std::sqrt(2.0 * targets.depth) * deviation;
    found.push_back({std::min(from, to) - reach, std::max(from, to) + reach});
    cells.push_back(first_cell(deviation, targets));
  }
  return {length, first_extents(model, found, cells, targets)};
}

std::optional<Leap> leap_from_point(const Model& model, double end, const MeshTargets& targets) {
  constexpr int most_halvings = 14;
  if (!has_noiseless_state(model) || !model.killing.is_zero()) return std::nullopt;
  for (int halvings = 0; halvings <= most_halvings; ++halvings) {
    const double share = std::ldexp(1.0, -halvings);
    const double t = std::lerp(model.start, end, share);
    Moments gaussian;
    try {
      gaussian = gaussian_at(model, t);
    } catch (const NumericalError&) {
      continue;
    }
    if (!is_clear_of_bounds(model, gaussian, std::sqrt(2.0 * targets.depth))) continue;
    // A third cumulant fades as the cube of the width, which grows at least as the root of time.
    const double error =
        keeps_gaussians(model) ? 0.0 : skew(model, gaussian, t) * std::pow(share, 1.5);
    if (error > targets.roughness && halvings < most_halvings) continue;
    try {
      return Leap{t, gaussian_law({}, gaussian, model.domain), error};
    } catch (const InputError&) {
      throw NumericalError("from a point, the grid needs noise that reaches every state");
    }
  }
  return std::nullopt;
}

}  // namespace fisherflow
