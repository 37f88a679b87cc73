#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/family/monomials.hpp"

namespace fisherflow {

/// The tamed statistics of an even degree n in any number of frame coordinates:
///
///     c_a(z) = z^a damping(z),   damping(z) = (1 + |z|^2 / taming^2)^(1 - n/2),   |a| <= n.
///
/// They grow no faster than |z|^2, and their span holds every quadratic, the constant included.
/// Points have a row for each coordinate.
class Tamed {
 public:
  Tamed(std::size_t states, std::size_t degree, double taming);

  [[nodiscard]] const Monomials& monomials() const { return monomials_; }
  [[nodiscard]] std::size_t states() const { return monomials_.states(); }
  [[nodiscard]] std::size_t degree() const { return monomials_.degree(); }
  [[nodiscard]] std::size_t size() const { return monomials_.size(); }
  [[nodiscard]] double taming() const { return taming_; }

  /// A row for each monomial of degree 2 or less: its coefficients in these statistics.
  [[nodiscard]] const Matrix& quadratics() const { return quadratics_; }

  /// The coefficients of -|z|^2 / 2.
  [[nodiscard]] std::vector<double> standard_normal() const;

  [[nodiscard]] std::vector<double> damping(const Matrix& z) const;

  /// The gradient of log damping is this times z.
  [[nodiscard]] std::vector<double> decay(const Matrix& z) const;

  /// A row for each statistic.
  [[nodiscard]] Matrix values(const Matrix& z) const;

  /// The weighted sum of each statistic over the points.
  [[nodiscard]] std::vector<double> sums(const Matrix& z, std::span<const double> weights) const;

  /// theta . c at each point.
  [[nodiscard]] std::vector<double> exponent(std::span<const double> theta, const Matrix& z) const;

  /// The gradient of theta . c, with a row for each coordinate.
  [[nodiscard]] Matrix slopes(std::span<const double> theta, const Matrix& z) const;

 private:
  /// Calls `use(first, values)` with all the statistics at each SIMD batch of points.
  template <class Use>
  void visit(const Matrix& z, const Use& use) const;

  Monomials monomials_;
  double taming_;
  Matrix quadratics_;
};

}  // namespace fisherflow
