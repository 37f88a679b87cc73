#include "fisherflow/numerics/newton.hpp"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>

namespace fisherflow {
namespace {

constexpr int max_evaluations = 600;

/// Below this gain a full step is safe, and the value's rounding may hide that it has fallen.
constexpr double small_gain = 1e-7;

/// Newton's step, with the Hessian's diagonal raised until it is positive definite.
Eigen::VectorXd descent(const Expansion& at) {
  const auto size = std::ssize(at.gradient);
  const Eigen::Map<const Eigen::MatrixXd> hessian(at.hessian.values().data(), size, size);
  const Eigen::VectorXd diagonal = hessian.diagonal().cwiseAbs().cwiseMax(1e-300);
  Eigen::LLT<Eigen::MatrixXd> factors(hessian);
  for (double shift = 1e-14; factors.info() != Eigen::Success && shift < 1e300; shift *= 10.0) {
    factors.compute(hessian + Eigen::MatrixXd((shift * diagonal).asDiagonal()));
  }
  return -factors.solve(Eigen::Map<const Eigen::VectorXd>(at.gradient.data(), size));
}

/// The gain that remains when each unknown is right to its last digits.
double gain_of_rounding(const Expansion& at, std::span<const double> point) {
  double sum = 0.0;
  for (std::size_t i = 0; i < point.size(); ++i)
    sum +=
        std::abs(at.hessian(i, i)) * std::pow(std::numeric_limits<double>::epsilon() * point[i], 2);
  return sum;
}

}  // namespace

Expansion Expansion::divided_by(double unit) && {
  value /= unit;
  for (double& entry : gradient) entry /= unit;
  for (double& entry : hessian.values()) entry /= unit;
  return std::move(*this);
}

std::optional<std::vector<double>> newton_minimum(
    const std::function<Expansion(std::span<const double>)>& function, std::vector<double> start) {
  Expansion here = function(start);
  std::vector<double> trial(start.size());
  double last_gain = INFINITY;
  double length = 1.0;
  for (int evaluations = 1; std::isfinite(here.value);) {
    const Eigen::VectorXd step = descent(here);
    const auto slope_of = [&](const Expansion& at) {
      return step.dot(Eigen::Map<const Eigen::VectorXd>(at.gradient.data(), step.size()));
    };
    const auto move = [&](double share) {
      for (std::size_t i = 0; i < start.size(); ++i)
        trial[i] = start[i] + share * step[static_cast<long>(i)];
    };
    const double gain = -slope_of(here);
    if (!(gain >= 0.0)) break;
    // Near a minimum the gain squares at each step, until rounding stops it. On the way to an
    // infimum that is never attained, it falls only by a constant factor.
    const bool is_quadratic = gain < 1e-20 && gain <= 1e-4 * last_gain;
    const bool is_rounding = gain > 0.7 * last_gain &&
                             gain < 1e-12 + std::min(gain_of_rounding(here, start), small_gain);
    if (is_quadratic || is_rounding) {
      move(1.0);
      return trial;
    }
    last_gain = gain;
    const double noise = 1e-11 * (1.0 + std::abs(here.value));
    // Along an edge of the domain, one short step is followed by another.
    for (length = gain < small_gain ? 1.0 : std::min(1.0, 16.0 * length);; length /= 2.0) {
      if (length < 1e-30 || ++evaluations > max_evaluations) return {};
      move(length);
      Expansion there = function(trial);
      if (!std::isfinite(there.value)) continue;
      if (there.value <= here.value - 1e-4 * length * gain + noise ||
          (gain < small_gain && std::abs(slope_of(there)) <= 1.5 * gain &&
           there.value < here.value + 10.0 * small_gain)) {
        if (length < 1.0) last_gain = INFINITY;
        here = std::move(there);
        break;
      }
    }
    start = trial;
  }
  return {};
}

}  // namespace fisherflow
