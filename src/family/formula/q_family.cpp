#include "family/formula/q_family.hpp"

#include <fmt/format.h>

#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/family/deformed.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXd;

/// The last weight of the barrier that keeps a fit's base positive at nodes that hold no mass.
constexpr double least_barrier = 1e-13;

TailRule window_rule(const QFamily& family, const QWindow& window, const Surfaces& surfaces,
                     double refinement) {
  return stretched_rule(family.domain, window.centre, window.widths, window.refinement * refinement,
                        surfaces_with(expressions_of(family.terms), 0.0, surfaces));
}

/// NaN where the base is not positive.
ArrayXd inverse_power(const ArrayXd& base, double power) {
  return base.unaryExpr([power](double x) { return std::exp(-power * std::log(x)); });
}

}  // namespace

QDensity::QDensity(std::shared_ptr<const QFamily> family, const VectorXd& gamma, QWindow window)
    : FormulaDensity(family->domain),
      family_(std::move(family)),
      terms_(expressions_of(family_->terms)),
      gamma_(gamma),
      window_(std::move(window)) {
  const TailRule law = rule({}, 1.0);
  mass_as_given_ = law.total(as_vector(law.weights));
  gamma_ *= std::pow(mass_as_given_, family_->q - 1.0);
}

VectorXd QDensity::theta() const { return -family_->exponent() * gamma_.tail(gamma_.size() - 1); }

double QDensity::psi() const { return family_->exponent() * (gamma_[0] - 1.0); }

VectorXd QDensity::escort_means() const {
  const TailRule nodes = window_rule(*family_, window_, {}, 1.0);
  const Escort law = escort(values_at({formula()}, nodes.nodes).row(0), nodes.weights, family_->q);
  const Matrix values = values_at({terms_.begin() + 1, terms_.end()}, nodes.nodes);
  return product(as_matrix(values), as_vector(law.probabilities));
}

Expr QDensity::score(const VectorXd& rate) const {
  return -family_->exponent() * std::pow(mass_as_given_, family_->q - 1.0) *
         combination(terms_, rate) / base();
}

Expr QDensity::formula() const {
  return call(Function::exp, {-family_->exponent() * call(Function::log, {base()})});
}

TailRule QDensity::rule(const Surfaces& surfaces, double refinement) const {
  TailRule law = window_rule(*family_, window_, surfaces, refinement);
  const Matrix bases = values_at({base()}, law.nodes);
  law.weights = to_vector(as_vector(law.weights).array() *
                          inverse_power(as_vector(bases.row(0)), family_->exponent()));
  return law;
}

// The parameters are the coefficients of the terms, less their values at the centre, so that no
// combination of them merely rescales the base.
std::vector<Expr> QDensity::scores() const {
  const std::vector<double> centre = Program(terms_).at(0.0, to_vector(window_.centre));
  std::vector<Expr> formulas;
  for (std::size_t k = 1; k < terms_.size(); ++k) {
    formulas.push_back(-family_->exponent() * (terms_[k] - centre[k]) / base());
  }
  return formulas;
}

std::unique_ptr<Density> QDensity::moved(const VectorXd& change) const {
  const std::vector<double> centre = Program(terms_).at(0.0, to_vector(window_.centre));
  VectorXd gamma = gamma_;
  gamma.tail(change.size()) += change;
  gamma[0] -= change.dot(as_vector(centre).tail(change.size()));
  auto next = std::make_unique<QDensity>(family_, gamma, window_);
  return std::isfinite(next->mass_as_given()) ? std::move(next) : nullptr;
}

