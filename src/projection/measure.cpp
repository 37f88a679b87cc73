#include "projection/measure.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "projection/layout.hpp"

namespace fisherflow {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

double mean_of(std::span<const double> values, const Rule& rule, const Basis& basis) {
  double sum = 0.0;
  double size = 0.0;
  double rim = 0.0;
  double support = 0.0;
  for (std::size_t n = 0; n < values.size(); ++n) {
    if (values[n] == 0.0 || (!std::isfinite(values[n]) && rule.weights[n] < 1e-10)) continue;
    const double term = rule.weights[n] * values[n];
    sum += term;
    size += std::abs(term);
    support += rule.weights[n];
    if (basis.on_rim(rule.nodes, n)) rim += std::abs(term);
  }
  // The chance of a rare event may well lie on the rim, and is then rightly all but zero.
  return rim > 1e-3 * size && support > 1e-3 ? unknown : sum;
}

double expectation(const Expr& formula, const Member& density, double t) {
  const Expr in_chart = substitute(formula, density.setting().chart().state);
  const Rule rule = density.rule(surfaces_of(in_chart, t));
  Matrix values;
  Program({in_chart}).evaluate(t, density.frame().to_chart(rule.nodes), values);
  return mean_of(values.row(0), rule, density.setting().basis());
}

/// Where a periodic state starts again.
Surfaces seams(const Chart& chart) {
  Expr sum;
  for (const Expr& state : chart.state) sum = sum + state;
  return surfaces_of(sum);
}

}  // namespace

Summary summarise(const Problem& problem, const Member& density, double t) {
  const Rule rule = density.rule(seams(density.setting().chart()));
  const Matrix states = density.states(rule.nodes);
  Summary summary{t, density.mass(), moments_of({states, rule.weights})};
  auto& [mean, covariance] = summary.moments;
  for (std::size_t i = 0; i < mean.size(); ++i) {
    std::vector<double> squares;
    for (const double x : states.row(i)) squares.push_back((x - mean[i]) * (x - mean[i]));
    if (std::isfinite(mean_of(squares, rule, density.setting().basis()))) continue;
    for (std::size_t j = 0; j < mean.size(); ++j) covariance(i, j) = covariance(j, i) = unknown;
    if (std::isnan(mean_of(states.row(i), rule, density.setting().basis()))) mean[i] = unknown;
  }
  for (const Expectation& wanted : problem.expectations) {
    summary.expectations.push_back(density.mass() * expectation(wanted.formula.expr, density, t));
  }
  return summary;
}

Summary summarise_point_start(const Problem& problem) {
  const Model& model = problem.model;
  Summary summary{model.start, 1.0, model.initial.moments};
  for (const Expectation& wanted : problem.expectations) {
    summary.expectations.push_back(
        Program({wanted.formula.expr}).at(model.start, summary.moments.mean)[0]);
  }
  return summary;
}

// |p - q| = 2 max(p - q, 0) + q - p, and the first term vanishes outside the box of p.
double l1_distance(const Member& p, const Member& q) {
  const Rule rule = p.rule();
  const Matrix points = p.states(rule.nodes);
  const std::vector<double> log_p = p.log_density(points);
  const std::vector<double> log_q = q.log_density(points);
  double excess = 0.0;
  for (std::size_t n = 0; n < log_p.size(); ++n) {
    if (!std::isfinite(log_p[n])) continue;
    excess += rule.weights[n] * std::max(0.0, -std::expm1(log_q[n] - log_p[n]));
  }
  return std::max(0.0, 2.0 * p.mass() * excess + q.mass() - p.mass());
}

}  // namespace fisherflow
