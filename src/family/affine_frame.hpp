#pragma once

#include <vector>

#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/quadrature.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

[[nodiscard]] inline Eigen::Map<const RowMajor> as_matrix(const Matrix& matrix) {
  return {matrix.values().data(), static_cast<Eigen::Index>(matrix.rows()),
          static_cast<Eigen::Index>(matrix.columns())};
}

[[nodiscard]] Matrix to_matrix(const MatrixXd& matrix);
[[nodiscard]] std::vector<double> to_vector(const VectorXd& vector);

/// x = origin + matrix z in any number of states, with a lower triangular matrix.
struct AffineFrame {
  VectorXd origin;
  MatrixXd matrix;

  /// The one in which a law of this mean and covariance has mean 0 and covariance I.
  /// @throws NumericalError if the covariance is singular.
  [[nodiscard]] static AffineFrame of(const VectorXd& mean, const MatrixXd& covariance);

  [[nodiscard]] static AffineFrame of(const Moments& moments);

  /// The same for `points` with weights of any positive sum.
  [[nodiscard]] static AffineFrame of(const Matrix& points, const VectorXd& weights);

  /// The same for the middle of a law, which has a covariance however heavy the tails are.
  [[nodiscard]] static AffineFrame of_bulk(const Rule& law);

  /// Takes out the shear if there is a bound, which then lies along an axis of z.
  void square_with(const std::vector<Range>& domain);

  /// Of x, if z has mean 0 and covariance I.
  [[nodiscard]] Moments moments() const;

  [[nodiscard]] MatrixXd inverse() const;
  [[nodiscard]] Matrix to_states(const Matrix& z) const;
  [[nodiscard]] Matrix from_states(const Matrix& x) const;

  /// Surfaces that are given in x, as functions of z.
  [[nodiscard]] Surfaces pull_back(Surfaces surfaces) const;
};

}  // namespace fisherflow