QNodes::QNodes(std::shared_ptr<const QFamily> family, QWindow window, const Surfaces& kinks)
    : family_(std::move(family)),
      window_(std::move(window)),
      unit_((2.5 * window_.widths).prod()),
      rule_(window_rule(*family_, window_, kinks, 1.0)) {
  rule_.weights = to_vector(as_vector(rule_.weights) / unit_);
  const Matrix z =
      AffineFrame{window_.centre, window_.widths.asDiagonal()}.from_states(rule_.nodes);
  const ArrayXd decay =
      (-2.0 * as_matrix(z).colwise().norm().transpose()).array().unaryExpr([](double x) {
        return std::exp(x);
      });
  const VectorXd core = as_vector(rule_.weights).array() * decay;
  table_ = orthonormal_table(family_->terms, rule_.nodes, core / core.sum(), 1e-9);
}

VectorXd QNodes::to_gamma(const VectorXd& beta) const {
  return std::pow(unit_, family_->q - 1.0) * product(table_.mixing.transpose(), beta);
}

VectorXd QNodes::from_gamma(const VectorXd& gamma) const {
  return std::pow(unit_, 1.0 - family_->q) *
         product(AffineFrame{{}, table_.mixing}.inverse().transpose(), gamma);
}

ArrayXd QNodes::base(const VectorXd& beta) const {
  return table_.values.transpose().lazyProduct(beta);
}

ArrayXd QNodes::masses(const ArrayXd& base) const {
  return as_vector(rule_.weights).array() * inverse_power(base, family_->exponent());
}

// The square of the density has a variance even where the density has none.
QWindow QNodes::window_for(const VectorXd& beta) const {
  const ArrayXd squares =
      as_vector(rule_.weights).array() * inverse_power(base(beta), 2.0 * family_->exponent() + 1.0);
  const AffineFrame spread = AffineFrame::of(rule_.nodes, squares);
  return {spread.origin, 1.5 * spread.matrix.rowwise().norm(), window_.refinement};
}

VectorXd QNodes::normalised(const VectorXd& beta) const {
  return std::pow(rule_.total(masses(base(beta))), family_->q - 1.0) * beta;
}

// Seeks a base that is as large as the terms themselves at every node, by least squares on the
// nodes where it falls short.
VectorXd QNodes::lightest() const {
  constexpr int most_rounds = 40;
  const MatrixXd directions = table_.values.colwise().normalized();
  const Eigen::Index size = directions.rows();
  VectorXd beta = VectorXd::Zero(size);
  for (int round = 0; round < most_rounds; ++round) {
    const ArrayXd shortfall = (1.0 - directions.transpose().lazyProduct(beta).array()).max(0.0);
    if (shortfall.maxCoeff() < 0.9) break;
    Cholesky normal;
    if (!normal.factor(gram(directions, VectorXd::Zero(size), shortfall.sign()) +
                       1e-6 * MatrixXd::Identity(size, size))) {
      break;
    }
    beta += normal.solve(product(directions, shortfall.matrix()));
  }
  // With an odd leading statistic, the base is positive only because the nodes end somewhere.
  const VectorXd margins = directions.transpose().lazyProduct(beta);
  bool grows = true;
  for (Eigen::Index n = 0; n < margins.size(); ++n) grows &= !rule_.far[n] || margins[n] > 1e-4;
  beta = normalised(beta / base(beta).abs().minCoeff());
  if (!grows || !beta.allFinite()) {
    throw InputError(fmt::format(
        "{}: the family cannot be normalised: the fastest-growing statistics must keep one sign, "
        "and grow in every direction faster than distance^{:.3g}",
        family_->terms.back().place,
        (family_->q - 1.0) * static_cast<double>(family_->domain.size())));
  }
  return beta;
}

