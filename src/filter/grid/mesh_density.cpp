#include "filter/grid/mesh_density.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "filter/cell_quantiles.hpp"
#include "filter/cloud.hpp"
#include "filter/marginal.hpp"

namespace fisherflow {
namespace {

constexpr double least_weight = 1e-18;

/// The sum of `values` times the product of the weights of each axis from `state` on.
double contract(const Mesh& mesh, std::span<const NodeWeights> weights, const double* values,
                std::size_t state) {
  const NodeWeights& own = weights[state];
  const std::size_t stride = mesh.stride(state);
  double sum = 0.0;
  for (int k = 0; k < own.count; ++k) {
    const double* const line = values + mesh.axis(state).node_at(own.first + k) * stride;
    sum += own.weights[k] *
           (state + 1 == weights.size() ? *line : contract(mesh, weights, line, state + 1));
  }
  return sum;
}

}  // namespace

Moments MeshDensity::moments() const {
  const Matrix& points = mesh_.points();
  if (std::ranges::none_of(domain(), &Range::is_periodic)) return cloud_moments(points, weights_);
  // A periodic state jumps at its seam. The corrections for that move a little weight of the nodes
  // beside the seam to their images beyond the other end.
  std::vector<std::vector<double>> rows;
  for (std::size_t i = 0; i < points.rows(); ++i)
    rows.emplace_back(points.row(i).begin(), points.row(i).end());
  std::vector<double> weights(weights_.begin(), weights_.end());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Range& range = domain()[i];
    const std::size_t count = mesh_.extents()[i].points;
    for (std::size_t k = 0; k < weights_.size() && range.is_periodic(); ++k) {
      const std::size_t place = k / mesh_.stride(i) % count;
      const std::size_t depth = std::min(place, count - 1 - place);
      if (depth >= midpoint_end_weights.size()) continue;
      weights.push_back(midpoint_end_weights.at(depth) * weights_[k]);
      weights[k] -= weights.back();
      for (std::size_t j = 0; j < rows.size(); ++j) rows[j].push_back(points(j, k));
      rows[i].back() += (depth == place ? 1.0 : -1.0) * (range.upper.at - range.lower.at);
    }
  }
  Matrix all(rows.size(), weights.size());
  for (std::size_t i = 0; i < rows.size(); ++i) std::ranges::copy(rows[i], all.row(i).begin());
  return cloud_moments(all, weights);
}

void MeshDensity::fill_cloud(Cloud& cloud) const {
  const auto counts = [](double weight) { return weight > least_weight; };
  const std::size_t states = mesh_.extents().size();
  cloud.points.reshape(states, std::ranges::count_if(weights_, counts));
  cloud.weights.clear();
  cloud.log_density.clear();
  for (std::size_t k = 0; k < weights_.size(); ++k) {
    if (!counts(weights_[k])) continue;
    for (std::size_t i = 0; i < states; ++i) {
      cloud.points(i, cloud.weights.size()) = mesh_.points()(i, k);
    }
    cloud.weights.push_back(weights_[k]);
    cloud.log_density.push_back(std::log(weights_[k] / mesh_.volumes()[k]));
  }
  const double sum = std::reduce(cloud.weights.begin(), cloud.weights.end());
  for (double& weight : cloud.weights) weight /= sum;
}

void MeshDensity::fill_nodes(Cloud& cloud) const {
  std::size_t first = 0;
  std::size_t end = weights_.size();
  while (first + 1 < end && !(weights_[first] > least_weight)) ++first;
  while (first + 1 < end && !(weights_[end - 1] > least_weight)) --end;
  cloud.points.reshape(mesh_.points().rows(), end - first);
  for (std::size_t i = 0; i < cloud.points.rows(); ++i) {
    std::copy_n(&mesh_.points().row(i)[first], end - first, cloud.points.row(i).begin());
  }
  cloud.weights.resize(end - first);
#pragma omp simd
  for (std::size_t k = first; k < end; ++k) {
    cloud.weights[k - first] = weights_[k] > least_weight ? weights_[k] : 0.0;
  }
}

std::vector<double> MeshDensity::log_density(const Matrix& points) const {
  std::vector<NodeWeights> weights(points.rows());
  std::vector<double> logs;
  for (std::size_t k = 0; k < points.columns(); ++k) {
    for (std::size_t i = 0; i < points.rows(); ++i) {
      if (k == 0 || points(i, k) != points(i, k - 1))
        weights[i] = mesh_.density_at(i, points(i, k));
    }
    logs.push_back(std::log(std::max(contract(mesh_, weights, weights_.data(), 0), 0.0)));
  }
  return logs;
}

std::vector<double> MeshDensity::marginal_density(std::size_t state,
                                                  std::span<const double> x) const {
  std::vector<double> sums;
  mesh_.marginal(weights_, state, false, sums);
  std::vector<double> density(x.size());
  for (std::size_t k = 0; k < x.size(); ++k) {
    const NodeWeights weights = mesh_.density_at(state, x[k]);
    for (int j = 0; j < weights.count; ++j) {
      density[k] += weights.weights[j] * sums[mesh_.axis(state).node_at(weights.first + j)];
    }
  }
  return density;
}

Matrix MeshDensity::quantiles(std::span<const double> levels) const {
  thread_local std::vector<double> sums;
  thread_local Cloud cloud;
  bool has_cloud = false;
  Matrix result(mesh_.extents().size(), levels.size());
  for (std::size_t i = 0; i < result.rows(); ++i) {
    if (result.rows() > 1) mesh_.marginal(weights_, i, false, sums);
    const std::span<double> row = result.row(i);
    if (cell_quantiles(result.rows() > 1 ? sums : weights_, 1.0, mesh_.closures(i), levels, row)) {
      mesh_.to_states(i, row);
      continue;
    }
    if (!std::exchange(has_cloud, true)) fill_cloud(cloud);
    const Marginal marginal(*this, cloud, i);
    for (std::size_t k = 0; k < levels.size(); ++k) row[k] = marginal.quantile(levels[k]);
  }
  return result;
}

void FilterOnMeshes::fill_cloud(Cloud& cloud) const {
  if (!is_point()) return density().fill_cloud(cloud);
  cloud = {Matrix(steps_.model().dimension(), 1), {1.0}, {}};
  std::ranges::copy(moments().mean, cloud.points.values().begin());
}

}  // namespace fisherflow
