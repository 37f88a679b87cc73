#include "fisherflow/family/density.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

Moments Density::moments() const { return moments_of(quadrature()); }

double Density::mean_of(const Expr& formula, double t) const {
  const Rule rule = quadrature(surfaces_of(formula, t), 1.0);
  Matrix values;
  Program({formula}).evaluate(t, rule.nodes, values);
  return as_vector(values.row(0)).dot(as_vector(rule.weights));
}

Moments moments_of(const Rule& law) {
  const std::size_t d = law.nodes.rows();
  const auto weights = as_vector(law.weights).array();
  const auto offsets = [&](std::size_t i, double from) {
    return as_vector(law.nodes.row(i)).array() - from;
  };
  Moments moments{std::vector(d, 0.0), Matrix(d, d)};
  for (std::size_t i = 0; i < d; ++i) {
    // A second pass recovers what a mean far from zero loses to rounding.
    for (int pass = 0; pass < 2; ++pass) {
      moments.mean[i] += (weights * offsets(i, moments.mean[i])).sum();
    }
    for (std::size_t j = 0; j <= i; ++j) {
      moments.covariance(i, j) = moments.covariance(j, i) =
          (weights * offsets(i, moments.mean[i]) * offsets(j, moments.mean[j])).sum();
    }
  }
  return moments;
}

// |p - q| = 2 max(p - q, 0) + q - p, and the first term vanishes outside the box of p.
double l1_distance(const Density& p, const Density& q) {
  constexpr double negligible = 1e-20;  // Half the nodes of a box hold less each.
  const Rule all = p.quadrature();
  const auto count = static_cast<std::size_t>(
      std::ranges::count_if(all.weights, [](double weight) { return weight > negligible; }));
  Rule rule{Matrix(all.nodes.rows(), count), {}};
  for (std::size_t n = 0; n < all.weights.size(); ++n) {
    if (!(all.weights[n] > negligible)) continue;
    for (std::size_t i = 0; i < all.nodes.rows(); ++i)
      rule.nodes(i, rule.weights.size()) = all.nodes(i, n);
    rule.weights.push_back(all.weights[n]);
  }
  const std::vector<double> log_p = p.log_density(rule.nodes);
  const std::vector<double> log_q = q.log_density(rule.nodes);
  double excess = 0.0;
  for (std::size_t n = 0; n < log_p.size(); ++n) {
    if (std::isfinite(log_p[n]) && log_q[n] < log_p[n])
      excess -= rule.weights[n] * std::expm1(log_q[n] - log_p[n]);
  }
  return std::max(0.0, 2.0 * p.mass() * excess + q.mass() - p.mass());
}

}  // namespace fisherflow
