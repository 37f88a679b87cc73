#include "family/formula/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {

std::vector<Expr> expressions_of(std::span<const Formula> formulas) {
  std::vector<Expr> expressions;
  for (const Formula& formula : formulas) expressions.push_back(formula.expr);
  return expressions;
}

// Gram-Schmidt, twice over: unlike a Cholesky factor, it does not square the condition number.
FormulaTable orthonormal_table(std::span<const Formula> formulas, const Matrix& nodes,
                               const VectorXd& weights, double least) {
  const std::vector<Expr> expressions = expressions_of(formulas);
  Matrix values = values_at(expressions, nodes);
  Eigen::Map<RowMajor> rows(values.values().data(), std::ssize(formulas), weights.size());
  MatrixXd mixing = MatrixXd::Identity(rows.rows(), rows.rows());
  const auto inner = [&](Eigen::Index j, Eigen::Index k) {
    return (rows.row(j).array() * weights.transpose().array() * rows.row(k).array()).sum();
  };
  for (Eigen::Index k = 0; k < rows.rows(); ++k) {
    if (!rows.row(k).allFinite()) {
      throw InputError(formulas[k].place + ": the formula is not finite all over the domain");
    }
    const double before = std::sqrt(inner(k, k));
    for (Eigen::Index step = 0; step < 2 * k; ++step) {
      const double overlap = inner(step % k, k);
      rows.row(k) -= overlap * rows.row(step % k);
      mixing.row(k) -= overlap * mixing.row(step % k);
    }
    const double norm = std::sqrt(inner(k, k));
    if (!(norm > least * before)) {
      throw InputError(formulas[k].place +
                       ": the formula is linearly dependent on those before it, or too nearly so "
                       "where the mass is; powers do better about the mean, as in (x - 100)^2");
    }
    rows.row(k) /= norm;
    mixing.row(k) /= norm;
  }
  FormulaTable table{rows, {}, mixing};
  for (std::size_t i = 0; i < nodes.rows(); ++i) {
    std::vector<Expr> slopes;
    for (const Expr& formula : expressions)
      slopes.push_back(derivative(formula, Expr::variable(i)));
    values = values_at(slopes, nodes);
    for (double& slope : values.values()) slope = std::isfinite(slope) ? slope : 0.0;
    table.slopes.push_back(product(mixing, as_matrix(values)));
  }
  return table;
}

Surfaces surfaces_with(std::span<const Expr> formulas, double t, Surfaces more) {
  std::vector<Expr> kinks;
  for (const Expr& formula : formulas) {
    for (const Expr& kink : switches(formula)) {
      if (kink.depends_on_variables() && std::ranges::count(kinks, kink) == 0)
        kinks.push_back(kink);
    }
  }
  if (kinks.empty()) return more;
  return [program = Program(kinks), t, more = std::move(more)](const Matrix& at, Matrix& values) {
    program.evaluate(t, at, values);
    if (!more) return;
    Matrix others;
    more(at, others);
    MatrixXd both(values.rows() + others.rows(), at.columns());
    both << as_matrix(values), as_matrix(others);
    values = to_matrix(both);
  };
}

void require_periodic(std::span<const Formula> formulas, const Model& model) {
  constexpr std::size_t samples = 17;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const auto& [lower, upper] = model.domain[i];
    if (!model.domain[i].is_periodic()) continue;
    Matrix line(model.dimension(), samples);
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      std::ranges::fill(line.row(j), model.initial.moments.mean[j]);
    }
    std::ranges::copy(VectorXd::LinSpaced(samples, lower.at, upper.at).eval(), line.row(i).begin());
    const Matrix values = values_at(expressions_of(formulas), line);
    for (std::size_t k = 0; k < formulas.size(); ++k) {
      const double gap = std::abs(values(k, 0) - values(k, samples - 1));
      if (gap <= 1e-8 * as_vector(values.row(k)).lpNorm<Eigen::Infinity>()) continue;
      throw InputError(
          fmt::format("{}: the formula must be periodic in {}", formulas[k].place, model.state[i]));
    }
  }
}

}  // namespace fisherflow
