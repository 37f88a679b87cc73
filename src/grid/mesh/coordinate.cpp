#include "fisherflow/grid/coordinate.hpp"

#include <algorithm>
#include <boost/math/tools/roots.hpp>
#include <cmath>
#include <limits>
#include <numbers>

namespace fisherflow {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Closer to 2 than this, the power of y would overflow, and the logarithm serves as well.
constexpr double least_logarithmic_power = 1.9;

}  // namespace

Coordinate::Coordinate(const Range& range)
    : bounds_{range.lower.at, range.upper.at}, ends_(bounds_) {
  for (const int side : {0, 1}) {
    const Side& bound = side_of(range, side);
    if (bound.boundary == Boundary::open || bound.boundary == Boundary::periodic) continue;
    logarithmic_.at(side) = bound.noise_power >= least_logarithmic_power;
    // A drift that is singular at a wall, as Bessel's is, also makes the equation even.
    if (!logarithmic_.at(side) && (bound.noise_power > 0.0 || bound.shape != 1.0)) {
      power_.at(side) = 2.0 / (2.0 - bound.noise_power);
    }
  }
  if (is_mapped(0) && is_mapped(1)) {
    ends_ = {logarithmic_[0] ? -infinity : 0.0, logarithmic_[1] ? infinity : 0.0};
    if (!is_logarithmic()) ends_[1] = std::numbers::pi / 2.0;
  } else if (is_mapped(0) || is_mapped(1)) {
    const double length = bounds_[1] - bounds_[0];
    const double exponent = power_[0] + power_[1];
    ends_ = is_logarithmic() ? std::array{-infinity, std::log(length)}
                             : std::array{0.0, std::pow(length, 1.0 / exponent)};
    if (is_mapped(1)) ends_ = {-ends_[1], -ends_[0]};
  }
}

bool Coordinate::is_mapped(int side) const {
  return logarithmic_.at(side) || power_.at(side) > 0.0;
}

Jet Coordinate::log_distance(double y) const {
  if (logarithmic_[0] && logarithmic_[1]) return {y, 1.0, 0.0};
  if (!is_logarithmic()) {
    const double s = std::sin(y);
    const double c = std::cos(y);
    return {power_[0] * std::log(s) - power_[1] * std::log(c),
            power_[0] * c / s + power_[1] * s / c, power_[1] / (c * c) - power_[0] / (s * s)};
  }
  const double q = power_[0] - power_[1];
  const double s = std::sinh(y);
  return {q * std::log(std::abs(s)), q / std::tanh(y), -q / (s * s)};
}

Jet Coordinate::state(double y) const {
  if (!is_mapped(0) && !is_mapped(1)) return {y, 1.0, 0.0};
  if (is_mapped(0) && is_mapped(1)) {
    const auto [r, slope, bend] = log_distance(std::clamp(y, ends_[0], ends_[1]));
    const double below = 1.0 / (1.0 + std::exp(-r));
    const double above = 1.0 / (1.0 + std::exp(r));
    const double length = bounds_[1] - bounds_[0];
    const double rate = length * below * above;
    return {r < 0.0 ? bounds_[0] + length * below : bounds_[1] - length * above, rate * slope,
            rate * (bend + (above - below) * slope * slope)};
  }
  const double sign = is_mapped(0) ? 1.0 : -1.0;
  const double edge = is_mapped(0) ? bounds_[0] : bounds_[1];
  if (is_logarithmic()) {
    const double s = std::exp(sign * y);
    return {edge + sign * s, s, sign * s};
  }
  const double q = power_[0] + power_[1];
  const double u = std::abs(y);
  const double s = q == 2.0 ? u * u : std::pow(u, q);
  return {edge + sign * s, q * s / u, sign * q * (q - 1.0) * s / (u * u)};
}

double Coordinate::of_state(double x) const {
  if (x <= bounds_[0]) return ends_[0];
  if (x >= bounds_[1]) return ends_[1];
  if (!is_mapped(0) && !is_mapped(1)) return x;
  if (!is_mapped(0) || !is_mapped(1)) {
    const double sign = is_mapped(0) ? 1.0 : -1.0;
    const double s = is_mapped(0) ? x - bounds_[0] : bounds_[1] - x;
    const double q = power_[0] + power_[1];
    return sign * (is_logarithmic() ? std::log(s) : q == 2.0 ? std::sqrt(s) : std::pow(s, 1.0 / q));
  }
  const double r = std::log((x - bounds_[0]) / (bounds_[1] - x));
  if (logarithmic_[0] && logarithmic_[1]) return r;
  const double q = power_[0] - power_[1];
  if (is_logarithmic()) return std::copysign(std::asinh(std::exp(r / q)), q);
  if (q == 0.0) return std::atan(std::exp(r / power_[0]));
  const auto miss = [&](double y) {
    const Jet jet = log_distance(y);
    return std::pair{jet[0] - r, jet[1]};
  };
  return boost::math::tools::newton_raphson_iterate(miss, ends_[1] / 2.0, 1e-100, ends_[1], 50);
}

}  // namespace fisherflow
