#pragma once

#include "filter/moment/posterior.hpp"

namespace fisherflow::moment {

/// The Fisher norm of the part of a member's true rate of change that neither its parameters nor
/// its frame can follow, in units of 1/time.
class Residual {
 public:
  Residual(const Dynamics& dynamics, const Statistics& statistics);

  [[nodiscard]] double operator()(double t, const NodePlace& member, const double* theta) const;

 private:
  /// The gradient in z of the exponent, then the rows of its Hessian, by central differences.
  [[nodiscard]] Rows derivatives(const NodeSet& nodes, const double* theta, const double* u) const;

  const Statistics& statistics_;
  std::size_t states_;

  /// With l = log p, the rate of l is c + b . grad l + a : (grad grad l + grad l grad l) / 2.
  /// These are c, b, and the rows of a.
  Program coefficients_;
};

}  // namespace fisherflow::moment
