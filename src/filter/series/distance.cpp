#include "filter/series/distance.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "filter/traits.hpp"

namespace fisherflow {
namespace {

/// A deviation of at least what rounding leaves in a number of this size.
double above_rounding(double deviation, double size) {
  return deviation + 1e-10 * std::abs(size) + 1e-150;
}

}  // namespace

void take_larger(std::vector<double>& errors, const std::vector<double>& others) {
  for (std::size_t k = 0; k < std::min(errors.size(), others.size()); ++k) {
    errors[k] = std::max(errors[k], others[k]);
  }
}

EstimateDistance::EstimateDistance(const FilterProblem& problem, double tolerance)
    : problem_(problem), tolerance_(tolerance) {
  const Model& model = problem.signal.model;
  is_random_ = model.initial.kind == InitialLaw::Kind::point
                   ? stirred_states(model.drift, model.diffusion)
                   : std::vector(model.dimension(), true);
  for (const Expr& formula : measured_formulas(problem)) {
    bool varies = false;
    for (std::size_t i = 0; i < is_random_.size(); ++i)
      varies |= is_random_[i] && formula.depends_on(i);
    formula_is_random_.push_back(varies);
  }
}

// Between two bumps, a slight error of the level moves a quantile far. So it may err either way.
double EstimateDistance::of_quantiles(const Estimates& a, const Estimates& judge, std::size_t row,
                                      std::size_t state, double deviation) const {
  const std::size_t levels = a.quantiles.columns() / is_random_.size();
  double worst = 0.0;
  for (std::size_t k = state * levels; k < (state + 1) * levels; ++k) {
    const double miss = a.quantiles(row, k) - judge.quantiles(row, k);
    const double margin = judge.quantile_margins(row, 2 * k + (miss > 0.0 ? 1 : 0));
    worst =
        std::max(worst, std::abs(miss) / std::max(deviation, margin / (margin_share * tolerance_)));
  }
  return worst;
}

double EstimateDistance::of_formulas(const Estimates& a, const Estimates& judge,
                                     std::size_t row) const {
  const std::size_t expectations = a.expectations.columns();
  double worst = 0.0;
  for (std::size_t j = 0; j < formula_is_random_.size(); ++j) {
    if (!formula_is_random_[j]) continue;
    const double spread = std::fmax(a.spreads(row, j), judge.spreads(row, j));
    if (j < expectations) {
      const double mean = judge.expectations(row, j);
      worst =
          std::max(worst, std::abs(a.expectations(row, j) - mean) / above_rounding(spread, mean));
      continue;
    }
    const std::size_t channel = j - expectations;
    const double mean = judge.sensor_means(row, channel);
    const double first = a.sensor_deviations(row, channel);
    const double second = judge.sensor_deviations(row, channel);
    const double unit = above_rounding(std::max(first, second), mean);
    double miss = a.sensor_means(row, channel) - mean;
    if (const double period = problem_.observation.period[channel]; period > 0.0) {
      // A bearing that is spread around its circle has no mean to speak of.
      if (unit > 0.1 * period) continue;
      miss = std::remainder(miss, period);
    }
    // For a Gaussian, the second is the relative change of the standard deviation.
    worst = std::max({worst, std::abs(miss) / unit,
                      std::abs(first * first - second * second) /
                          std::max(2.0 * unit * unit, std::numbers::sqrt2 * spread)});
  }
  return worst;
}

double EstimateDistance::operator()(const Estimates& a, const Estimates& judge,
                                    std::size_t row) const {
  const std::size_t d = is_random_.size();
  const auto first = a.covariances.row(row);
  const auto second = judge.covariances.row(row);
  thread_local std::vector<double> units;
  units.resize(d);
  const auto correlation = [&](const Estimates& of, std::size_t i, std::size_t j) {
    const auto deviation = [&](std::size_t k) {
      return above_rounding(std::sqrt(of.covariances(row, k * d + k)), of.means(row, k));
    };
    return of.covariances(row, i * d + j) / deviation(i) / deviation(j);
  };
  double worst = of_formulas(a, judge, row);
  for (std::size_t i = 0; i < d; ++i) {
    units[i] =
        above_rounding(std::sqrt(std::max(first[i * d + i], second[i * d + i])), a.means(row, i));
    if (!is_random_[i]) continue;
    worst = std::max({worst, std::abs(a.means(row, i) - judge.means(row, i)) / units[i],
                      of_quantiles(a, judge, row, i, units[i])});
    for (std::size_t j = 0; j <= i; ++j) {
      const double change = std::abs(first[i * d + j] - second[i * d + j]);
      if (!is_random_[j]) continue;
      worst = std::max(worst, 0.5 * change / units[i] / units[j]);
      if (j < i) worst = std::max(worst, std::abs(correlation(a, i, j) - correlation(judge, i, j)));
    }
  }
  return worst;
}

std::vector<double> EstimateDistance::rows(const Estimates& a, const Estimates& judge,
                                           double factor) const {
  std::vector<double> distances(a.times.size());
  for (std::size_t k = 0; k < distances.size(); ++k) distances[k] = factor * (*this)(a, judge, k);
  return distances;
}

}  // namespace fisherflow
