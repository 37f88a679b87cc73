#include "numerics/dense.hpp"

#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <Eigen/QR>
#include <cmath>

namespace fisherflow {

MatrixXd gram(const MatrixXd& columns, const VectorXd& centre, const VectorXd& weights,
              double negligible) {
  constexpr Eigen::Index block_size = 128;  // Stays in cache between filling and multiplying.
  MatrixXd sum = MatrixXd::Zero(columns.rows(), columns.rows());
  MatrixXd block(columns.rows(), block_size);
  for (Eigen::Index n = 0; n < columns.cols();) {
    Eigen::Index filled = 0;
    for (; n < columns.cols() && filled < block_size; ++n) {
      if (weights[n] <= negligible) continue;
      block.col(filled++) = std::sqrt(weights[n]) * (columns.col(n) - centre);
    }
    if (filled > 0) sum.selfadjointView<Eigen::Lower>().rankUpdate(block.leftCols(filled));
  }
  return sum.selfadjointView<Eigen::Lower>();
}

bool Cholesky::factor(MatrixXd matrix) {
  lower_ = std::move(matrix);
  return Eigen::LLT<Eigen::Ref<MatrixXd>>(lower_).info() == Eigen::Success &&
         lower_.diagonal().allFinite();
}

MatrixXd Cholesky::solve(MatrixXd right) const {
  const auto substitute = [this](auto&& x) {
    lower_.triangularView<Eigen::Lower>().solveInPlace(x);
    lower_.transpose().triangularView<Eigen::Upper>().solveInPlace(x);
  };
  if (right.cols() == 1) {
    substitute(right.col(0));
  } else {
    substitute(right);
  }
  return right;
}

MatrixXd Cholesky::inverse_factor() const {
  MatrixXd inverse = MatrixXd::Identity(lower_.rows(), lower_.cols());
  lower_.triangularView<Eigen::Lower>().solveInPlace(inverse);
  return inverse;
}

MatrixXd triangular_factor(MatrixXd matrix) {
  const Eigen::HouseholderQR<Eigen::Ref<MatrixXd>> factors(matrix);
  return factors.matrixQR().topRows(matrix.cols()).triangularView<Eigen::Upper>();
}

MatrixXd solve_general(const MatrixXd& matrix, const MatrixXd& right) {
  return matrix.partialPivLu().solve(right);
}

}  // namespace fisherflow
