#pragma once

#include <cstddef>
#include <vector>

#include "family/tensor/nodes.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

/// The usual weight of the penalty in the metric of a tamed projection, and in its fits.
inline constexpr double penalty_weight = 1e-9;

/// The exponential family of a basis, on nodes. Its statistics are those of the basis, mixed so as
/// to be well conditioned; the tamed linear and quadratic ones are left as they are. Statistics
/// that are stored as factors cannot be mixed, and only the penalty keeps their metric well
/// conditioned.
class TensorFamily {
 public:
  /// @param weight  of the penalty
  /// @param may_compact  whether a `CompactTable` is used where it can be
  /// @throws InputError if a listed formula is not finite on the box.
  /// @throws NumericalError if the statistics cannot be told apart there.
  TensorFamily(Basis basis, std::size_t nodes_per_axis, double weight, bool may_compact);

  [[nodiscard]] const Basis& basis() const { return basis_; }
  [[nodiscard]] std::size_t nodes_per_axis() const { return nodes_per_axis_; }
  [[nodiscard]] const Nodes& nodes() const { return nodes_; }

  /// The same statistics on nodes that are split at `surfaces`.
  [[nodiscard]] Nodes tabulate(const Surfaces& surfaces) const;

  /// The Gram matrix, under the uniform law on the box, of what is left of the statistics after
  /// regression on the constant, linear and quadratic ones.
  [[nodiscard]] const MatrixXd& penalty() const { return penalty_; }

  [[nodiscard]] double weight() const { return weight_; }

  /// For factored statistics, the lower triangular mixing that would make them well conditioned.
  /// Otherwise empty.
  [[nodiscard]] const MatrixXd& whitening() const { return whitening_; }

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
  MatrixXd whitening_;
  MatrixXd penalty_;
  VectorXd reference_;
};

}  // namespace fisherflow
