#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "family/tensor/basis.hpp"
#include "family/tensor/compact_table.hpp"

namespace fisherflow {

/// A node with no more probability than this cannot be seen in any sum.
inline constexpr double negligible_mass = 1e-18;

/// One density on a set of nodes.
struct Weighing {
  double log_normaliser = 0.0;
  VectorXd heights;  ///< The density over the background.
  VectorXd masses;   ///< Zero where they are negligible.
};

/// A family's statistics on the nodes of a quadrature rule, and then on those of the box's
/// absorbing faces. A field has an entry for each.
struct Nodes {
  struct Exit {
    std::size_t axis = 0;
    bool upper = false;
    bool is_singular = false;
    double weight = 0.0;  ///< Of the face's rule, times the background's inward slope at a wall.
  };

  /// @param count     of nodes along each axis
  /// @param surfaces  along which the rule is split; may be empty
  /// @param is_compact  whether `compact` is used; only for tamed statistics in two states, without
  ///                    surfaces
  /// @throws InputError if a fixed statistic is not finite on the box.
  Nodes(const Basis& basis, std::size_t count, const Surfaces& surfaces, bool is_compact);

  [[nodiscard]] Weighing weigh(const VectorXd& theta) const;

  /// theta . c at each node, without the offset. It is right only where `wanted` is not zero.
  [[nodiscard]] VectorXd combine(TablePart part, const VectorXd& theta,
                                 const VectorXd& wanted) const;

  /// The sum of `field` times each statistic.
  [[nodiscard]] VectorXd sums(TablePart part, const VectorXd& field) const;

  /// The sum of `field` times the `left` part of one statistic and the `right` part of another.
  /// Values are measured from `centre`.
  [[nodiscard]] MatrixXd products(TablePart left, TablePart right, const VectorXd& field,
                                  const VectorXd& centre) const;

  /// Of the statistics, given their `means` under `masses`.
  [[nodiscard]] MatrixXd covariance(const VectorXd& masses, const VectorXd& means) const;

  /// Replaces the statistics c by `mixing` c. Returns false, and does nothing, if `compact` cannot.
  [[nodiscard]] bool mix(const MatrixXd& mixing);

  [[nodiscard]] const MatrixXd& table(TablePart part) const {
    return tables[static_cast<std::size_t>(part)];
  }
  [[nodiscard]] const MatrixXd& values() const { return tables.front(); }

  Matrix z;
  VectorXd weights;  ///< Times the background, which is zero on the faces.
  std::vector<Exit> exits;

  std::unique_ptr<CompactTable> compact;  ///< For the nodes of the rule.
  std::vector<MatrixXd> tables;           ///< By part, with a column for each other node.

  /// Their transposes, if the statistics are too few to fill registers. Sums then run along nodes.
  std::vector<MatrixXd> upright;

  // Empty for tamed statistics.
  VectorXd offsets;
  std::vector<VectorXd> offset_slopes;
};

}  // namespace fisherflow
