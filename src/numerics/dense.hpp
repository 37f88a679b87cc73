#pragma once

#include <Eigen/Core>

#include "fisherflow/core/matrix.hpp"

// The costly dense algebra of the families, compiled once.
namespace fisherflow {

using Eigen::MatrixXd;
using Eigen::VectorXd;
using MatrixView = Eigen::Ref<const MatrixXd>;

[[nodiscard]] inline Eigen::Map<const VectorXd> as_vector(std::span<const double> values) {
  return {values.data(), std::ssize(values)};
}

[[nodiscard]] MatrixXd product(const MatrixView& a, const MatrixView& b);

/// a b^T.
[[nodiscard]] MatrixXd outer(const MatrixView& a, const MatrixView& b);

/// a^T diag(weights) b, for many rows and few columns.
[[nodiscard]] MatrixXd weighted_product(const MatrixView& a, std::span<const double> weights,
                                        const MatrixView& b);

/// The sum of weights[n] (c_n - centre) (c_n - centre)^T over the columns c_n. Those with a weight
/// of at most `negligible` are left out.
[[nodiscard]] MatrixXd gram(const MatrixXd& columns, const VectorXd& centre,
                            const VectorXd& weights, double negligible = 0.0);

/// A symmetric matrix as G G^T, with G lower triangular.
class Cholesky {
 public:
  /// Returns false if the matrix is not positive definite.
  [[nodiscard]] bool factor(MatrixXd matrix);

  [[nodiscard]] MatrixXd solve(MatrixXd right) const;
  [[nodiscard]] MatrixXd inverse_factor() const;

 private:
  MatrixXd lower_;
};

/// The upper triangular R of matrix = Q R, for a matrix with no fewer rows than columns.
[[nodiscard]] MatrixXd triangular_factor(MatrixXd matrix);

/// The solution of a small general system.
[[nodiscard]] MatrixXd solve_general(const MatrixXd& matrix, const MatrixXd& right);

}  // namespace fisherflow
