#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "fisherflow/family/lattice.hpp"
#include "fisherflow/family/tamed.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

using Eigen::ArrayXd;

template <class Dense>
[[nodiscard]] auto as_span(Dense& dense) {
  return std::span(dense.data(), static_cast<std::size_t>(dense.size()));
}

/// The points of a set as the rows of a matrix.
[[nodiscard]] inline Eigen::Map<const MatrixXd> as_rows(const Matrix& points) {
  return {points.values().data(), static_cast<Eigen::Index>(points.columns()),
          static_cast<Eigen::Index>(points.rows())};
}

/// The densities exp(theta . c - log_normaliser) of the tamed statistics, on a lattice. As the
/// constant is in their span, one direction of theta changes only the normaliser.
class LatticeFamily {
 public:
  /// A density at the nodes.
  struct Weights {
    ArrayXd exponent;
    ArrayXd masses;  ///< They sum to 1.
    double log_normaliser = 0.0;
  };

  LatticeFamily(Tamed tamed, const LatticeShape& shape);

  [[nodiscard]] const Tamed& tamed() const { return tamed_; }
  [[nodiscard]] const Lattice& lattice() const { return lattice_; }
  [[nodiscard]] const Matrix& z() const { return lattice_.rule().nodes; }
  [[nodiscard]] const ArrayXd& damping() const { return damping_; }
  [[nodiscard]] const ArrayXd& decay() const { return decay_; }

  /// |z|^2 at each node.
  [[nodiscard]] const ArrayXd& squares() const { return squares_; }

  /// @param radius  nodes beyond it get no mass
  void weigh(const VectorXd& theta, Weights& weights, double radius = INFINITY) const;

  /// Turns the exponent into masses again.
  void cut(Weights& weights, double radius) const;

  /// The radius at which the exponent is lowest, in the sense of its highest value on each shell.
  [[nodiscard]] double valley(const Weights& weights) const;

  /// The gradient of the exponent, with a column for each coordinate.
  void slopes(const VectorXd& theta, const Weights& weights, MatrixXd& result) const;

  /// The sum over the nodes of `field` times each statistic.
  [[nodiscard]] VectorXd sums(const ArrayXd& field) const;

  /// The sum of `field` times each monomial of up to `degree`.
  [[nodiscard]] VectorXd moments(const ArrayXd& field, std::size_t degree) const;

  /// The sum of `field` times each product of two statistics, which is not centred.
  [[nodiscard]] MatrixXd gram(const ArrayXd& field) const;

  /// The place of the product of two monomials in a table of moments.
  [[nodiscard]] const Eigen::MatrixXi& products() const;

  /// The Gram matrix, under the uniform law on the ball, of what is left of the statistics after
  /// regression on the quadratics.
  [[nodiscard]] const MatrixXd& penalty() const;

  /// Damped Newton steps on log_normaliser - theta . eta + weight |theta - anchor|^2 / 2, in the
  /// norm of the penalty. Returns false if they do not converge.
  bool descend(VectorXd& theta, const VectorXd& eta, const VectorXd& anchor, double weight) const;

  /// The density whose statistics have the means `eta`, as nearly as the penalty's `weight` allows.
  /// @throws NumericalError
  [[nodiscard]] VectorXd fit(const VectorXd& eta, double weight) const;

 private:
  Tamed tamed_;
  Lattice lattice_;
  double reach_;
  ArrayXd squares_;
  ArrayXd damping_;
  ArrayXd decay_;

  // Made when first asked for.
  mutable Eigen::MatrixXi products_;
  mutable MatrixXd penalty_;
};

/// Factors a Gram matrix of monomials. A ridge at the level of rounding keeps it positive.
[[nodiscard]] bool factor_with_ridge(Cholesky& cholesky, MatrixXd matrix);

}  // namespace fisherflow
