// Moments and expectations of a member. One that owes much to the rim of the box, as an infinite
// one would, is NaN.
#include <cmath>
#include <limits>

#include "family/tensor/member.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();

double guarded_mean(std::span<const double> values, const Rule& rule, const Basis& basis) {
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

/// Where a periodic state starts again.
Surfaces seams(const Chart& chart) {
  Expr sum;
  for (const Expr& state : chart.state) sum = sum + state;
  return surfaces_of(sum);
}

}  // namespace

Moments TensorMember::moments() const {
  const Rule law = rule(seams(setting_->chart()));
  const Matrix x = states(law.nodes);
  Moments result = moments_of({x, law.weights});
  auto& [mean, covariance] = result;
  for (std::size_t i = 0; i < mean.size(); ++i) {
    std::vector<double> squares;
    for (const double value : x.row(i)) squares.push_back((value - mean[i]) * (value - mean[i]));
    if (std::isfinite(guarded_mean(squares, law, setting_->basis()))) continue;
    for (std::size_t j = 0; j < mean.size(); ++j) covariance(i, j) = covariance(j, i) = unknown;
    if (std::isnan(guarded_mean(x.row(i), law, setting_->basis()))) mean[i] = unknown;
  }
  return result;
}

double TensorMember::mean_of(const Expr& formula, double t) const {
  const Expr in_chart = substitute(formula, setting_->chart().state);
  const Rule law = rule(surfaces_of(in_chart, t));
  Matrix values;
  Program({in_chart}).evaluate(t, frame_.to_chart(law.nodes), values);
  return guarded_mean(values.row(0), law, setting_->basis());
}

}  // namespace fisherflow
