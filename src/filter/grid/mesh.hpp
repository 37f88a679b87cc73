#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "filter/grid/extent.hpp"
#include "filter/grid/propagator.hpp"

namespace fisherflow {

/// So many nodes lie beside a far end.
inline constexpr int edge_nodes = 3;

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
  [[nodiscard]] std::span<const Range> domain() const { return model_.domain; }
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

  /// With one state and coefficients free of time: prepares for the next two calls.
  /// @param interval  the usual duration
  /// @param least     smaller terms of a product are left out
  void keep_transition(double interval, double least);
  [[nodiscard]] bool can_carry(double duration) const {
    return Propagator::reaches(*solver_, duration);
  }

  /// As `advance`, by matrices that are kept.
  double carry(std::vector<double>& weights, double duration);

  /// Its transpose: turns a function of the later state into its mean, given the earlier one.
  void carry_back(std::vector<double>& values, double duration);

  /// The sums of `values`, or of their magnitudes, over all other states.
  void marginal(std::span<const double> values, std::size_t state, bool magnitudes,
                std::vector<double>& sums) const;

  /// About the L1 error that the spacing of one axis causes.
  [[nodiscard]] double roughness(std::span<const double> weights, std::size_t state) const;

  /// With one state: the weight beside the far ends.
  [[nodiscard]] double edge_weight(std::span<const double> weights) const;

  /// The map whose results `roughness` adds up in size.
  [[nodiscard]] const Taps& differences(std::size_t state) const { return differences_[state]; }

  /// A map from the nodes of a mesh of one state, in the form that is quickest to apply.
  [[nodiscard]] BandMatrix as_band(const Taps& taps, double least) const;

  /// How many nodes at each end of an axis have weights that are not just their density times a
  /// cell.
  [[nodiscard]] std::array<std::size_t, 2> closures(std::size_t state) const {
    return closures_[state];
  }

  /// Turns places on an axis, in cells from half a cell before its first node, into states.
  void to_states(std::size_t state, std::span<double> places) const;

  /// For each axis, the map that interpolates this mesh's weights to those of another.
  [[nodiscard]] std::vector<Taps> interpolation_to(const Mesh& other) const;
  [[nodiscard]] std::vector<double> apply(const std::vector<Taps>& maps,
                                          std::vector<double> weights) const;

  /// Gives the density, along one axis, at a value of the state. It has no weights outside the box.
  [[nodiscard]] NodeWeights density_at(std::size_t state, double x) const;

 private:
  /// Turns the weights into masses for `move`, and back. Returns as `advance` does.
  template <class Move>
  double move_masses(std::vector<double>& weights, const Move& move);

  [[nodiscard]] GridPlan plan() const;

  /// Of equal cells.
  [[nodiscard]] double spacing(std::size_t state) const;
  [[nodiscard]] NodeWeights on_weights(std::size_t state, NodeWeights on_masses,
                                       double factor) const;
  [[nodiscard]] NodeWeights density_in_coordinate(std::size_t state, double y, double factor) const;

  const Model& model_;
  Extents extents_;
  std::unique_ptr<GridSolver> solver_;
  bool may_use_matrices_ = false;
  std::optional<Propagator> propagator_;  ///< For `advance`.
  std::optional<Propagator> transition_;  ///< For `carry`.
  std::vector<Coordinate> coordinates_;
  std::vector<std::array<std::size_t, 2>> closures_;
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

  [[nodiscard]] const std::shared_ptr<MeshPair>& find(const Extents& extents);

 private:
  Model model_;
  std::map<Extents, std::shared_ptr<MeshPair>> pairs_;
  std::shared_ptr<MeshPair> latest_;
};

}  // namespace fisherflow
