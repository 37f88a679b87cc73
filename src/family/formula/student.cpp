#include "family/formula/student.hpp"

#include <cmath>
#include <limits>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

std::vector<Expr> student_statistics(std::size_t states) {
  std::vector<Expr> statistics;
  for (std::size_t i = 0; i < states; ++i) statistics.push_back(Expr::variable(i));
  for (std::size_t i = 0; i < states; ++i) {
    for (std::size_t j = 0; j <= i; ++j) statistics.push_back(statistics[i] * statistics[j]);
  }
  return statistics;
}

std::vector<double> join_triangle(const VectorXd& vector, const MatrixXd& matrix) {
  std::vector<double> values = to_vector(vector);
  for (Eigen::Index i = 0; i < matrix.rows(); ++i) {
    for (Eigen::Index j = 0; j <= i; ++j) values.push_back(matrix(i, j));
  }
  return values;
}

AffineFrame split_triangle(std::span<const double> values, std::size_t states) {
  const auto d = static_cast<Eigen::Index>(states);
  AffineFrame parts{as_vector(values.first(states)), MatrixXd::Zero(d, d)};
  std::size_t next = states;
  for (Eigen::Index i = 0; i < d; ++i) {
    for (Eigen::Index j = 0; j <= i; ++j) parts.matrix(i, j) = values[next++];
  }
  return parts;
}

StudentDensity::StudentDensity(double nu, AffineFrame frame)
    : FormulaDensity(std::vector<Range>(frame.origin.size())), nu_(nu), frame_(std::move(frame)) {}

StudentDensity::StudentDensity(const StudentT& law)
    : StudentDensity(law.nu, {as_vector(law.location), as_matrix(law.factor)}) {}

// The likelihood is greatest where the weights 1 / (nu + |z|^2) give z mean 0 and covariance I.
// This is the EM iteration with Kent, Tyler and Vardi's normalisation, which converges faster.
StudentDensity StudentDensity::nearest(const Rule& law, double nu, FamilyMetric metric) {
  constexpr int most_rounds = 2000;
  AffineFrame frame = AffineFrame::of(law.nodes, as_vector(law.weights));
  if (metric == FamilyMetric::moment) {
    frame.matrix *= std::sqrt((nu - 2.0) / nu);
    return {nu, frame};
  }
  const MatrixXd identity = MatrixXd::Identity(frame.origin.size(), frame.origin.size());
  for (int round = 0; round < most_rounds; ++round) {
    const Matrix z = frame.from_states(law.nodes);
    const Eigen::ArrayXd squares = as_matrix(z).colwise().squaredNorm().transpose();
    const AffineFrame step = AffineFrame::of(z, as_vector(law.weights).array() / (nu + squares));
    frame.origin += product(frame.matrix, step.origin);
    frame.matrix = product(frame.matrix, step.matrix);
    if (step.origin.norm() + (step.matrix - identity).norm() < 1e-10) break;
  }
  return {nu, frame};
}

StudentT StudentDensity::law() const {
  return {nu_, to_vector(frame_.origin), to_matrix(frame_.matrix)};
}

std::vector<Expr> StudentDensity::standardised() const {
  const MatrixXd back = frame_.inverse();
  std::vector<Expr> offsets;
  std::vector<Expr> z;
  for (Eigen::Index i = 0; i < back.rows(); ++i) {
    offsets.push_back(Expr::variable(i) - frame_.origin[i]);
    z.push_back(combination(offsets, back.row(i).head(i + 1)));
  }
  return z;
}

Expr StudentDensity::base() const {
  Expr sum = 1.0;
  for (const Expr& z : standardised()) sum = sum + z * z / nu_;
  return sum;
}

Expr StudentDensity::formula() const {
  const double exponent = -0.5 * (nu_ + static_cast<double>(domain().size()));
  return call(Function::exp, {exponent * call(Function::log, {base()}) - law().log_normaliser()});
}

// With w = (nu + d) / (nu + |z|^2), the score is w z . shift + (w z^T stretch z - tr stretch) / 2.
Expr StudentDensity::score(const VectorXd& shift, const MatrixXd& stretch) const {
  const std::vector<Expr> z = standardised();
  Expr sum = combination(z, shift);
  for (Eigen::Index i = 0; i < shift.size(); ++i) {
    sum = sum + 0.5 * z[i] * combination(z, stretch.col(i));
  }
  return (1.0 + static_cast<double>(z.size()) / nu_) * sum / base() - 0.5 * stretch.trace();
}

TailRule StudentDensity::rule(const Surfaces& surfaces, double refinement) const {
  TailRule law = radial_rule(domain().size(), nu_, refinement, frame_.pull_back(surfaces));
  law.nodes = frame_.to_states(law.nodes);
  return law;
}

Moments StudentDensity::moments() const {
  constexpr double none = std::numeric_limits<double>::quiet_NaN();
  return {to_vector(frame_.origin * (nu_ > 1.0 ? 1.0 : none)),
          to_matrix(outer(frame_.matrix, frame_.matrix) * (nu_ > 2.0 ? nu_ / (nu_ - 2.0) : none))};
}

// A marginal is a t law with the same nu, and one of few states has nodes that follow kinks.
double StudentDensity::mean_of(const Expr& formula, double t) const {
  std::vector<Eigen::Index> used;
  std::vector<Expr> renamed;
  for (std::size_t i = 0; i < domain().size(); ++i) {
    renamed.push_back(Expr::variable(used.size()));
    if (formula.depends_on(i)) used.push_back(static_cast<Eigen::Index>(i));
  }
  if (used.empty()) return Program({formula}).at(t, {})[0];
  const MatrixXd rows = frame_.matrix(used, Eigen::indexing::all);
  const StudentDensity marginal(nu_, AffineFrame::of(frame_.origin(used), outer(rows, rows)));
  return marginal.FormulaDensity::mean_of(substitute(formula, renamed), t);
}

// The parameters move the frame to origin + matrix shift and matrix (I + triangle).
std::vector<Expr> StudentDensity::scores() const {
  const std::size_t count = student_statistics(domain().size()).size();
  std::vector<Expr> formulas;
  for (std::size_t k = 0; k < count; ++k) {
    std::vector<double> unit(count);
    unit[k] = 1.0;
    const auto [shift, triangle] = split_triangle(unit, domain().size());
    formulas.push_back(score(shift, triangle + triangle.transpose()));
  }
  return formulas;
}

std::unique_ptr<Density> StudentDensity::moved(const VectorXd& change) const {
  auto [shift, triangle] = split_triangle(to_vector(change), domain().size());
  triangle.diagonal() = triangle.diagonal().array().exp();
  return std::make_unique<StudentDensity>(
      nu_,
      AffineFrame{frame_.origin + product(frame_.matrix, shift), product(frame_.matrix, triangle)});
}

}  // namespace fisherflow
