#include "grid/mesh/closure.hpp"

#include <Eigen/LU>
#include <Eigen/QR>
#include <cmath>

namespace fisherflow {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

MatrixXd banded(const std::array<double, 5>& weights, double parity, Index size) {
  MatrixXd matrix = MatrixXd::Zero(size, size);
  for (Index k = 0; k < 5; ++k) {
    matrix.diagonal(-k).setConstant(parity * weights.at(k));
    matrix.diagonal(k).setConstant(weights.at(k));
  }
  return matrix;
}

/// Changes Q and H as little as makes D exact for quartics. With 9 rows, the spectral radius stays
/// within 1% of the interior's.
void fit_derivative(MatrixXd& q, VectorXd& norm) {
  constexpr Index rows = wall_rows;
  constexpr Index powers = 5;
  const VectorXd x =
      VectorXd::LinSpaced(q.rows(), 0, static_cast<double>(q.rows() - 1)).array() / 4 - 1;
  // Unknown (i, j) is the change of Q(i, j) and -Q(j, i) below the diagonal, and of H(i) on it.
  const auto unknown = [](Index i, Index j) { return i * (i + 1) / 2 + j; };
  MatrixXd system = MatrixXd::Zero(powers * rows, unknown(rows, 0));
  VectorXd miss(powers * rows);
  VectorXd power = VectorXd::Ones(q.rows());
  VectorXd slope = VectorXd::Zero(q.rows());
  for (Index k = 0; k < powers; ++k) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < rows; ++j) {
        const double entry = j < i ? power(j) : -power(j);
        system(k * rows + i, unknown(std::max(i, j), std::min(i, j))) = i == j ? -slope(i) : entry;
      }
      miss(k * rows + i) = slope(i) - q.row(i).dot(power);
    }
    slope = power * (static_cast<double>(k + 1) / 4);
    power = power.cwiseProduct(x);
  }
  Eigen::CompleteOrthogonalDecomposition<MatrixXd> solver;
  const VectorXd change = solver.setThreshold(1e-12).compute(system).solve(miss);
  for (Index i = 0; i < rows; ++i) {
    norm(i) += change(unknown(i, i));
    for (Index j = 0; j < i; ++j) {
      q(i, j) += change(unknown(i, j));
      q(j, i) -= change(unknown(i, j));
    }
  }
}

Matrix corner_of(const MatrixXd& matrix) {
  Matrix corner(wall_width, wall_width);
  for (Index i = 0; i < wall_width; ++i) {
    for (Index j = 0; j < wall_width; ++j) corner(i, j) = matrix(i, j);
  }
  return corner;
}

WallClosure make_wall_closure() {
  constexpr Index size = 3 * Index{wall_width};
  const MatrixXd first = banded(first_difference, -1.0, size);
  MatrixXd q = first;
  q(0, 0) = -0.5;
  VectorXd norm = VectorXd::Ones(size);
  fit_derivative(q, norm);
  const MatrixXd inverse_norm = norm.cwiseInverse().asDiagonal();
  const MatrixXd transport = q.transpose() * inverse_norm;

  // The narrow second difference is D^T D plus these multiples of the squared differences of orders
  // 5 to 8.
  constexpr std::array<double, 4> remainder{1.0 / 350, 1.0 / 2520, 1.0 / 14700, 1.0 / 78400};
  MatrixXd stiffness = transport * q;
  MatrixXd difference = MatrixXd::Identity(size, size);
  for (Index order = 1; order <= 8; ++order) {
    difference = (difference.bottomRows(size - order) - difference.topRows(size - order)).eval();
    if (order >= 5)
      stiffness += remainder.at(order - 5) * MatrixXd(difference.transpose()) * difference;
  }
  return {{norm.data(), norm.data() + wall_rows},
          corner_of(transport + first),
          corner_of(q * inverse_norm - first),
          corner_of(-stiffness * inverse_norm - banded(second_difference, 1.0, size))};
}

}  // namespace

const WallClosure& wall_closure() {
  static const WallClosure closure = make_wall_closure();
  return closure;
}

std::vector<double> odd_quadrature() {
  // Euler and Maclaurin: for x^k the midpoint rule lacks B_(k+1)(1/2) / (k + 1).
  const VectorXd lacking{{-1.0 / 24, 7.0 / 960, -31.0 / 8064, 127.0 / 30720}};
  MatrixXd powers(4, 4);
  for (int k = 0; k < 4; ++k) {
    for (int i = 0; i < 4; ++i) powers(k, i) = std::pow(i + 0.5, 2 * k + 1);
  }
  const VectorXd weights = powers.partialPivLu().solve(lacking).array() + 1.0;
  return {weights.begin(), weights.end()};
}

std::vector<double> mirror_norm(double exponent) {
  // By this node the ratio is 1 to about 1e-11.
  constexpr int size = 20;
  MatrixXd system = MatrixXd::Zero(size, size);
  VectorXd known = VectorXd::Zero(size);
  for (int j = 0; j < size + 4; ++j) {
    const double density = std::pow(j + 0.5, exponent);
    for (int k = -4; k <= 4; ++k) {
      const int i = j + k < 0 ? -1 - j - k : j + k;
      const double weight =
          second_difference.at(std::abs(k)) +
          (k < 0 ? -1.0 : 1.0) * first_difference.at(std::abs(k)) * exponent / (j + 0.5);
      if (i < size && j < size) system(i, j) += weight * density;
      if (i < size && j >= size) known(i) -= weight * density;
    }
  }
  const VectorXd ratio = system.partialPivLu().solve(known);
  return {ratio.begin(), ratio.end()};
}

}  // namespace fisherflow
