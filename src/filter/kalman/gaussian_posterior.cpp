#include "filter/kalman/gaussian_posterior.hpp"

#include <algorithm>
#include <array>

#include <cmath>
#include <map>
#include <numbers>

#include "filter/cloud.hpp"
#include "fisherflow/numerics/normal.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

const double log_root_two_pi = 0.5 * std::log(2.0 * std::numbers::pi);

void add_multiple(double factor, std::span<const double> terms, std::span<double> sums) {
#pragma omp simd
  for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += factor * terms[k];
}

/// For the standard normal law: a product of Gauss rules, or in many states one of degree 3.
Rule standard_rule(std::size_t d) {
  constexpr std::array<std::size_t, 7> orders{32, 14, 8, 6, 4, 3, 3};
  if (d <= orders.size()) return tensor_product(std::vector(d, gauss_hermite(orders.at(d - 1))));
  Rule rule{Matrix(d, 2 * d), std::vector<double>(2 * d, 0.5 / static_cast<double>(d))};
  for (std::size_t i = 0; i < d; ++i) {
    rule.nodes(i, i) = std::sqrt(static_cast<double>(d));
    rule.nodes(i, d + i) = -rule.nodes(i, i);
  }
  return rule;
}

}  // namespace

template <class Base>
void GaussianPosterior<Base>::fill_cloud(Cloud& cloud) const {
  const std::size_t d = gaussian.mean.size();
  thread_local std::map<std::size_t, Rule> rules;
  if (!rules.contains(d)) rules.emplace(d, standard_rule(d));
  const Rule& rule = rules.at(d);
  const Matrix root = covariance_root(gaussian.covariance);
  cloud.weights = rule.weights;
  cloud.points.reshape(d, rule.weights.size());
  for (std::size_t i = 0; i < d; ++i) {
    std::ranges::fill(cloud.points.row(i), gaussian.mean[i]);
    for (std::size_t j = 0; j <= i; ++j)
      add_multiple(root(i, j), rule.nodes.row(j), cloud.points.row(i));
  }
  cloud.log_density = log_density(cloud.points);
}

template <class Base>
std::vector<double> GaussianPosterior<Base>::log_density(const Matrix& points) const {
  const Matrix root = covariance_root(gaussian.covariance);
  std::vector<double> logs(points.columns());
  Matrix z = points;
  for (std::size_t i = 0; i < z.rows(); ++i) {
    if (root(i, i) == 0.0) return {};
    const double log_scale = std::log(root(i, i)) + log_root_two_pi;
    const std::span<double> row = z.row(i);
    const double mean = gaussian.mean[i];
    for (double& value : row) value -= mean;
    for (std::size_t j = 0; j < i; ++j) add_multiple(-root(i, j), z.row(j), row);
    const double scale = 1.0 / root(i, i);
    for (std::size_t k = 0; k < row.size(); ++k) {
      row[k] *= scale;
      logs[k] -= 0.5 * row[k] * row[k] + log_scale;
    }
  }
  return logs;
}

template <class Base>
Matrix GaussianPosterior<Base>::quantiles(std::span<const double> levels) const {
  Matrix result(gaussian.mean.size(), levels.size());
  if (!std::ranges::equal(levels, levels_)) {
    levels_.assign(levels.begin(), levels.end());
    scores_.resize(levels.size());
    std::ranges::transform(levels, scores_.begin(), normal_quantile);
  }
  for (std::size_t k = 0; k < levels.size(); ++k) {
    const double z = scores_[k];
    for (std::size_t i = 0; i < result.rows(); ++i) {
      result(i, k) = gaussian.mean[i] + z * std::sqrt(std::max(gaussian.covariance(i, i), 0.0));
    }
  }
  return result;
}

template <class Base>
std::vector<double> GaussianPosterior<Base>::marginal_density(std::size_t state,
                                                              std::span<const double> x) const {
  const double width = std::sqrt(gaussian.covariance(state, state));
  std::vector<double> density;
  for (const double value : x) {
    density.push_back(normal_density((value - gaussian.mean[state]) / width) / width);
  }
  return density;
}

template class GaussianPosterior<Posterior>;
template class GaussianPosterior<Filter>;

}  // namespace fisherflow
