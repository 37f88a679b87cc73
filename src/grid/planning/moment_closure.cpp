#include "grid/planning/moment_closure.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

/// The lower factor of a covariance that may be singular, or slightly indefinite.
std::array<double, 9> factor_of(std::span<const double> covariance, std::size_t d) {
  std::array<double, 9> factor{};
  // A state without noise of its own has a covariance before it has a variance.
  std::array<double, 3> variance{};
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      const double mixed = covariance[i * d + j];
      if (covariance[j * d + j] > 0.0)
        variance[i] = std::max(variance[i], mixed * mixed / covariance[j * d + j]);
    }
  }
  for (std::size_t j = 0; j < d; ++j) {
    for (std::size_t i = j; i < d; ++i) {
      double rest = i == j ? variance[i] : covariance[i * d + j];
      for (std::size_t k = 0; k < j; ++k) rest -= factor[3 * i + k] * factor[3 * j + k];
      if (i == j && !(rest > 0.0)) break;
      const double most = std::sqrt(variance[i]);
      factor[3 * i + j] = i == j ? std::sqrt(rest) : std::clamp(rest / factor[4 * j], -most, most);
    }
  }
  return factor;
}

}  // namespace

MomentClosure::MomentClosure(const Model& model)
    : model_(model),
      d_(model.dimension()),
      rule_(tensor_product(std::vector(d_, gauss_hermite(3)))) {
  std::vector<Expr> formulas = model.drift;
  for (std::size_t i = 0; i < d_; ++i) {
    coordinates_.emplace_back(model.domain[i]);
    formulas.insert(formulas.end(), model.diffusion[i].begin(), model.diffusion[i].end());
  }
  program_ = Program(formulas);
  offsets_ = points_ = slopes_ = bends_ = Matrix(d_, rule_.weights.size());
}

MomentClosure::State MomentClosure::state_of(const Moments& moments) const {
  State state = moments.mean;
  std::vector<double> slopes(d_, 1.0);
  for (std::size_t i = 0; i < d_; ++i) {
    if (!coordinates_[i].is_logarithmic()) continue;
    const double spread = std::sqrt(moments.covariance(i, i));
    const Range& range = model_.domain[i];
    const double x =
        std::clamp(state[i], range.lower.at + 0.3 * spread, range.upper.at - 0.3 * spread);
    state[i] = std::clamp(coordinates_[i].of_state(x), -300.0, 300.0);
    slopes[i] = std::max(coordinates_[i].state(state[i])[1], 0.5 * spread);
  }
  for (std::size_t i = 0; i < d_; ++i) {
    for (std::size_t j = 0; j < d_; ++j)
      state.push_back(moments.covariance(i, j) / (slopes[i] * slopes[j]));
  }
  return state;
}

void MomentClosure::rate(double t, std::span<const double> state, std::span<double> result) {
  evaluate(t, state);
  std::ranges::fill(result, 0.0);
  for (std::size_t i = 0; i < d_; ++i) {
    for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
      const double weight = rule_.weights[k];
      result[i] += weight * values_(i, k);
      for (std::size_t j = 0; j < d_; ++j) {
        const double half = weight * ((values_(i, k) - values_(i, 0)) * offsets_(j, k) +
                                      0.5 * values_(d_ + i * d_ + j, k));
        result[d_ + i * d_ + j] += half;
        result[d_ + j * d_ + i] += half;
      }
    }
  }
  // A law that has spread all around a circle comes to rest.
  for (std::size_t i = 0; i < d_; ++i) {
    const Range& range = model_.domain[i];
    if (!range.is_periodic()) continue;
    const double turns = state[d_ + i * d_ + i] / std::pow(range.upper.at - range.lower.at, 2);
    result[i] *= std::max(0.0, 1.0 - turns * turns);
    result[d_ + i * d_ + i] *= std::max(0.0, 1.0 - turns * turns);
  }
}

