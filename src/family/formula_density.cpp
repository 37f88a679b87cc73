#include "family/formula_density.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {

Matrix values_at(const std::vector<Expr>& formulas, const Matrix& points, double t) {
  Matrix values;
  Program(formulas).evaluate(t, points, values);
  return values;
}

Expr combination(std::span<const Expr> formulas, const VectorXd& coefficients) {
  Expr sum;
  for (Eigen::Index k = 0; k < coefficients.size(); ++k) sum = sum + coefficients[k] * formulas[k];
  return sum;
}

Matrix FormulaDensity::evaluate(const Program& program, const Matrix& points,
                                double outside) const {
  Matrix values;
  program.evaluate(0.0, points, values);
  for (std::size_t n = 0; n < points.columns(); ++n) {
    bool inside = true;
    for (std::size_t i = 0; i < domain_.size(); ++i) {
      inside &= domain_[i].is_periodic() ||
                (points(i, n) >= domain_[i].lower.at && points(i, n) <= domain_[i].upper.at);
    }
    for (std::size_t k = 0; k < values.rows(); ++k) {
      if (!inside || !std::isfinite(values(k, n))) values(k, n) = outside;
    }
  }
  return values;
}

std::vector<double> FormulaDensity::log_density(const Matrix& points) const {
  if (!log_) log_.emplace(std::vector{call(Function::log, {formula()})});
  const Matrix logs = evaluate(*log_, points, -std::numeric_limits<double>::infinity());
  return {logs.values().begin(), logs.values().end()};
}

Matrix FormulaDensity::log_gradient(const Matrix& points) const {
  if (!gradient_) {
    const Expr p = formula();
    std::vector<Expr> slopes;
    for (std::size_t i = 0; i < domain_.size(); ++i) {
      slopes.push_back(call(Function::step, {p}) * derivative(p, Expr::variable(i)) / p);
    }
    gradient_.emplace(slopes);
  }
  return evaluate(*gradient_, points, 0.0);
}

Rule FormulaDensity::quadrature(const Surfaces& surfaces, double refinement) const {
  Rule law = rule(surfaces, refinement);
  const VectorXd positive = as_vector(law.weights).cwiseMax(0.0);
  law.weights = to_vector(positive / positive.sum());
  return law;
}

Moments FormulaDensity::moments() const {
  const TailRule law = rule({}, 1.0);
  const std::size_t d = domain_.size();
  Moments result{{}, Matrix(d, d)};
  std::vector<Eigen::ArrayXd> offsets;
  for (std::size_t i = 0; i < d; ++i) {
    result.mean.push_back(law.mean(law.nodes.row(i)));
    offsets.emplace_back(as_vector(law.nodes.row(i)).array() - result.mean[i]);
    for (std::size_t j = 0; j <= i; ++j) {
      result.covariance(i, j) = result.covariance(j, i) =
          law.total(as_vector(law.weights).array() * offsets[i] * offsets[j]);
    }
  }
  return result;
}

double FormulaDensity::mean_of(const Expr& formula, double t) const {
  // A formula may be sharper than the density, so the nodes are refined until its mean settles.
  const double finest = domain_.size() == 1 ? 64.0 : domain_.size() == 2 ? 4.0 : 1.5;
  const Surfaces surfaces = surfaces_of(formula, t);
  const Program program({formula});
  double before = std::numeric_limits<double>::quiet_NaN();
  for (double refinement = 1.0;; refinement = std::min(finest, 2.0 * refinement)) {
    const TailRule law = rule(surfaces, refinement);
    Matrix values;
    program.evaluate(t, law.nodes, values);
    const double mean = law.mean(values.row(0));
    for (double& value : values.values()) value = std::abs(value);
    const double change = std::abs(mean - before) / (law.mean(values.row(0)) + 1e-30);
    if (std::isnan(mean) || change < 1e-8) return mean;
    if (refinement == finest)
      return change < 1e-3 ? mean : std::numeric_limits<double>::quiet_NaN();
    before = mean;
  }
}

void FormulaDensity::statistics(const Matrix& points, Matrix& values) const {
  if (!scores_) scores_.emplace(scores());
  values = evaluate(*scores_, points, 0.0);
}

std::unique_ptr<Density> FormulaDensity::best_fit(double mass,
                                                  std::span<const double> integrals) const {
  constexpr int most_halvings = 30;
  const Rule law = quadrature({}, 1.0);
  Matrix values;
  statistics(law.nodes, values);
  const MatrixXd table = as_matrix(values);
  const VectorXd means = product(table, as_vector(law.weights));
  Cholesky fisher;
  if (fisher.factor(gram(table, means, as_vector(law.weights)))) {
    const VectorXd gradient = as_vector(integrals) / mass - means;
    VectorXd change = fisher.solve(gradient);
    // No step is longer than 1 in the Fisher metric.
    change /= std::max(1.0, std::sqrt(gradient.dot(change)));
    for (int halving = 0; halving < most_halvings; ++halving, change /= 2.0) {
      if (std::unique_ptr<Density> next = moved(change)) return next;
    }
  }
  throw NumericalError("no step toward the nearest member stays in the family");
}

}  // namespace fisherflow
