#pragma once

#include <cstddef>
#include <vector>

#include "family/dense.hpp"
#include "family/tensor/basis.hpp"

namespace fisherflow {

/// The usual weight of the penalty in the metric of a tamed projection, and in its fits.
inline constexpr double penalty_weight = 1e-9;

/// A node with no more probability than this cannot be seen in any sum.
inline constexpr double negligible_mass = 1e-18;

/// A family's statistics, tabulated with a column for each node. The nodes of the quadrature rule
/// come first. Those on absorbing faces of the box follow.
struct Nodes {
  struct Exit {
    std::size_t axis = 0;
    bool upper = false;
    bool is_singular = false;
    double weight = 0.0;  ///< Of the face's rule, times the background's inward slope at a wall.
  };

  Matrix z;
  VectorXd weights;  ///< Times the background, which is zero on the faces.
  std::vector<Exit> exits;
  MatrixXd values;
  std::vector<MatrixXd> slopes;  ///< One for each coordinate.

  // Empty for tamed statistics.
  VectorXd offsets;
  std::vector<VectorXd> offset_slopes;
};

/// One density on a set of nodes.
struct Weighing {
  double log_normaliser = 0.0;
  VectorXd heights;  ///< The density over the background.
  VectorXd masses;
};

[[nodiscard]] Weighing weigh(const Nodes& nodes, const VectorXd& theta);

/// The exponential family of a basis, on nodes. Its statistics are those of the basis, mixed so as
/// to be well conditioned; the tamed linear and quadratic ones are left as they are.
class TensorFamily {
 public:
  /// @param weight  of the penalty
  /// @throws InputError if a listed formula is not finite on the box.
  /// @throws NumericalError if the statistics cannot be told apart there.
  TensorFamily(Basis basis, std::size_t nodes_per_axis, double weight = penalty_weight);

  [[nodiscard]] const Basis& basis() const { return basis_; }
  [[nodiscard]] std::size_t nodes_per_axis() const { return nodes_per_axis_; }
  [[nodiscard]] const Nodes& nodes() const { return nodes_; }

  /// The same statistics on nodes that are split at `surfaces`.
  [[nodiscard]] Nodes tabulate(const Surfaces& surfaces) const;

  /// The Gram matrix, under the uniform law on the box, of what is left of the statistics after
  /// regression on the constant, linear and quadratic ones.
  [[nodiscard]] const MatrixXd& penalty() const { return penalty_; }

  [[nodiscard]] double weight() const { return weight_; }

  /// Standard normal along unbounded axes and flat along the others, or as near as may be.
  [[nodiscard]] const VectorXd& reference() const { return reference_; }

  /// The family's statistics from the basis's, which have a row each.
  [[nodiscard]] MatrixXd mixed(const Matrix& values) const;

  [[nodiscard]] VectorXd basis_means(const VectorXd& eta) const;
  [[nodiscard]] VectorXd from_basis_means(const VectorXd& means) const;
  [[nodiscard]] VectorXd to_basis(const VectorXd& theta) const;
  [[nodiscard]] VectorXd from_basis(const VectorXd& coefficients) const;

  /// The parameters whose density has nearly the given means of the basis's statistics.
  /// @throws NumericalError
  [[nodiscard]] VectorXd fit(const VectorXd& means) const;

  /// Moves `theta` to where the means of the family's own statistics, plus the penalty's gradient,
  /// are `eta`. Returns false if it finds no such place.
  [[nodiscard]] bool match(VectorXd& theta, const VectorXd& eta) const;

  /// The same, more slowly and surely, for an `eta` that may be far away.
  [[nodiscard]] bool approach(VectorXd& theta, const VectorXd& eta) const;

  /// As `fit`, from the parameters `start`, with so little penalty that the means all but match.
  [[nodiscard]] VectorXd polish(const VectorXd& means, VectorXd start) const;

 private:
  [[nodiscard]] Nodes tabulate_basis(const Surfaces& surfaces) const;
  void mix(Nodes& nodes) const;
  void condition_tamed();
  void condition_fixed();

  /// Minimises psi - theta . eta + weight |theta - anchor|^2 / 2, in the penalty's norm, by damped
  /// Newton steps. Returns whether it converged; `theta` never gets worse.
  bool descend(VectorXd& theta, const VectorXd& eta, const VectorXd& anchor, double weight,
               int most_steps = 200) const;

  Basis basis_;
  std::size_t nodes_per_axis_;
  double weight_;
  Nodes nodes_;
  MatrixXd mixing_;
  MatrixXd penalty_;
  VectorXd reference_;
};

}  // namespace fisherflow
