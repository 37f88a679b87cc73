#include "fisherflow/numerics/newton.hpp"

#include <Eigen/Cholesky>
#include <cmath>

namespace fisherflow {
namespace {

constexpr int max_steps = 200;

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

}  // namespace

std::optional<std::vector<double>> newton_minimum(
    const std::function<Expansion(std::span<const double>)>& function, std::vector<double> start) {
  Expansion here = function(start);
  std::vector<double> trial(start.size());
  double last_gain = INFINITY;
  for (int count = 0; count < max_steps && std::isfinite(here.value); ++count) {
    const Eigen::VectorXd step = descent(here);
    const double gain = -step.dot(Eigen::Map<Eigen::VectorXd>(here.gradient.data(), step.size()));
    // Near a minimum the gain squares at each step, until rounding stops it. On the way to an
    // infimum that is never attained, it falls only by a constant factor.
    const bool is_quadratic = gain < 1e-20 && gain <= 1e-4 * last_gain;
    const bool is_rounding = gain < 1e-14 && gain > 0.7 * last_gain;
    if (!(gain >= 0.0)) break;
    if (is_quadratic || is_rounding) {
      for (std::size_t i = 0; i < start.size(); ++i) start[i] += step[static_cast<long>(i)];
      return start;
    }
    last_gain = gain;
    const double noise = 1e-11 * (1.0 + std::abs(here.value));
    for (double length = 1.0;; length /= 2.0) {
      if (length < 1e-30) return {};
      for (std::size_t i = 0; i < start.size(); ++i) {
        trial[i] = start[i] + length * step[static_cast<long>(i)];
      }
      Expansion there = function(trial);
      if (std::isfinite(there.value) && there.value <= here.value - 1e-4 * length * gain + noise) {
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
