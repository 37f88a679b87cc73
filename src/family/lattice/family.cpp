#include "family/lattice/family.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

LatticeFamily::LatticeFamily(Tamed tamed, const LatticeShape& shape)
    : tamed_(std::move(tamed)),
      lattice_(tamed_.states(), shape),
      reach_(shape.reach),
      squares_(as_rows(z()).rowwise().squaredNorm()),
      damping_(as_vector(tamed_.damping(z()))),
      decay_(as_vector(tamed_.decay(z()))) {}

void LatticeFamily::weigh(const VectorXd& theta, Weights& weights, double radius) const {
  weights.exponent.resize(damping_.size());
  lattice_.evaluate(as_span(theta), tamed_.degree(), as_span(weights.exponent));
  weights.exponent *= damping_;
  cut(weights, radius);
}

void LatticeFamily::cut(Weights& weights, double radius) const {
  weights.masses = weights.exponent;
  if (radius < reach_) weights.masses = (squares_ > radius * radius).select(-1e300, weights.masses);
  const double top = weights.masses.maxCoeff();
  // The floor keeps subnormal numbers, which are slow, out of every later product.
  weights.masses =
      (weights.masses - top).max(-300.0).exp() * as_vector(lattice_.rule().weights).array();
  const double total = weights.masses.sum();
  weights.masses *= 1.0 / total;
  weights.log_normaliser = top + std::log(total);
}

double LatticeFamily::valley(const Weights& weights) const {
  constexpr std::size_t shells = 16;  // Of equal range in |z|^2.
  std::array<double, shells> highest{};
  highest.fill(-INFINITY);
  const double scale = shells / (reach_ * reach_);
  for (Eigen::Index n = 0; n < squares_.size(); ++n) {
    double& own = highest[std::min(static_cast<std::size_t>(scale * squares_[n]), shells - 1)];
    own = std::max(own, weights.exponent[n]);
  }
  std::ranges::replace(highest, -INFINITY, INFINITY);
  const auto lowest = static_cast<double>(std::ranges::min_element(highest) - highest.begin());
  return reach_ * std::sqrt((lowest + 1.0) / shells);
}

void LatticeFamily::slopes(const VectorXd& theta, const Weights& weights, MatrixXd& result) const {
  result.resize(damping_.size(), static_cast<Eigen::Index>(tamed_.states()));
  for (Eigen::Index i = 0; i < result.cols(); ++i) {
    auto slope = result.col(i);
    lattice_.evaluate(tamed_.monomials().derivative(as_span(theta), i), tamed_.degree() - 1,
                      as_span(slope));
    slope = damping_ * slope.array() + decay_ * weights.exponent * as_rows(z()).col(i).array();
  }
}

VectorXd LatticeFamily::moments(const ArrayXd& field, std::size_t degree) const {
  return as_vector(lattice_.moments(as_span(field), degree));
}

VectorXd LatticeFamily::sums(const ArrayXd& field) const {
  return moments(field * damping_, tamed_.degree());
}

MatrixXd LatticeFamily::gram(const ArrayXd& field) const {
  const VectorXd table = moments(field * damping_.square(), 2 * tamed_.degree());
  return products().unaryExpr([&](int place) { return table[place]; });
}

const Eigen::MatrixXi& LatticeFamily::products() const {
  if (products_.size() > 0) return products_;
  const auto size = static_cast<Eigen::Index>(tamed_.size());
  products_.resize(size, size);
  for (Eigen::Index k = 0; k < size; ++k) {
    for (Eigen::Index j = k; j < size; ++j) {
      products_(j, k) = products_(k, j) = static_cast<int>(tamed_.monomials().product(j, k));
    }
  }
  return products_;
}

const MatrixXd& LatticeFamily::penalty() const {
  if (penalty_.size() > 0) return penalty_;
  const ArrayXd volumes = as_vector(lattice_.rule().weights);
  const MatrixXd uniform = gram(volumes / volumes.sum());
  const MatrixXd quadratics = as_rows(tamed_.quadratics());
  const MatrixXd cross = product(uniform, quadratics);
  const MatrixXd regression =
      solve_general(product(quadratics.transpose(), cross), cross.transpose());
  return penalty_ = uniform - product(cross, regression);
}

bool factor_with_ridge(Cholesky& cholesky, MatrixXd matrix) {
  matrix.diagonal() *= 1.0 + 1e-14;
  return cholesky.factor(std::move(matrix));
}

// Up to the direction of the constant, the plain Gram matrix gives the same step as the covariance.
bool LatticeFamily::descend(VectorXd& theta, const VectorXd& eta, const VectorXd& anchor,
                            double weight) const {
  constexpr int most_steps = 100;
  constexpr double small_decrement = 1e-12;  // Twice the divergence that is left to gain.
  Weights weights;
  const auto objective = [&](const VectorXd& at) {
    weigh(at, weights);
    const VectorXd offset = at - anchor;
    return weights.log_normaliser - at.dot(eta) + 0.5 * weight * offset.dot(penalty() * offset);
  };
  double now = objective(theta);
  Cholesky hessian;
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    if (!factor_with_ridge(hessian, gram(weights.masses) + weight * penalty())) return false;
    const VectorXd downhill = eta - sums(weights.masses) - weight * (penalty() * (theta - anchor));
    const VectorXd step = hessian.solve(downhill);
    const double decrement = step.dot(downhill);
    if (decrement < small_decrement) return true;
    const double before = now;
    double length = 1.0;
    for (; !((now = objective(theta + length * step)) < before - 1e-4 * length * decrement);
         length /= 2.0) {
      if (length < 1e-9) return decrement < 1e3 * small_decrement;
    }
    theta += length * step;
  }
  return false;
}

VectorXd LatticeFamily::fit(const VectorXd& eta, double weight) const {
  VectorXd theta = as_vector(tamed_.standard_normal());
  const VectorXd anchor = theta;
  // A heavy penalty holds the tails down while the bulk takes shape.
  for (double heavy = 1e-3; heavy > std::max(10.0 * weight, 1e-10); heavy /= 100.0) {
    descend(theta, eta, anchor, heavy);
  }
  if (!descend(theta, eta, anchor, weight)) {
    throw NumericalError("no density of the family could be fitted");
  }
  return theta;
}

}  // namespace fisherflow
