#include "filter/cloud.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

std::vector<double> cloud_quantiles(const Cloud& cloud, std::size_t state,
                                    std::span<const double> levels) {
  // Equal bins find each level, and only the points of those bins are sorted.
  const auto x = cloud.points.row(state);
  const std::size_t bins = x.size() / 16 + 1;
  const auto [lower, upper] = std::ranges::minmax(x);
  if (!std::isfinite(upper - lower)) throw NumericalError("the posterior's points are not finite");
  const double scale = upper > lower ? static_cast<double>(bins) / (upper - lower) : 0.0;
  const auto bin_of = [&, origin = lower](double value) {
    return std::min(static_cast<std::size_t>(scale * (value - origin)), bins - 1);
  };
  std::vector<double> below(bins + 1);
  for (std::size_t k = 0; k < x.size(); ++k) below[bin_of(x[k]) + 1] += std::abs(cloud.weights[k]);
  std::partial_sum(below.begin(), below.end(), below.begin());
  std::vector<bool> is_wanted(bins);
  for (const double level : levels) {
    const auto above = std::lower_bound(below.begin() + 1, below.end() - 1, level * below.back());
    is_wanted[above - below.begin() - 1] = true;
  }
  std::vector<std::pair<double, double>> sorted;
  for (std::size_t k = 0; k < x.size(); ++k) {
    if (!is_wanted[bin_of(x[k])] || cloud.weights[k] == 0.0) continue;
    if (sorted.empty() || sorted.back().first != x[k]) sorted.emplace_back(x[k], 0.0);
    sorted.back().second += std::abs(cloud.weights[k]);
  }
  std::ranges::sort(sorted, {}, &std::pair<double, double>::first);
  std::vector<double> quantiles;
  for (const auto& [value, weight] : sorted) {
    const double sum = below[bin_of(value)] += weight;
    while (quantiles.size() < levels.size() &&
           sum >= (1.0 - 1e-12) * levels[quantiles.size()] * below.back()) {
      quantiles.push_back(value);
    }
  }
  quantiles.resize(levels.size(), upper);
  return quantiles;
}

Moments cloud_moments(const Matrix& points, std::span<const double> weights) {
  const std::size_t d = points.rows();
  Moments moments{std::vector<double>(d), Matrix(d, d)};
  for (std::size_t i = 0; i < d; ++i) {
    const double* const x = points.row(i).data();
    double shift = 0.0;
#pragma omp simd reduction(+ : shift)
    for (std::size_t k = 0; k < weights.size(); ++k) shift += weights[k] * x[k];
    moments.mean[i] = shift;
    for (std::size_t j = 0; j <= i; ++j) {
      const double* const y = points.row(j).data();
      const double centre = moments.mean[j];
      double sum = 0.0;
#pragma omp simd reduction(+ : sum)
      for (std::size_t k = 0; k < weights.size(); ++k) {
        sum += weights[k] * (x[k] - shift) * (y[k] - centre);
      }
      moments.covariance(i, j) = moments.covariance(j, i) = sum;
    }
  }
  return moments;
}

double entropy_gap(const Cloud& cloud) {
  const Matrix root = covariance_root(cloud_moments(cloud.points, cloud.weights).covariance);
  double gap = 0.0;
  for (std::size_t i = 0; i < root.rows(); ++i)
    gap += std::log(root(i, i)) + 0.5 * (1.0 + std::log(2.0 * std::numbers::pi));
  for (std::size_t n = 0; n < cloud.log_density.size(); ++n) {
    if (std::isfinite(cloud.log_density[n])) gap += cloud.weights[n] * cloud.log_density[n];
  }
  return gap;
}

Matrix covariance_root(const Matrix& covariance, Matrix room) {
  const std::size_t d = covariance.rows();
  Matrix root = std::move(room);
  root.reshape(d, d);
  std::ranges::fill(root.values(), 0.0);
  for (std::size_t j = 0; j < d; ++j) {
    for (std::size_t i = j; i < d; ++i) {
      double rest = covariance(i, j);
      for (std::size_t k = 0; k < j; ++k) rest -= root(i, k) * root(j, k);
      if (i == j && !(rest > 1e-14 * std::abs(covariance(j, j)))) break;
      root(i, j) = i == j ? std::sqrt(rest) : rest / root(j, j);
    }
  }
  return root;
}

}  // namespace fisherflow
