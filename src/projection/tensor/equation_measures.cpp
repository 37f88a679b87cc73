// What a TensorEquation can tell of the state at which its rate was last taken.
#include <algorithm>
#include <cmath>

#include "projection/tensor/equation.hpp"

namespace fisherflow {
namespace {

/// Near a singular end the true score is a difference of poles, and needs the distance from that
/// end to more digits than z has.
bool is_lost_to_rounding(const Basis& basis, const Matrix& z, std::size_t point) {
  constexpr double least_distance = 1e-5;
  for (std::size_t i = 0; i < basis.dimension(); ++i) {
    for (const BasisEnd& end : {basis.axes[i].lower, basis.axes[i].upper}) {
      if (end.is_singular && std::abs(z(i, point) - end.at) < least_distance) return true;
    }
  }
  return false;
}

}  // namespace

MemberRates TensorEquation::member_rates() const {
  const VectorXd theta = family_.to_basis(theta_rate_);
  MemberRates rates{{theta.begin(), theta.end()}, -eta_.dot(theta_rate_) - loss_};
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    const Motion& motion = motions_[k];
    (motion.with ? rates.stretch[motion.axis][*motion.with] : rates.shift[motion.axis]) =
        speeds_[k];
  }
  return rates;
}

// A tail in balance falls as |z|^-power, with power = -z . push / spread along z.
TensorEquation::Rim TensorEquation::rim() const {
  constexpr double least_power = 12.0;
  Rim rim;
  for (std::size_t n = 0; n < counted_.size(); ++n) {
    if (!family_.basis().on_rim(rule_.nodes, n)) continue;
    Pair z{};
    for (std::size_t i = 0; i < dimension_; ++i) z[i] = levers_(n, i);
    double pull = -dot(z, locals_[n].push);
    double growth = 0.0;
    for (std::size_t k = 0; k < motions_.size(); ++k) {
      growth += z[motions_[k].axis] * speeds_[k] * lever(motions_[k].with)[n];
    }
    // A shrinking frame can overtake a falling tail. One that rises is none of the frame's doing.
    const bool rises = dot(z, {log_slopes_(n, 0), log_slopes_(n, 1)}) > 0.0;
    pull += rises ? std::max(growth, 0.0) : growth;
    const Square& spread = locals_[n].spread;
    const double outward_spread = dot(z, {dot(spread[0], z), dot(spread[1], z)}) / dot(z, z);
    (pull > least_power * outward_spread ? rim.confined : rim.loose) += rule_.weights[n];
  }
  return rim;
}

// In the frame the true score is -div(velocity) - velocity . grad log p - killing.
double TensorEquation::residual() const {
  const Basis& basis = family_.basis();
  const VectorXd coefficients = family_.to_basis(theta_);
  const Matrix bends = basis.exponent_bends({coefficients.data(), basis.size()}, rule_.nodes);
  const std::vector<Divergences> divergences =
      coefficients_.divergences(time_, frame_, rule_.nodes);
  double expansion = 0.0;
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    if (motions_[k].with == motions_[k].axis) expansion += speeds_[k];
  }
  const VectorXd followed =
      apply(nodes().values, theta_rate_).array() - eta_.dot(theta_rate_) - loss_;
  double sum = 0.0;
  double skipped = 0.0;
  for (std::size_t n = 0; n + nodes().exits.size() < counted_.size(); ++n) {
    if (is_lost_to_rounding(basis, rule_.nodes, n)) {
      skipped += rule_.weights[n];
      continue;
    }
    const Local& local = locals_[n];
    double score = expansion - divergences[n].push - local.killing;
    for (std::size_t i = 0; i < dimension_; ++i) {
      score += (divergences[n].spread[i] - velocities_(n, i)) * log_slopes_(n, i);
      score += local.spread[i][i] * basis.axes[i].log_background_bend(rule_.nodes(i, n));
      for (std::size_t j = 0; j < dimension_; ++j) score += local.spread[i][j] * bends(i + j, n);
    }

    sum += rule_.weights[n] * std::pow(score - followed[n], 2);
  }
  return std::sqrt(sum / (1.0 - skipped));
}

}  // namespace fisherflow
