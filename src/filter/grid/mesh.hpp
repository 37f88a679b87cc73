#pragma once

#include <compare>
#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "filter/grid/propagator.hpp"

namespace fisherflow {

/// Equal cells in one state's `Coordinate`.
struct Extent {
  double lower = 0.0;
  double upper = 0.0;
  std::size_t points = 0;

  [[nodiscard]] double cell() const { return (upper - lower) / static_cast<double>(points); }
  friend auto operator<=>(const Extent&, const Extent&) = default;
};

/// One for each state.
using Extents = std::vector<Extent>;

/// A linear map from the nodes of an axis: a row of weights for each result.
using Taps = std::vector<NodeWeights>;

/// One grid of the grid filter, on one rank. A density on it is a row-major vector of weights, the
/// probabilities of the nodes.
class Mesh {
 public:
  /// @param model  must outlive the mesh. It starts from a point, which costs nothing to lay on a
  ///               grid.
  Mesh(const Model& model, const Extents& extents);

  [[nodiscard]] const Extents& extents() const { return extents_; }
  [[nodiscard]] const Matrix& points() const { return points_; }
  [[nodiscard]] std::size_t size() const { return points_.columns(); }
  [[nodiscard]] const Axis& axis(std::size_t state) const { return solver_->layout().axis(state); }

  /// About the memory that it takes.
  [[nodiscard]] std::size_t bytes() const;

  /// A node's weight over its density.
  [[nodiscard]] std::span<const double> volumes() const { return volumes_; }

  /// The distance, in a vector of weights, between neighbours along a state.
  [[nodiscard]] std::size_t stride(std::size_t state) const;

  /// The weights of an initial law.
  /// @param weakly  whether to keep its moments rather than its values; the box must then hold it
  [[nodiscard]] std::vector<double> initial_weights(const InitialLaw& law, bool weakly) const;

  /// Solves the Fokker-Planck equation in `steps` equal parts, with an L1 error of `error` in each.
  /// @return the mass that left through the far ends
  /// @throws NumericalError if the grid is unstable, InputError if a coefficient has no value.
  double advance(std::vector<double>& weights, double from, double to, double error, int steps);

  /// The sums of `values`, or of their magnitudes, over all other states.
  void marginal(std::span<const double> values, std::size_t state, bool magnitudes,
                std::vector<double>& sums) const;

  /// About the L1 error that the spacing of one axis causes.
  [[nodiscard]] double roughness(std::span<const double> weights, std::size_t state) const;

  /// For each axis, the map that interpolates this mesh's weights to those of another.
  [[nodiscard]] std::vector<Taps> interpolation_to(const Mesh& other) const;
  [[nodiscard]] std::vector<double> apply(const std::vector<Taps>& maps,
                                          std::vector<double> weights) const;

  /// Gives the density, along one axis, at a value of the state. It has no weights outside the box.
  [[nodiscard]] NodeWeights density_at(std::size_t state, double x) const;

 private:
  [[nodiscard]] GridPlan plan() const;
  [[nodiscard]] double spacing(std::size_t state) const;
  [[nodiscard]] NodeWeights on_weights(std::size_t state, NodeWeights on_masses,
                                       double factor) const;
  [[nodiscard]] NodeWeights density_in_coordinate(std::size_t state, double y, double factor) const;

  const Model& model_;
  Extents extents_;
  std::unique_ptr<GridSolver> solver_;
  bool may_use_matrices_ = false;
  std::unique_ptr<Propagator> propagator_;
  Matrix points_;
  std::vector<double> quadrature_;  ///< A node's weight over its mass.
  std::vector<double> volumes_;
  std::vector<Taps> differences_;
};

/// A mesh and its twin, which has 3/4 of the points on each axis and stops short of the far ends.
/// Their distance shows the errors of both the spacing and the box.
struct MeshPair {
  MeshPair(const Model& model, const Extents& extents);

  Mesh fine;
  Mesh twin;
  std::vector<Taps> to_twin;
};

/// Keeps the meshes that a filter has used, up to a limit on their size.
class MeshStore {
 public:
  explicit MeshStore(Model model);

  [[nodiscard]] std::shared_ptr<MeshPair> find(const Extents& extents);

 private:
  Model model_;
  std::map<Extents, std::shared_ptr<MeshPair>> pairs_;
};

/// Whether an extent stops inside the domain on a side.
[[nodiscard]] bool is_far(const Range& range, const Extent& extent, int side);

/// The smallest extent, of a few that recur, that holds an interval with cells of about `cell`.
[[nodiscard]] Extent lay_extent(const Range& range, double lower, double upper, double cell);

}  // namespace fisherflow
