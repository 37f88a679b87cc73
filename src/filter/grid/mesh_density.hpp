#pragma once

#include <span>
#include <vector>

#include "filter/grid/steps.hpp"
#include "filter/marginal.hpp"

namespace fisherflow {

/// Weights on a mesh, which sum to 1, as a posterior. It owns neither.
class MeshDensity final : public Posterior, public MarginalSource {
 public:
  MeshDensity(const Mesh& mesh, std::span<const double> weights) : mesh_(mesh), weights_(weights) {}

  [[nodiscard]] Moments moments() const override;

  /// Both drop the weights that are negative or negligible.
  void fill_cloud(Cloud& cloud) const override;
  void fill_nodes(Cloud& cloud) const override;

  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override;
  [[nodiscard]] std::vector<double> marginal_density(std::size_t state,
                                                     std::span<const double> x) const override;
  [[nodiscard]] Matrix quantiles(std::span<const double> levels) const override;

  [[nodiscard]] std::span<const Range> domain() const override { return mesh_.domain(); }

 private:
  const Mesh& mesh_;
  std::span<const double> weights_;
};

/// A filter whose posterior is a `GridState`.
class FilterOnMeshes : public Filter, public MarginalSource {
 public:
  FilterOnMeshes(const FilterProblem& problem, Twins twins) : steps_(problem, twins) {}

  [[nodiscard]] Moments moments() const override {
    return is_point() ? steps_.model().initial.moments : density().moments();
  }
  void fill_cloud(Cloud& cloud) const override;
  void fill_nodes(Cloud& cloud) const override {
    is_point() ? fill_cloud(cloud) : density().fill_nodes(cloud);
  }
  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override {
    return is_point() ? std::vector<double>{} : density().log_density(points);
  }
  [[nodiscard]] std::vector<double> marginal_density(std::size_t state,
                                                     std::span<const double> x) const override {
    return density().marginal_density(state, x);
  }
  [[nodiscard]] Matrix quantiles(std::span<const double> levels) const override {
    return is_point() ? Filter::quantiles(levels) : density().quantiles(levels);
  }

  [[nodiscard]] std::span<const Range> domain() const override { return steps_.model().domain; }

 protected:
  [[nodiscard]] bool is_point() const { return state_.extents.empty(); }
  [[nodiscard]] MeshDensity density() const { return {steps_.meshes(state_)->fine, state_.fine}; }

  mutable GridSteps steps_;  ///< Its store of meshes is a cache.
  GridState state_;
};

}  // namespace fisherflow
