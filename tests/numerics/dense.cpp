#include "numerics/dense.hpp"

#include <gtest/gtest.h>

#include <random>

namespace fisherflow {
namespace {

// The shapes leave every kind of partial tile, and the blocks have strides of their own.
TEST(Dense, ProductsAgreeWithPlainSums) {
  std::mt19937 random(1);
  const auto size = [&] { return std::uniform_int_distribution<Eigen::Index>(1, 70)(random); };
  const auto draw = [&](Eigen::Index rows, Eigen::Index columns) {
    MatrixXd matrix(rows, columns);
    for (double& entry : matrix.reshaped()) entry = std::normal_distribution()(random);
    return matrix;
  };
  const auto expect_near = [](const MatrixXd& found, const MatrixXd& exact) {
    EXPECT_LT((found - exact).norm(), 1e-13 * (1.0 + exact.norm()));
  };
  for (int trial = 0; trial < 200; ++trial) {
    const Eigen::Index rows = trial == 0 ? 9001 : size();
    const MatrixXd padded = draw(rows + 3, size());
    const auto a = padded.middleRows(1, rows);
    const MatrixXd b = draw(a.cols(), size());
    const MatrixXd c = draw(rows, size());
    const VectorXd weights = draw(rows, 1);
    const MatrixXd weighted = a.transpose() * weights.asDiagonal();
    const std::span<const double> span(weights.data(), weights.size());
    expect_near(product(a, b), a.lazyProduct(b));
    expect_near(outer(a, b.transpose()), a.lazyProduct(b));
    expect_near(weighted_product(a, span, c), weighted.lazyProduct(c));
    expect_near(weighted_product(a, span, a), weighted.lazyProduct(a));
  }
}

}  // namespace
}  // namespace fisherflow
