#include "fisherflow/numerics/quadrature.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <utility>

#include "numerics/gauss_jacobi.hpp"

namespace fisherflow {
namespace {

struct Recurrence {
  double newton_step = 0.0;  ///< p_n / p_n'.
  double squares = 0.0;      ///< p_0^2 + ... + p_(n-1)^2.
};

/// Runs (x - a_k) p_k = b_k p_(k+1) + b_(k-1) p_(k-1), from p_0 = 1, to the end of `b`.
Recurrence recur(const Eigen::VectorXd& a, const Eigen::VectorXd& b, double x) {
  double before = 0.0;
  double value = 1.0;
  double slope_before = 0.0;
  double slope = 0.0;
  double squares = 0.0;
  for (Eigen::Index k = 0; k < b.size(); ++k) {
    const double back = k == 0 ? 0.0 : b[k - 1];
    const double scale = 1.0 / b[k];
    squares += value * value;
    slope_before = std::exchange(slope, (value + (x - a[k]) * slope - back * slope_before) * scale);
    before = std::exchange(value, ((x - a[k]) * value - back * before) * scale);
  }
  return {.newton_step = value / slope, .squares = squares};
}

/// The Gauss rule of a weight of total `mass`, whose orthonormal polynomials have that recurrence.
/// The nodes are the eigenvalues of the Jacobi matrix. The weights come from Christoffel's sum,
/// which unlike the eigenvectors keeps the relative accuracy of tiny weights.
Rule gauss_rule(const Eigen::VectorXd& a, const Eigen::VectorXd& b, double mass) {
  const auto count = static_cast<std::size_t>(a.size());
  Rule rule{Matrix(1, count), std::vector<double>(count)};
  if (count == 0) return rule;
  Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> jacobi;
  jacobi.computeFromTridiagonal(a, b.head(a.size() - 1), Eigen::EigenvaluesOnly);
  const bool is_symmetric = a.isZero(0.0);
  for (std::size_t i = is_symmetric ? count / 2 : 0; i < count; ++i) {
    const std::size_t mirror = is_symmetric ? count - 1 - i : i;
    double x =
        is_symmetric && i == mirror ? 0.0 : jacobi.eigenvalues()[static_cast<Eigen::Index>(i)];
    // The polynomials overflow only where the weight underflows.
    if (const double step = recur(a, b, x).newton_step; std::isfinite(step)) x -= step;
    const double squares = recur(a, b, x).squares;
    rule.nodes(0, mirror) = -x;
    rule.nodes(0, i) = x;
    rule.weights[i] = rule.weights[mirror] = std::isfinite(squares) ? mass / squares : 0.0;
  }
  return rule;
}

/// `coupling(k)` is b_(k-1).
Rule symmetric_gauss(std::size_t count, double mass,
                     const std::function<double(double)>& coupling) {
  const auto n = static_cast<Eigen::Index>(count);
  return gauss_rule(Eigen::VectorXd::Zero(n),
                    Eigen::VectorXd::LinSpaced(n, 1.0, static_cast<double>(n)).unaryExpr(coupling),
                    mass);
}

}  // namespace

Rule gauss_legendre(std::size_t count) {
  thread_local std::map<std::size_t, Rule> known;  // Small rules are asked for again and again.
  Rule& rule = known[count];
  if (rule.weights.empty()) {
    rule = symmetric_gauss(count, 2.0, [](double k) { return k / std::sqrt(4.0 * k * k - 1.0); });
  }
  return rule;
}

Rule gauss_hermite(std::size_t count) {
  return symmetric_gauss(count, 1.0, [](double k) { return std::sqrt(k); });
}

Rule gauss_gegenbauer(std::size_t count, double power) {
  const double mass =
      std::sqrt(std::numbers::pi) * std::tgamma(power + 1.0) / std::tgamma(power + 1.5);
  return symmetric_gauss(count, mass, [power](double k) {
    return std::sqrt(k * (k + 2.0 * power) / (4.0 * (k + power) * (k + power) - 1.0));
  });
}

Rule gauss_jacobi(std::size_t count, double b, double a) {
  Eigen::VectorXd diagonal(count);
  Eigen::VectorXd beside(count);
  for (Eigen::Index k = 0; k < diagonal.size(); ++k) {
    const auto n = static_cast<double>(k + 1);
    const double s = 2.0 * n + a + b;
    const double ratio = k == 0 ? 1.0 : (n + a + b) / (s - 1.0);
    diagonal[k] = k == 0 ? (b - a) / s : (b * b - a * a) / (s * (s - 2.0));
    beside[k] = 2.0 / s * std::sqrt(n * (n + a) * (n + b) * ratio / (s + 1.0));
  }
  Rule rule = gauss_rule(diagonal, beside, 1.0);
  const double log_mass = (a + b + 1.0) * std::numbers::ln2 + std::lgamma(a + 1.0) +
                          std::lgamma(b + 1.0) - std::lgamma(a + b + 2.0);
  for (std::size_t n = 0; n < count; ++n) {
    const double u = rule.nodes(0, n);
    rule.weights[n] *= std::exp(log_mass - b * std::log1p(u) - a * std::log1p(-u));
  }
  return rule;
}

Rule tensor_product(const std::vector<Rule>& factors) {
  std::size_t total = 1;
  for (const Rule& factor : factors) total *= factor.weights.size();
  Rule product{Matrix(factors.size(), total), std::vector<double>(total, 1.0)};
  if (total == 0) return product;
  std::size_t run = total;  // How many nodes in a row share this coordinate.
  for (std::size_t axis = 0; axis < factors.size(); ++axis) {
    const Rule& factor = factors[axis];
    run /= factor.weights.size();
    for (std::size_t next = 0; next < total;) {
      for (std::size_t i = 0; i < factor.weights.size(); ++i) {
        for (const std::size_t end = next + run; next < end; ++next) {
          product.nodes(axis, next) = factor.nodes(0, i);
          product.weights[next] *= factor.weights[i];
        }
      }
    }
  }
  return product;
}

}  // namespace fisherflow
