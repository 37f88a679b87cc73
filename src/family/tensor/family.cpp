#include "family/tensor/family.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "family/affine_frame.hpp"
#include "family/tensor/fixed_statistics.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

MatrixXd covariance(const MatrixXd& values, const VectorXd& masses) {
  return gram(values, values * masses, masses);
}

/// The monomials of z of degree 1 and 2, a row each.
MatrixXd low_monomials(const Matrix& z) {
  const MatrixXd linear = as_matrix(z);
  MatrixXd all(Basis::count_statistics(z.rows(), 2), linear.cols());
  all.topRows(linear.rows()) = linear;
  for (Eigen::Index i = 0; i < linear.rows(); ++i) {
    for (Eigen::Index j = 0; j <= i; ++j) {
      all.row(linear.rows() + i + j) = linear.row(i).cwiseProduct(linear.row(j));
    }
  }
  return all;
}

/// Takes from the first `low` rows all of them, and from the others their regression on those.
MatrixXd leftover(const MatrixXd& covariance, Eigen::Index low) {
  MatrixXd remove = MatrixXd::Identity(covariance.rows(), covariance.cols());
  remove.leftCols(low) -=
      solve_general(covariance.topLeftCorner(low, low), covariance.topRows(low)).transpose();
  remove.topRows(low).setZero();
  return remove;
}

}  // namespace

TensorFamily::TensorFamily(Basis basis, std::size_t nodes_per_axis, double weight, bool may_compact)
    : basis_(std::move(basis)),
      nodes_per_axis_(nodes_per_axis),
      weight_(weight),
      nodes_(basis_, nodes_per_axis, {},
             may_compact && basis_.dimension() == 2 && !basis_.fixed && weight >= penalty_weight),
      reference_(VectorXd::Zero(nodes_.values().rows())) {
  if (basis_.fixed) {
    condition_fixed();
  } else {
    condition_tamed();
  }
}

void TensorFamily::condition_tamed() {
  for (std::size_t i = 0; i < basis_.dimension(); ++i) {
    if (!basis_.axes[i].is_bounded()) reference_[basis_.quadratic(i, i)] = -0.5;
  }
  const auto low = static_cast<Eigen::Index>(Basis::count_statistics(basis_.dimension(), 2));
  const auto covariance_under = [this](const VectorXd& masses) {
    return nodes_.covariance(masses, nodes_.sums(TablePart::value, masses));
  };
  const MatrixXd uniform = covariance_under(nodes_.weights / nodes_.weights.sum());
  const MatrixXd remove = leftover(uniform, low);
  penalty_ = outer(outer(remove, uniform), remove);

  // Any mixing gives the same family, so a ridge that secures the factorisation does no harm.
  MatrixXd metric = covariance_under(nodes_.weigh(reference()).masses) + penalty_weight * penalty_;
  metric.diagonal() *= 1.0 + 1e-13;
  Cholesky cholesky;
  if (!cholesky.factor(metric)) throw NumericalError("the statistics are dependent on the nodes");
  mixing_ = cholesky.inverse_factor();
  mixing_.topRows(low).setIdentity();
  if (!nodes_.mix(mixing_)) {
    whitening_ = std::exchange(mixing_, MatrixXd::Identity(metric.rows(), metric.cols()));
    return;
  }
  const MatrixXd mixed_remove = outer(mixing_, remove.transpose());
  penalty_ = outer(outer(mixed_remove, uniform), mixed_remove);
}

// The statistics become orthonormal under the standard normal law. A QR factorisation keeps the
// digits that their covariance would lose.
void TensorFamily::condition_fixed() {
  const Eigen::Index size = nodes_.values().rows();
  VectorXd normal = VectorXd::Zero(nodes_.weights.size());
  for (std::size_t i = 0; i < basis_.dimension(); ++i) {
    if (basis_.axes[i].span != Span::circle) normal -= 0.5 * as_vector(nodes_.z.row(i)).cwiseAbs2();
  }
  VectorXd masses = normal.array().max(-300.0).exp() * nodes_.weights.array();
  masses = (nodes_.offsets.array() > no_background).select(masses, 0.0);
  masses /= masses.sum();
  const VectorXd roots = masses.cwiseSqrt();
  const MatrixXd centred = nodes_.values().colwise() - nodes_.values() * masses;
  const MatrixXd factor = triangular_factor(roots.asDiagonal() * centred.transpose()).transpose();
  constexpr double least_novelty = 1e-12;  // Rounding leaves such a statistic four digits.
  const VectorXd sizes = (nodes_.values() * roots.asDiagonal()).rowwise().norm();
  if (!(factor.diagonal().array().abs() > least_novelty * sizes.array()).all()) {
    throw NumericalError(
        "the statistics cannot be told apart in double precision where the density lies");
  }
  mixing_ = factor.triangularView<Eigen::Lower>().solve(MatrixXd::Identity(size, size));
  static_cast<void>(nodes_.mix(mixing_));
  const VectorXd wanted = normal - nodes_.offsets;
  reference_ = nodes_.values() * (masses.array() * (wanted.array() - wanted.dot(masses))).matrix();
  // Statistics that mimic a Gaussian in the bulk may run wild in the tails.
  const auto misfit = [&](const VectorXd& theta) {
    return nodes_.weigh(theta).log_normaliser - theta.dot(nodes_.values() * masses);
  };
  if (!(misfit(reference_) < misfit(VectorXd::Zero(size)))) reference_.setZero();

  const MatrixXd low = low_monomials(nodes_.z);
  MatrixXd both(low.rows() + size, low.cols());
  both << low, nodes_.values();
  const VectorXd uniform = nodes_.weights / nodes_.weights.sum();
  const MatrixXd remove = leftover(covariance(both, uniform), low.rows()).bottomRows(size);
  penalty_ = covariance(product(remove, both), uniform);
}

