#include "fisherflow/geometry/parametric.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

/// With a row for each node.
template <class Table>
auto by_node(Table& table) {
  using Mapped = std::conditional_t<std::is_const_v<Table>, const MatrixXd, MatrixXd>;
  return Eigen::Map<Mapped>(table.values().data(), static_cast<long>(table.columns()),
                            static_cast<long>(table.rows()));
}

MatrixXd weighted_gram(const Matrix& rows, const VectorXd& weights) {
  return gram(by_node(rows).transpose(), VectorXd::Zero(static_cast<long>(rows.rows())), weights);
}

Cholesky factors_of(const MatrixXd& metric) {
  Cholesky factors;
  if (!factors.factor(metric) ||
      (factors.inverse_factor().diagonal().array().square() * metric.diagonal().array())
              .maxCoeff() > 1e12) {
    throw NumericalError(
        "the metric is singular: some change of the parameters leaves the density as it is");
  }
  return factors;
}

/// With s the score along v and l'' the second derivative along it, the geodesic equation is
///
///     E[w dl dl^T] acceleration = -E[w (l'' + (1 - alpha) s^2 / 2) dl].
///
/// The weight w is 1 for an alpha-connection, and |s|^(p - 2) for the L^p metric.
void accelerate(const Scores& scores, std::span<const double> velocity, Connection connection,
                std::span<double> result) {
  const VectorXd v = as_vector(velocity);
  Eigen::Map<VectorXd> acceleration(result.data(), v.size());
  acceleration.setZero();
  if (v.isZero(0.0)) return;
  const Eigen::ArrayXd s = by_node(scores.first) * v;
  const Eigen::ArrayXd bends = by_node(scores.second) * (v * v.transpose()).eval().reshaped();
  VectorXd weights = as_vector(scores.probabilities);
  if (connection.is_finsler) {
    const double typical = std::sqrt(weights.dot(s.square().matrix()));
    weights.array() *= ((s / typical).abs() + 1e-15).pow(connection.p() - 2.0);
  }
  const VectorXd forces = weights.array() * (bends + (1.0 - connection.alpha) / 2.0 * s.square());
  acceleration = -factors_of(weighted_gram(scores.first, weights))
                      .solve(by_node(scores.first).transpose() * forces);
}

/// |s|^p is smooth only for even p.
bool has_kink(Connection connection) {
  return connection.is_finsler && std::abs(std::remainder(connection.p(), 2.0)) > 1e-12;
}

}  // namespace

Expr FamilyFormula::sampled_terms(const Expr& sum) const {
  const ExprNode& node = sum.node();
  if (node.kind != ExprNode::Kind::sum) return sum;
  Expr terms;
  for (std::size_t k = 0; k < node.operands.size(); ++k) {
    if (std::countr_zero(node.operands[k].node().variables) < std::ssize(supports))
      terms = terms + node.numbers[k] * node.operands[k];
  }
  return terms;
}

struct ParametricFamily::Programs {
  Integrator integrator;
  Program first;
  Program second;
  bool is_exponential;  ///< Whether all second derivatives are zero.

  /// Where a derivative is not finite, there is no mass.
  [[nodiscard]] static Matrix finite_values(const Program& program, const Matrix& points) {
    Matrix values;
    program.evaluate(0.0, points, values);
    for (double& value : values.values()) value = std::isfinite(value) ? value : 0.0;
    return values;
  }
};

ParametricFamily::ParametricFamily(FamilyFormula formula) : formula_(std::move(formula)) {}
ParametricFamily::~ParametricFamily() = default;

Expr ParametricFamily::mapped_log_density() const {
  const Expr& log = formula_.log_density;
  return on_the_line(formula_.is_normalised ? formula_.sampled_terms(log) : log, formula_.supports);
}

const ParametricFamily::Programs& ParametricFamily::programs() const {
  if (programs_) return *programs_;
  if (!can_integrate()) throw NumericalError("the family has too many variables for quadrature");
  const Expr log_density = mapped_log_density();
  std::vector<Expr> first;
  std::vector<Expr> second;
  for (std::size_t i = 0; i < dimension(); ++i) {
    first.push_back(derivative(log_density, formula_.parameter(i)));
    for (std::size_t j = 0; j < dimension(); ++j)
      second.push_back(derivative(first[i], formula_.parameter(j)));
  }
  programs_ = std::make_unique<Programs>(Programs{{log_density, formula_.supports},
                                                  Program(first),
                                                  Program(second),
                                                  std::ranges::all_of(second, &Expr::is_zero)});
  return *programs_;
}

bool ParametricFamily::contains(Point theta) const {
  for (std::size_t k = 0; k < dimension(); ++k) {
    if (!(theta[k] > formula_.ranges[k].lower && theta[k] < formula_.ranges[k].upper)) return false;
  }
  return true;
}

// The normaliser's derivatives are E dl, and E d2l + Cov dl.
Expansion ParametricFamily::log_mass(Point theta) const {
  const Programs& compiled = programs();
  const Law law = compiled.integrator.law(theta);
  const auto probabilities = as_vector(law.probabilities);
  const Matrix first = Programs::finite_values(compiled.first, law.points);
  const VectorXd means = by_node(first).transpose() * probabilities;
  Expansion result{law.log_mass, {means.begin(), means.end()}, Matrix(dimension(), dimension())};
  by_node(result.hessian) = gram(by_node(first).transpose(), means, probabilities);
  if (!compiled.is_exponential) {
    const Matrix second = Programs::finite_values(compiled.second, law.points);
    by_node(result.hessian).reshaped() += (by_node(second).transpose() * probabilities).eval();
  }
  return result;
}

