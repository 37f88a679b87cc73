#include "numerics/gauss_jacobi.hpp"

#include <Eigen/Eigenvalues>
#include <cmath>
#include <utility>

namespace fisherflow {

// The nodes are the eigenvalues of the Jacobi matrix, and the weights are Christoffel's numbers.
Rule gauss_jacobi(std::size_t count, double b, double a) {
  const auto size = static_cast<Eigen::Index>(count);
  Eigen::VectorXd diagonal(size);
  Eigen::VectorXd beside(size - 1);
  diagonal[0] = (b - a) / (a + b + 2.0);
  for (Eigen::Index k = 1; k < size; ++k) {
    const auto n = static_cast<double>(k);
    const double s = 2.0 * n + a + b;
    const double ratio = k == 1 ? 1.0 : (n + a + b) / (s - 1.0);
    diagonal[k] = (b * b - a * a) / (s * (s + 2.0));
    beside[k - 1] = 2.0 / s * std::sqrt(n * (n + a) * (n + b) * ratio / (s + 1.0));
  }
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> jacobi;
  jacobi.computeFromTridiagonal(diagonal, beside, Eigen::EigenvaluesOnly);
  const double total = std::exp2(a + b + 1.0) * std::beta(a + 1.0, b + 1.0);
  Rule rule{Matrix(1, count), {}};
  for (Eigen::Index n = 0; n < size; ++n) {
    const double u = rule.nodes(0, n) = jacobi.eigenvalues()[n];
    double before = 0.0;
    double now = std::sqrt(std::pow(1.0 + u, b) * std::pow(1.0 - u, a) / total);
    double squares = now * now;
    for (Eigen::Index k = 0; k + 1 < size; ++k) {
      const double next =
          ((u - diagonal[k]) * now - (k > 0 ? beside[k - 1] * before : 0.0)) / beside[k];
      before = std::exchange(now, next);
      squares += now * now;
    }
    rule.weights.push_back(1.0 / squares);
  }
  return rule;
}

}  // namespace fisherflow
