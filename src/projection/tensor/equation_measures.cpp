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
  for (Eigen::Index n = 0; n < masses().size(); ++n) {
    if (masses()[n] == 0.0 || !family_.basis().on_rim(nodes().z, n)) continue;
    Eigen::Array2d z = Eigen::Array2d::Zero();
    for (std::size_t i = 0; i < dimension_; ++i) z[i] = levers_(n, i);
    double pull = -(z * locals_.push.row(n).transpose()).sum();
    double growth = 0.0;
    for (std::size_t k = 0; k < motions_.size(); ++k) {
      growth += z[motions_[k].axis] * speeds_[k] * lever(motions_[k].with)[n];
    }
    // A shrinking frame can overtake a falling tail. One that rises is none of the frame's doing.
    const bool rises = (z * log_slopes_.row(n).transpose()).sum() > 0.0;
    pull += rises ? std::max(growth, 0.0) : growth;
    const Eigen::Array3d squares(z[0] * z[0], 2.0 * z[0] * z[1], z[1] * z[1]);
    const double outward_spread =
        (squares * locals_.spreads.row(n).transpose()).sum() / z.square().sum();
    (pull > least_power * outward_spread ? rim.confined : rim.loose) += masses()[n];
  }
  return rim;
}

// In the frame the true score is -div(velocity) - velocity . grad log p - killing.
double TensorEquation::residual() const {
  const Basis& basis = family_.basis();
  std::vector<Eigen::Index> seen;
  double skipped = 0.0;
  for (Eigen::Index n = 0; n < masses().size(); ++n) {
    if (masses()[n] == 0.0) continue;
    if (is_lost_to_rounding(basis, z(), n)) {
      skipped += masses()[n];
    } else {
      seen.push_back(n);
    }
  }
  Matrix points(dimension_, seen.size());
  for (std::size_t i = 0; i < dimension_; ++i) {
    for (std::size_t n = 0; n < seen.size(); ++n) points(i, n) = z()(i, seen[n]);
  }
  const auto there = [&](const auto& field) -> Eigen::ArrayXd { return field(seen); };
  const VectorXd coefficients = family_.to_basis(theta_);
  const Matrix bends = basis.exponent_bends({coefficients.data(), basis.size()}, points);
  const Divergences divergences = coefficients_.divergences(time_, frame_, points);
  double expansion = 0.0;
  for (std::size_t k = 0; k < motions_.size(); ++k) {
    if (motions_[k].with == motions_[k].axis) expansion += speeds_[k];
  }
  Eigen::ArrayXd defect = expansion - divergences.push - there(locals_.killing) + loss_ +
                          eta_.dot(theta_rate_) -
                          there(nodes().combine(TablePart::value, theta_rate_, masses()));
  for (std::size_t i = 0; i < dimension_; ++i) {
    defect += (divergences.spread.col(i) - there(velocities_.col(i))) * there(log_slopes_.col(i));
    for (std::size_t j = 0; j < dimension_; ++j)
      defect += there(locals_.spread(i, j)) * as_vector(bends.row(i + j)).array();
    if (!basis.axes[i].has_background()) continue;
    defect += there(locals_.spread(i, i)) * there(levers_.col(i)).unaryExpr([&](double at) {
      return basis.axes[i].log_background_bend(at);
    });
  }
  return std::sqrt((there(masses()) * defect.square()).sum() / (1.0 - skipped));
}

}  // namespace fisherflow
