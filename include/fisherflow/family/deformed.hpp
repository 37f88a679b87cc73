#pragma once

#include <cmath>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"

// The calculus of q-exponential families, p = exp_q(theta . F - psi).
namespace fisherflow {

/// (y^(1 - q) - 1) / (1 - q), which is log y at q = 1.
[[nodiscard]] inline double log_q(double y, double q) {
  return q == 1.0 ? std::log(y) : std::expm1((1.0 - q) * std::log(y)) / (1.0 - q);
}

/// The inverse of `log_q`. Past its domain it is 0 for q < 1, and infinite for q > 1.
[[nodiscard]] inline double exp_q(double x, double q) {
  if (q == 1.0) return std::exp(x);
  if ((1.0 - q) * x <= -1.0) return q < 1.0 ? 0.0 : std::numeric_limits<double>::infinity();
  return std::exp(std::log1p((1.0 - q) * x) / (1.0 - q));
}

/// The law in proportion to p^q, on the nodes of a quadrature rule.
struct Escort {
  double mass = 0.0;  ///< Z, the integral of p^q.
  std::vector<double> probabilities;
};

/// @param density  p at the nodes
/// @param volumes  the rule's weights; ones, on a finite space
[[nodiscard]] Escort escort(std::span<const double> density, std::span<const double> volumes,
                            double q);

/// The normalised Tsallis divergence: the mean of log_q p - log_q r under the escort of p. Between
/// members of one family it is the Bregman divergence of psi.
[[nodiscard]] double tsallis_divergence(std::span<const double> p, std::span<const double> r,
                                        std::span<const double> volumes, double q);

/// The q of Student's t with `nu` degrees of freedom, 1 + 2 / (nu + states), and its inverse.
[[nodiscard]] double student_q(double nu, std::size_t states);
[[nodiscard]] double student_nu(double q, std::size_t states);

/// Student's t: p = (1 + |z|^2 / nu)^(-(nu + d) / 2) / normaliser, with x = location + factor z.
struct StudentT {
  double nu = 5.0;
  std::vector<double> location;
  Matrix factor;  ///< Lower triangular. The scale matrix is factor factor^T.

  /// log_q p = linear . x - x^T quadratic x - psi.
  struct Natural {
    std::vector<double> linear;
    Matrix quadratic;
    double psi = 0.0;
  };

  [[nodiscard]] double q() const { return student_q(nu, location.size()); }
  [[nodiscard]] double log_normaliser() const;
  [[nodiscard]] Natural natural() const;

  /// The inverse of `natural`, which ignores `psi`.
  /// @throws NumericalError if the quadratic part is not positive definite.
  [[nodiscard]] static StudentT from_natural(double nu, const Natural& natural);
};

}  // namespace fisherflow
