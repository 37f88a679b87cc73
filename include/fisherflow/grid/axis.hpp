#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/grid/plan.hpp"

namespace fisherflow {

/// Weights on consecutive nodes, from `first`. On a periodic axis the indices wrap.
struct NodeWeights {
  static constexpr int most = 10;
  int first = 0;
  int count = 0;
  std::array<double, most> weights{};
};

/// One axis of a grid. Node i lies at the position i, and x = X(position) is smooth.
///
/// The unknown at a node is a mass m. Away from the ends it is P = p X', the density in position.
/// Near an end m = norm * P, and the integral of f is the sum of quadrature * m * f.
class Axis {
 public:
  Axis(const AxisPlan& plan, const Range& range);

  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] End end(int side) const { return ends_.at(side); }
  [[nodiscard]] bool is_periodic() const { return ends_[0] == End::periodic; }
  [[nodiscard]] bool has(bool (*kind)(End)) const { return kind(ends_[0]) || kind(ends_[1]); }
  [[nodiscard]] bool is_sink(int i) const {
    return (i == 0 && has_sink(ends_[0])) || (i == size() - 1 && has_sink(ends_[1]));
  }

  /// The node that index i stands for; -1 if it lies beyond an end that is not periodic.
  [[nodiscard]] int node_at(int i) const;

  /// X, X' and X'' at a node.
  [[nodiscard]] const Jet& node(int i) const { return nodes_[i]; }
  [[nodiscard]] double norm(int i) const { return norm_[i]; }
  [[nodiscard]] double quadrature(int i) const { return quadrature_[i]; }

  /// Whether node i is among the first from an edge where the density is infinite. Their masses
  /// give integrals to full order, but the density itself to a few per cent on any grid.
  [[nodiscard]] bool is_singular(int i) const {
    constexpr int rows = 7;
    return (singular_[0] && i < rows) || (singular_[1] && i >= size() - rows);
  }

  /// The weight of the density at a node in an integral over the state.
  [[nodiscard]] double weight(int i) const { return quadrature_[i] * norm_[i] * nodes_[i][1]; }

  /// Whether the model absorbs on a side, though the box may stop short of it.
  [[nodiscard]] bool absorbs(int side) const { return absorbs_.at(side); }

  /// The position of the box's lower (0) or upper (1) end.
  [[nodiscard]] double end_position(int side) const { return end_positions_.at(side); }

  /// The value of the axis's `Coordinate` at any position in the box.
  [[nodiscard]] double coordinate_at(double position) const;
  /// Its derivative, which is the length of a cell there.
  [[nodiscard]] double cell_at(double position) const;
  [[nodiscard]] double state_at(double position) const;
  [[nodiscard]] double position_of(double x) const;

  /// Interpolates, at `position`, a smooth function that is known at the nodes. Read the other
  /// way, these are the node masses of a unit point mass.
  [[nodiscard]] NodeWeights interpolation(double position) const;

  /// Gives P at `position` from the node masses. It allows for the power law at a mirror.
  [[nodiscard]] NodeWeights density_weights(double position) const;

  /// Gives, from the node masses, a difference of P near node i that is about 300 times the error
  /// made there: the eighth, or the fifth within a wall's closure.
  [[nodiscard]] NodeWeights roughness_weights(int i) const;

 private:
  /// Lagrange's weights on `count` nodes around `position`, before any folding.
  [[nodiscard]] NodeWeights lagrange(double position) const;

  /// The first of `count` nodes around `position` that keep inside the walls.
  [[nodiscard]] int window(double position, int count) const;

  /// Moves the weights of indices beyond a mirror to their images, and drops those beyond a far
  /// end.
  [[nodiscard]] NodeWeights folded(const NodeWeights& open) const;

  /// Turns weights on the smooth part of P into weights on masses.
  [[nodiscard]] NodeWeights on_masses(NodeWeights weights, double position) const;

  [[nodiscard]] double power_law(double position) const;
  void close_end(int side, const Side& bound);

  Coordinate coordinate_;
  std::array<End, 2> ends_;
  std::array<bool, 2> absorbs_{};
  std::array<bool, 2> singular_{};
  std::array<double, 2> end_positions_{};
  std::array<double, 2> exponents_{};  ///< At a reflecting mirror, P goes as distance^exponent.
  std::vector<Jet> coordinates_;       ///< At the positions -1 to size().
  std::vector<Jet> nodes_;
  std::vector<double> norm_;
  std::vector<double> quadrature_;
  std::vector<double> smooth_part_;  ///< 1 / (norm * power law), and 0 at a sink.
};

}  // namespace fisherflow