// Newton's method on the convex sum of base^(1 - power) / (power - 1), plus beta . target.
bool QNodes::descend(VectorXd& beta, const VectorXd& target, double power, double barrier) const {
  constexpr int most_steps = 100;
  const auto volumes = as_vector(rule_.weights).array();
  const double each = barrier / static_cast<double>(volumes.size());
  const auto objective = [&](const VectorXd& at) {
    const ArrayXd b = base(at);
    return (volumes * inverse_power(b, power - 1.0)).sum() / (power - 1.0) + at.dot(target) -
           each * b.log().sum();
  };
  double decrement = 1.0;
  for (int step = 0; step < most_steps; ++step) {
    const ArrayXd b = base(beta);
    const ArrayXd weights = volumes * inverse_power(b, power);
    const VectorXd excess = product(table_.values, (weights + each / b).matrix()) - target;
    Cholesky hessian;
    if (!hessian.factor(gram(table_.values, 0.0 * beta, (power * weights + each / b) / b))) break;
    const VectorXd change = hessian.solve(excess);
    decrement = change.dot(excess);
    const double before = objective(beta);
    const double rounding = 1e-13 * (std::abs(before) + 1.0);
    double length = 1.0;
    while (!(objective(beta + length * change) <= before - 0.1 * length * decrement + rounding)) {
      length /= 2.0;
      if (length < 1e-12) return decrement < 1e-9;
    }
    beta += length * change;
    if (decrement < 1e-3 * barrier) return true;
  }
  return decrement < 1e-9;
}

VectorXd QNodes::match(const VectorXd& target, double power) const {
  VectorXd beta = lightest();
  bool converged = false;
  for (double barrier = 1e-1; barrier > 0.5 * least_barrier; barrier *= 1e-2) {
    converged = descend(beta, target, power, barrier);
  }
  if (!converged) throw NumericalError("no member of the q-family has the means asked for");
  return beta;
}

VectorXd QNodes::means(const VectorXd& beta) const {
  return product(table_.values, masses(base(beta)).matrix());
}

VectorXd QNodes::with_means(const VectorXd& means, VectorXd guess) const {
  if (!descend(guess, means, family_->exponent(), least_barrier)) guess *= std::nan("");
  return guess;
}

VectorXd QNodes::with_escort_means(const VectorXd& eta) const {
  VectorXd target(eta.size() + 1);
  target << 1.0, eta;
  return normalised(match(product(table_.mixing, target), family_->exponent() + 1.0));
}

// The least divergence has E[terms / base] the same under the law and the member. Each round
// matches that mean at the last base, which lowers the divergence, as a step of EM does.
VectorXd QNodes::nearest(const Rule& law, FamilyMetric metric) const {
  constexpr int most_rounds = 300;
  const double m = family_->exponent();
  const MatrixXd values =
      product(table_.mixing, as_matrix(values_at(expressions_of(family_->terms), law.nodes)));
  const auto probabilities = as_vector(law.weights);
  if (metric == FamilyMetric::moment) return normalised(match(product(values, probabilities), m));
  const auto target = [&](const VectorXd& at) -> VectorXd {
    return product(values, probabilities.cwiseQuotient(values.transpose().lazyProduct(at)));
  };
  VectorXd beta = match(target(lightest()), m + 1.0);
  for (int round = 0; round < most_rounds; ++round) {
    const VectorXd before = beta = normalised(beta);
    if (!descend(beta, target(before), m + 1.0, least_barrier))
      beta = match(target(before), m + 1.0);
    if ((beta - before).norm() < 1e-10 * beta.norm()) break;
  }
  return normalised(beta);
}

VectorXd QNodes::with_theta(const VectorXd& theta) const {
  VectorXd gamma(theta.size() + 1);
  gamma << 0.0, -theta / family_->exponent();
  VectorXd beta = from_gamma(gamma);
  const ArrayXd shape = base(beta);
  const ArrayXd above = shape - shape.minCoeff();
  // The mass falls as the least value of the base, exp(s), rises. The first term is 1.
  const auto excess = [&](double s) {
    return std::min(masses(above + std::exp(s)).sum(), 2.0) - 1.0;
  };
  constexpr double range = 60.0;
  if (excess(-range) > 0.0 && excess(range) < 0.0) {
    beta[0] += std::exp(root_between(excess, -range, range)) - shape.minCoeff();
    if (std::abs(rule_.total(masses(base(beta))) - 1.0) < 1e-6) return beta;
  }
  throw NumericalError("the density of this theta cannot be normalised");
}

}  // namespace fisherflow
