#include "family/affine_frame.hpp"

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// after + matrix (points - before), for a lower triangular matrix.
Matrix transform(const VectorXd& after, const MatrixXd& matrix, const Matrix& points,
                 const VectorXd& before) {
  Matrix result(points.rows(), points.columns());
  for (Eigen::Index i = 0; i < matrix.rows(); ++i) {
    Eigen::Map<Eigen::ArrayXd> row(result.row(i).data(), std::ssize(result.row(i)));
    for (Eigen::Index j = 0; j <= i; ++j) {
      row += matrix(i, j) * (as_vector(points.row(j)).array() - before[j]);
    }
    row += after[i];
  }
  return result;
}

}  // namespace

Matrix to_matrix(const MatrixXd& matrix) {
  Matrix result(matrix.rows(), matrix.cols());
  Eigen::Map<RowMajor>(result.values().data(), matrix.rows(), matrix.cols()) = matrix;
  return result;
}

std::vector<double> to_vector(const VectorXd& vector) { return {vector.begin(), vector.end()}; }

AffineFrame AffineFrame::of(const VectorXd& mean, const MatrixXd& covariance) {
  Cholesky cholesky;
  if (!cholesky.factor(covariance)) {
    throw NumericalError("the law does not spread in every direction, so it has no density");
  }
  return {mean, AffineFrame{mean, cholesky.inverse_factor()}.inverse()};
}

AffineFrame AffineFrame::of(const Moments& moments) {
  return of(as_vector(moments.mean), as_matrix(moments.covariance));
}

Moments AffineFrame::moments() const {
  return {to_vector(origin), to_matrix(outer(matrix, matrix))};
}

AffineFrame AffineFrame::of(const Matrix& points, const VectorXd& weights) {
  const MatrixXd columns = as_matrix(points);
  const VectorXd shares = weights / weights.sum();
  const VectorXd mean = product(columns, shares);
  return of(mean, gram(columns, mean, shares));
}

// Each round weighs a node down by its distance, beyond about 4.5 deviations.
AffineFrame AffineFrame::of_bulk(const Rule& law) {
  constexpr int most_rounds = 100;
  AffineFrame bulk = of(law.nodes, as_vector(law.weights));
  for (int round = 0; round < most_rounds; ++round) {
    const Matrix z = bulk.from_states(law.nodes);
    const Eigen::ArrayXd squares = as_matrix(z).colwise().squaredNorm().transpose();
    const double before = bulk.matrix.diagonal().prod();
    bulk = of(law.nodes, as_vector(law.weights).array() / (1.0 + squares / 20.0));
    if (bulk.matrix.diagonal().prod() > 0.9 * before) break;
  }
  return bulk;
}

void AffineFrame::square_with(const std::vector<Range>& domain) {
  for (const auto& [lower, upper] : domain) {
    if (std::isfinite(lower.at) || std::isfinite(upper.at)) {
      matrix = matrix.rowwise().norm().eval().asDiagonal();
    }
  }
}

MatrixXd AffineFrame::inverse() const {
  MatrixXd back = MatrixXd::Identity(matrix.rows(), matrix.rows());
  for (Eigen::Index i = 0; i < matrix.rows(); ++i) {
    for (Eigen::Index j = 0; j < i; ++j) back.row(i) -= matrix(i, j) * back.row(j);
    back.row(i) /= matrix(i, i);
  }
  return back;
}

Matrix AffineFrame::to_states(const Matrix& z) const {
  return transform(origin, matrix, z, VectorXd::Zero(origin.size()));
}

Matrix AffineFrame::from_states(const Matrix& x) const {
  return transform(VectorXd::Zero(origin.size()), inverse(), x, origin);
}

Surfaces AffineFrame::pull_back(Surfaces surfaces) const {
  if (!surfaces) return {};
  return [surfaces = std::move(surfaces), frame = *this](const Matrix& z, Matrix& values) {
    surfaces(frame.to_states(z), values);
  };
}

}  // namespace fisherflow