/// Differences on the scale of the spread. CVODE's own would be lost to rounding from a point.
void MomentClosure::jacobian(double t, const State& state, std::span<const double> rate_there,
                             std::span<double> result) {
  const auto spread = [&](std::size_t i) { return std::sqrt(std::abs(state[d_ + i * d_ + i])); };
  for (std::size_t k = 0; k < state.size(); ++k) {
    const double step = 1e-3 * (k < d_ ? spread(k) : spread(k / d_ - 1) * spread(k % d_)) + 1e-300;
    State moved = state;
    moved[k] += step;
    const std::span<double> column = result.subspan(k * state.size(), state.size());
    rate(t, moved, column);
    for (std::size_t i = 0; i < column.size(); ++i) column[i] = (column[i] - rate_there[i]) / step;
  }
}

Sighting MomentClosure::sighting(double t, const State& state, std::size_t i) {
  const Coordinate& coordinate = coordinates_[i];
  const double spread = std::sqrt(std::max(state[d_ + i * d_ + i], 0.0));
  Sighting seen{.centre = state[i], .spread = spread};
  if (!coordinate.is_logarithmic() && !model_.domain[i].is_periodic()) {
    const double x = std::clamp(state[i], model_.domain[i].lower.at, model_.domain[i].upper.at);
    const double below = coordinate.of_state(x - spread);
    const double above = coordinate.of_state(x + spread);
    seen = {.centre = (below + above) / 2.0, .spread = (above - below) / 2.0};
    if (coordinate.mirror_power(0) + coordinate.mirror_power(1) == 0.0) seen = {x, x, spread};
  }
  // The spread given the other states is the last pivot when this one comes last.
  std::array<double, 9> reordered{};
  for (std::size_t a = 0; a < d_; ++a) {
    for (std::size_t b = 0; b < d_; ++b) {
      reordered[a * d_ + b] = state[d_ + (a + i + 1) % d_ * d_ + (b + i + 1) % d_];
    }
  }
  const double conditional = factor_of(reordered, d_)[4 * (d_ - 1)];
  seen.detail = spread > 0.0 ? seen.spread * std::max(conditional / spread, 0.02) : 0.0;

  evaluate(t, state);
  double drift = 0.0;
  double net_drift = 0.0;  // Against the mean's own.
  double noise = 1e-300;
  for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
    drift += rule_.weights[k] * std::abs(values_(i, k));
    net_drift += rule_.weights[k] * std::abs(values_(i, k) - values_(i, rule_.weights.size() / 2));
    noise += rule_.weights[k] * values_(d_ + i * d_ + i, k);
  }
  seen.steepness = seen.spread > 0.0 ? 2.0 * drift / noise * spread / seen.spread : 0.0;
  if (spread > 0.0 && std::isfinite(t))
    seen.turnover = (t - model_.start) * (noise / spread + 3.0 * net_drift) / spread;
  // A stationary density feels an end of the box as a long run does.
  if (std::isinf(t)) seen.turnover = 30.0;
  seen.time = t;
  return seen;
}

/// Drift and diffusion at the points. Where they are not finite they count as zero.
void MomentClosure::evaluate(double t, std::span<const double> state) {
  const std::array<double, 9> factor = factor_of(state.subspan(d_), d_);
  for (std::size_t i = 0; i < d_; ++i) {
    const Range& range = model_.domain[i];
    for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
      double offset = 0.0;
      for (std::size_t j = 0; j <= i; ++j) offset += factor[3 * i + j] * rule_.nodes(j, k);
      offsets_(i, k) = offset;
      Jet x{state[i] + offset, 1.0, 0.0};
      if (coordinates_[i].is_logarithmic()) x = coordinates_[i].state(x[0]);
      points_(i, k) = range.is_periodic() ? x[0] : std::clamp(x[0], range.lower.at, range.upper.at);
      slopes_(i, k) = x[1];
      bends_(i, k) = x[2];
    }
  }
  program_.evaluate(t, points_, values_);
  for (std::size_t i = 0; i < d_; ++i) {
    for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
      for (std::size_t j = 0; j < d_; ++j)
        values_(d_ + i * d_ + j, k) /= slopes_(i, k) * slopes_(j, k);
      values_(i, k) =
          (values_(i, k) - 0.5 * values_(d_ + i * d_ + i, k) * bends_(i, k)) / slopes_(i, k);
    }
  }
  for (double& value : values_.values()) value = std::isfinite(value) ? value : 0.0;
}

}  // namespace fisherflow
