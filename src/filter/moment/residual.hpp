#pragma once

#include "filter/moment/posterior.hpp"

namespace fisherflow::moment {

/// With l = log p, the rate of l is c + b . grad l + a : (grad grad l + grad l grad l) / 2.
/// These are c = div(div a / 2 - f), b = div a - f, and the rows of a.
[[nodiscard]] std::vector<Expr> rate_coefficients(const std::vector<Expr>& drift,
                                                  const ExprMatrix& diffusion);

/// The Fisher norm of the part of a member's true rate of change that neither its parameters nor
/// its frame can follow, in units of 1/time.
class Residual {
 public:
  Residual(const Dynamics& dynamics, const Statistics& statistics);

  [[nodiscard]] double operator()(double t, const NodePlace& member, const double* theta);

 private:
  /// Fills `slopes_`, by central differences of the exponent.
  void differentiate(const NodeSet& nodes, const double* theta);

  /// Fills `rate_`, and scales the masses to sum to 1, less those that are negligible.
  template <std::size_t D>
  void find_rate(const NodeSet& nodes, const Frame& frame);

  /// Takes from the rate what the frame does by following the mean and the covariance.
  template <std::size_t D>
  void remove_frame_motion(const NodeSet& nodes);

  /// The root mean square of what is left of the rate after regression on the statistics.
  [[nodiscard]] double unexplained(const Rows& table, std::size_t count);

  const Statistics& statistics_;
  std::size_t states_;

  Program coefficients_;

  NodeDensity density_;
  Rows slopes_;  ///< The gradient of l in z, then the rows of its Hessian.
  Rows values_;  ///< Of the coefficients.
  Rows rate_;
  Rows points_;
  Rows work_;
  Rows covariance_;
  Rows vectors_;
};

}  // namespace fisherflow::moment