Scores ParametricFamily::integrate_scores(Point theta, Point direction) const {
  const Programs& compiled = programs();
  Law law = compiled.integrator.law(theta);
  Scores result{{}, Programs::finite_values(compiled.first, law.points), {}};
  VectorXd means = by_node(result.first).transpose() * as_vector(law.probabilities);
  if (!direction.empty()) {
    law = compiled.integrator.law(theta, [&](const Matrix& points, Matrix& values) {
      const Matrix first = Programs::finite_values(compiled.first, points);
      values.reshape(1, points.columns());
      by_node(values) = (by_node(first).rowwise() - means.transpose()) * as_vector(direction);
    });
    result.first = Programs::finite_values(compiled.first, law.points);
  }
  const auto probabilities = as_vector(law.probabilities);
  by_node(result.first).rowwise() -= means.transpose();
  result.second = Programs::finite_values(compiled.second, law.points);
  auto second = by_node(result.second);
  means =
      second.transpose() * probabilities + weighted_gram(result.first, probabilities).reshaped();
  second.rowwise() -= means.transpose();
  result.probabilities = std::move(law.probabilities);
  return result;
}

Scores ParametricFamily::scores(Point theta, Point direction) const {
  return integrate_scores(theta, direction);
}

std::shared_ptr<const Scores> ParametricFamily::remembered_scores(Point theta) const {
  if (!std::ranges::equal(theta, last_point_)) {
    last_scores_ = std::make_shared<const Scores>(scores(theta));
    last_point_.assign(theta.begin(), theta.end());
  }
  return last_scores_;
}

double ParametricFamily::inner(Point theta, Point v, Point w) const {
  const Matrix fisher = metric(theta);
  return as_vector(v).dot(by_node(fisher) * as_vector(w));
}

std::optional<ExactGeodesic> ParametricFamily::exact_geodesic(const Ends& /*ends*/) const {
  return {};
}

std::optional<Ends> ParametricFamily::along_line(const Ends& /*ends*/, double /*alpha*/,
                                                 double /*t*/) const {
  return {};
}

Matrix ParametricFamily::metric(Point theta) const {
  const Scores& at = *remembered_scores(theta);
  Matrix result(dimension(), dimension());
  by_node(result) = weighted_gram(at.first, as_vector(at.probabilities));
  static_cast<void>(factors_of(by_node(result)));
  return result;
}

ParametricFamily::Spray ParametricFamily::spray(Point theta, Connection connection) const {
  if (has_kink(connection)) {
    return [this, connection, at = std::vector(theta.begin(), theta.end())](
               Point velocity, std::span<double> result) {
      accelerate(scores(at, velocity), velocity, connection, result);
    };
  }
  return [connection, at = remembered_scores(theta)](Point velocity, std::span<double> result) {
    accelerate(*at, velocity, connection, result);
  };
}

double ParametricFamily::speed(Point theta, Point velocity, Connection connection) const {
  const auto v = as_vector(velocity);
  const double typical = std::sqrt(std::max(inner(theta, velocity, velocity), 0.0));
  if (!connection.is_finsler || typical == 0.0) return typical;
  const Scores at = scores(theta, has_kink(connection) ? velocity : Point());
  const Eigen::ArrayXd terms = as_vector(at.probabilities).array() *
                               (by_node(at.first) * v / typical).array().abs().pow(connection.p());
  // The nodes end where the density is negligible, which the integrand need not be.
  const double rim = (as_vector(at.probabilities).array() < 1e-20).select(terms, 0.0).sum();
  if (!(rim < 1e-7 * terms.sum()) && !formula_.supports[0].is_discrete) {
    throw NumericalError("the p-th moment of the score lies too far out in the tails");
  }
  return typical * std::pow(terms.sum(), 1.0 / connection.p());
}

Matrix ParametricFamily::christoffel(Point theta, double alpha) const {
  // The acceleration is -Gamma(v, v), so polarising it gives the symbols.
  const std::size_t size = dimension();
  const Spray of = spray(theta, {alpha});
  const Matrix fisher = metric(theta);
  Matrix symbols(size, size * size);
  std::vector<double> acceleration(size);
  for (std::size_t pair = 0; pair < size * size; ++pair) {
    const std::size_t i = pair / size;
    const std::size_t j = pair % size;
    for (const double sign : {1.0, -1.0}) {
      std::vector<double> v(size);
      v[i] = 1.0 / std::sqrt(fisher(i, i));
      v[j] += sign / std::sqrt(fisher(j, j));
      of(v, acceleration);
      const double scale = sign / 4.0 * std::sqrt(fisher(i, i) * fisher(j, j));
      for (std::size_t k = 0; k < size; ++k) symbols(k, pair) -= scale * acceleration[k];
    }
  }
  return symbols;
}

double ParametricFamily::efron_curvature(Point theta) const {
  const Scores& at = *remembered_scores(theta);
  const auto probabilities = as_vector(at.probabilities);
  const MatrixXd whitening = factors_of(weighted_gram(at.first, probabilities)).inverse_factor();
  const MatrixXd first = outer(by_node(at.first), whitening);
  MatrixXd rest = by_node(at.second).rowwise() - probabilities.transpose() * by_node(at.second);
  rest -= product(first, product(first.transpose(), probabilities.asDiagonal() * rest));
  // Whitening both indices of each node's form is one linear map.
  const long size = first.cols();
  MatrixXd both(size * size, size * size);
  for (long k = 0; k < size * size; ++k)
    both.block(k % size * size, k / size * size, size, size) =
        whitening(k % size, k / size) * whitening;
  return probabilities.dot(outer(rest, both).rowwise().squaredNorm());
}

}  // namespace fisherflow