Nodes TensorFamily::tabulate(const Surfaces& surfaces) const {
  Nodes nodes(basis_, nodes_per_axis_, surfaces, false);
  static_cast<void>(nodes.mix(mixing_));
  return nodes;
}

MatrixXd TensorFamily::mixed(const Matrix& values) const {
  return product(mixing_, MatrixXd(as_matrix(values)));
}

VectorXd TensorFamily::basis_means(const VectorXd& eta) const {
  return mixing_.triangularView<Eigen::Lower>().solve(eta);
}

VectorXd TensorFamily::from_basis_means(const VectorXd& means) const { return mixing_ * means; }

VectorXd TensorFamily::to_basis(const VectorXd& theta) const { return mixing_.transpose() * theta; }

VectorXd TensorFamily::from_basis(const VectorXd& coefficients) const {
  return mixing_.transpose().triangularView<Eigen::Upper>().solve(coefficients);
}

bool TensorFamily::descend(VectorXd& theta, const VectorXd& eta, const VectorXd& anchor,
                           double weight, int most_steps) const {
  const auto objective = [&](const VectorXd& at, const Weighing& weighing) {
    const VectorXd offset = at - anchor;
    return weighing.log_normaliser - at.dot(eta) + 0.5 * weight * offset.dot(penalty_ * offset);
  };
  Weighing now = nodes_.weigh(theta);
  Cholesky hessian;
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    const VectorXd means = nodes_.sums(TablePart::value, now.masses);
    const VectorXd downhill = eta - means - weight * (penalty_ * (theta - anchor));
    if (!hessian.factor(nodes_.covariance(now.masses, means) + weight * penalty_)) {
      return false;
    }
    const VectorXd step = hessian.solve(downhill);
    const double decrement = step.dot(downhill);
    const double before = objective(theta, now);
    const double rounding = 1e-14 * (1.0 + theta.cwiseAbs().dot(eta.cwiseAbs()));
    for (double length = 1.0;; length /= 2.0) {
      if (length < 1e-12) return decrement < 1e-9;
      const VectorXd trial = theta + length * step;
      Weighing next = nodes_.weigh(trial);
      if (objective(trial, next) <= before - 1e-4 * length * decrement + rounding) {
        theta = trial;
        now = std::move(next);
        break;
      }
    }
    if (decrement < rounding) return true;
  }
  return false;
}

VectorXd TensorFamily::fit(const VectorXd& means) const {
  VectorXd theta = reference_;
  if (!approach(theta, from_basis_means(means))) {
    throw NumericalError("no density of the family could be fitted");
  }
  return theta;
}

// A heavy penalty holds the tails down while the bulk takes shape.
bool TensorFamily::approach(VectorXd& theta, const VectorXd& eta) const {
  const VectorXd origin = VectorXd::Zero(eta.size());
  const VectorXd anchor = basis_.fixed ? theta : origin;
  const double least = std::max(weight_, 1e-14 / (1.0 + penalty_.trace()));
  for (double weight = 1e-2; weight > least; weight /= 100.0) {
    // With listed statistics, less penalty would only be harder.
    if (!descend(theta, eta, anchor, weight) && basis_.fixed) return false;
  }
  return descend(theta, eta, origin, weight_);
}

bool TensorFamily::match(VectorXd& theta, const VectorXd& eta) const {
  constexpr int most_steps = 30;  // From the solution for a nearby eta, three are usual.
  return descend(theta, eta, VectorXd::Zero(eta.size()), weight_, most_steps);
}

VectorXd TensorFamily::polish(const VectorXd& means, VectorXd start) const {
  const VectorXd eta = mixing_ * means;
  if (!eta.allFinite()) throw NumericalError("the moments to be fitted are not finite");
  if (VectorXd exact = start; basis_.fixed && descend(exact, eta, start, 0.0)) return exact;
  for (const double weight : {1e-6, 1e-9, 1e-12, 1e-15}) {
    const VectorXd anchor = start;
    if (descend(start, eta, anchor, weight)) continue;
    if (weight > 1e-10) throw NumericalError("the best density of the family could not be found");
    return anchor;
  }
  return start;
}

}  // namespace fisherflow
