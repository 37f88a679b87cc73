#include "family/family.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

MatrixXd as_columns(const Matrix& table) {
  return Eigen::Map<const MatrixXd>(table.values().data(),
                                    static_cast<Eigen::Index>(table.columns()),
                                    static_cast<Eigen::Index>(table.rows()))
      .transpose();
}

Matrix side_by_side(const Matrix& left, const Matrix& right) {
  Matrix both(left.rows(), left.columns() + right.columns());
  for (std::size_t i = 0; i < left.rows(); ++i) {
    std::ranges::copy(right.row(i), std::ranges::copy(left.row(i), both.row(i).begin()).out);
  }
  return both;
}

void add_face(Nodes& nodes, const Basis& basis, std::size_t count, std::size_t axis, bool upper) {
  std::vector<Rule> factors;
  for (std::size_t i = 0; i < basis.dimension(); ++i) factors.push_back(basis.axis_rule(i, count));
  const double end = upper ? basis.upper(axis) : basis.lower(axis);
  factors[axis] = {Matrix(1, 1, end), {1.0}};
  const Rule face = tensor_product(factors);
  // Without the factor that vanishes, the background is its own inward slope.
  Basis rest = basis;
  (upper ? rest.axes[axis].absorbs_upper : rest.axes[axis].absorbs_lower) = false;
  for (std::size_t n = 0; n < face.weights.size(); ++n) {
    nodes.exits.push_back({axis, upper, face.weights[n] * rest.background(face.nodes, n)});
  }
  nodes.z = side_by_side(nodes.z, face.nodes);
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

Weighing weigh(const Nodes& nodes, const VectorXd& theta) {
  Weighing result;
  result.heights.noalias() = nodes.values.transpose() * theta;
  const double top = result.heights.maxCoeff();
  // The floor keeps subnormal numbers, which are slow, out of every later product.
  result.heights = (result.heights.array() - top).max(-300.0).exp();
  const double total = result.heights.dot(nodes.weights);
  result.heights /= total;
  result.masses = result.heights.cwiseProduct(nodes.weights);
  result.log_normaliser = top + std::log(total);
  return result;
}

Family::Family(Basis basis, std::size_t nodes_per_axis)
    : basis_(std::move(basis)), nodes_per_axis_(nodes_per_axis), nodes_(tabulate_basis({})) {
  const auto low = static_cast<Eigen::Index>(Basis::count_statistics(basis_.dimension(), 2));
  const auto covariance = [this](const VectorXd& masses) {
    return gram(nodes_.values, nodes_.values * masses, masses);
  };
  const MatrixXd uniform = covariance(nodes_.weights / nodes_.weights.sum());
  const MatrixXd remove = leftover(uniform, low);

  // Any mixing gives the same family, so a ridge that secures the factorisation does no harm.
  MatrixXd metric = covariance(weigh(nodes_, reference()).masses) +
                    penalty_weight * outer(outer(remove, uniform), remove);
  metric.diagonal() *= 1.0 + 1e-13;
  Cholesky cholesky;
  if (!cholesky.factor(metric)) throw NumericalError("the statistics are dependent on the nodes");
  mixing_ = cholesky.inverse_factor();
  mixing_.topRows(low).setIdentity();

  const MatrixXd mixed_remove = outer(mixing_, remove.transpose());
  penalty_ = outer(outer(mixed_remove, uniform), mixed_remove);
  mix(nodes_);
}

Nodes Family::tabulate_basis(const Surfaces& surfaces) const {
  const Rule rule = basis_.rule(nodes_per_axis_, surfaces);
  Nodes nodes;
  nodes.z = rule.nodes;
  for (std::size_t i = 0; i < basis_.dimension(); ++i) {
    if (basis_.axes[i].absorbs_lower) add_face(nodes, basis_, nodes_per_axis_, i, false);
    if (basis_.axes[i].absorbs_upper) add_face(nodes, basis_, nodes_per_axis_, i, true);
  }
  nodes.weights.setZero(static_cast<Eigen::Index>(nodes.z.columns()));
  for (std::size_t n = 0; n < rule.weights.size(); ++n) {
    nodes.weights[n] = rule.weights[n] * basis_.background(rule.nodes, n);
  }
  const std::vector<Matrix> tables = basis_.values_and_slopes(nodes.z);
  nodes.values = as_columns(tables[0]);
  for (std::size_t i = 1; i < tables.size(); ++i) nodes.slopes.push_back(as_columns(tables[i]));
  return nodes;
}

void Family::mix(Nodes& nodes) const {
  nodes.values = product(mixing_, nodes.values);
  for (MatrixXd& slopes : nodes.slopes) slopes = product(mixing_, slopes);
}

Nodes Family::tabulate(const Surfaces& surfaces) const {
  Nodes nodes = tabulate_basis(surfaces);
  mix(nodes);
  return nodes;
}

VectorXd Family::reference() const {
  VectorXd theta = VectorXd::Zero(nodes_.values.rows());
  for (std::size_t i = 0; i < basis_.dimension(); ++i) {
    if (!basis_.axes[i].is_bounded()) theta[basis_.quadratic(i, i)] = -0.5;
  }
  return theta;
}

VectorXd Family::basis_means(const VectorXd& eta) const {
  return mixing_.triangularView<Eigen::Lower>().solve(eta);
}

VectorXd Family::to_basis(const VectorXd& theta) const { return mixing_.transpose() * theta; }

VectorXd Family::from_basis(const VectorXd& coefficients) const {
  return mixing_.transpose().triangularView<Eigen::Upper>().solve(coefficients);
}

bool Family::descend(VectorXd& theta, const VectorXd& eta, const VectorXd& anchor,
                     double weight) const {
  constexpr int most_steps = 200;
  const auto objective = [&](const VectorXd& at, const Weighing& weighing) {
    const VectorXd offset = at - anchor;
    return weighing.log_normaliser - at.dot(eta) + 0.5 * weight * offset.dot(penalty_ * offset);
  };
  Weighing now = weigh(nodes_, theta);
  Cholesky hessian;
  for (int iteration = 0; iteration < most_steps; ++iteration) {
    const VectorXd means = nodes_.values * now.masses;
    const VectorXd downhill = eta - means - weight * (penalty_ * (theta - anchor));
    if (!hessian.factor(gram(nodes_.values, means, now.masses, negligible_mass) +
                        weight * penalty_)) {
      return false;
    }
    const VectorXd step = hessian.solve(downhill);
    const double decrement = step.dot(downhill);
    const double before = objective(theta, now);
    const double rounding = 1e-14 * (1.0 + theta.cwiseAbs().dot(eta.cwiseAbs()));
    for (double length = 1.0;; length /= 2.0) {
      if (length < 1e-12) return decrement < 1e-9;
      const VectorXd trial = theta + length * step;
      Weighing next = weigh(nodes_, trial);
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

VectorXd Family::fit(const VectorXd& means) const {
  const VectorXd eta = mixing_ * means;
  const VectorXd origin = VectorXd::Zero(eta.size());
  VectorXd theta = reference();
  // A heavy penalty holds the tails down while the bulk takes shape.
  for (double weight = 1e-2; weight > penalty_weight; weight /= 100.0) {
    descend(theta, eta, origin, weight);
  }
  if (!descend(theta, eta, origin, penalty_weight)) {
    throw NumericalError("no density of the family could be fitted");
  }
  return theta;
}

VectorXd Family::polish(const VectorXd& means, VectorXd start) const {
  const VectorXd eta = mixing_ * means;
  if (!eta.allFinite()) throw NumericalError("the moments to be fitted are not finite");
  for (const double weight : {1e-6, 1e-9, 1e-12, 1e-15}) {
    const VectorXd anchor = start;
    if (descend(start, eta, anchor, weight)) continue;
    if (weight > 1e-10) throw NumericalError("the best density of the family could not be found");
    return anchor;
  }
  return start;
}

}  // namespace fisherflow
