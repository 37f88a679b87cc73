#include "fisherflow/geometry/orlicz.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

/// In forms that neither cancel near 0 nor overflow.
double log_young(double x, Young young) {
  x = std::abs(x);
  if (young == Young::cosh) return x - std::numbers::ln2 + 2.0 * std::log(-std::expm1(-x));
  return std::log(x) + std::log(std::asinh(x) - x / (1.0 + std::hypot(1.0, x)));
}

double norm(std::span<const double> log_weights, std::span<const double> u, Young young) {
  double size = 0.0;
  for (std::size_t n = 0; n < u.size(); ++n) {
    if (std::isinf(log_weights[n])) continue;
    if (!std::isfinite(u[n])) return INFINITY;
    size = std::max(size, std::abs(u[n]) * std::exp(log_weights[n] / 2.0));
  }
  if (size == 0.0) return 0.0;
  const auto shortfall = [&](double log_rho) {
    double sum = 0.0;
    const double rho = std::exp(log_rho);
    for (std::size_t n = 0; n < u.size(); ++n) {
      sum += std::exp(std::min(log_weights[n] + log_young(u[n] / rho, young), 10.0));
    }
    return 1.0 - sum;
  };
  return std::exp(rising_root(shortfall, std::log(size), 1.0));
}

/// On panels that widen outward, to `reach`.
double gaussian_norm(const Expr& u, std::size_t variables, Young young, double reach) {
  constexpr double core = 3.0;
  const int panels = std::array{100, 10, 6}.at(variables - 1);
  const double growth = std::array{1.2, 10.0, 100.0}.at(variables - 1);
  std::vector<double> edges{-reach, reach};
  for (int k = -panels; k <= panels; ++k) edges.push_back(std::sinh(k * core / panels));
  for (double x = growth * std::sinh(core); x < reach; x *= growth)
    edges.insert(edges.end(), {-x, x});
  std::ranges::sort(edges);
  const Program kinks(switches(u));
  Surfaces surfaces;
  if (kinks.outputs() > 0)
    surfaces = [&](const Matrix& x, Matrix& values) { kinks.evaluate(0.0, x, values); };
  Rule rule = piecewise_rule(std::vector(variables, edges), variables == 3 ? 4 : 8, surfaces);
  for (std::size_t n = 0; n < rule.weights.size(); ++n) {
    rule.weights[n] = std::log(rule.weights[n]);
    for (std::size_t i = 0; i < variables; ++i) {
      rule.weights[n] -= 0.5 * (std::pow(rule.nodes(i, n), 2) + std::log(2.0 * std::numbers::pi));
    }
  }
  Matrix values;
  Program({u}).evaluate(0.0, rule.nodes, values);
  return norm(rule.weights, values.values(), young);
}

}  // namespace

double luxemburg_norm(std::span<const double> q, std::span<const double> u, Young young) {
  std::vector<double> logs;
  for (const double probability : q) logs.push_back(std::log(probability));
  return norm(logs, u, young);
}

double orlicz_sobolev_norm(std::span<const double> q, std::span<const double> u,
                           const Matrix& slopes, Young young) {
  double sum = luxemburg_norm(q, u, young);
  for (std::size_t i = 0; i < slopes.rows(); ++i) sum += luxemburg_norm(q, slopes.row(i), young);
  return sum;
}

double gaussian_luxemburg_norm(const Expr& u, std::size_t variables, Young young) {
  // A norm that is infinite grows with the reach. Under the conjugate function only a growth like
  // exp(x^2 / 2) does that, and smaller exponentials must not overflow.
  const auto [near, far] = young == Young::cosh ? std::pair(1e4, 1e8) : std::pair(20.0, 35.0);
  const double value = gaussian_norm(u, variables, young, far);
  return value > 1.01 * gaussian_norm(u, variables, young, near) ? INFINITY : value;
}

double gaussian_orlicz_sobolev_norm(const Expr& u, std::size_t variables, Young young) {
  double sum = gaussian_luxemburg_norm(u, variables, young);
  for (std::size_t i = 0; i < variables; ++i) {
    sum += gaussian_luxemburg_norm(derivative(u, Expr::variable(i)), variables, young);
  }
  return sum;
}

}  // namespace fisherflow
