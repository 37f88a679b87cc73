#pragma once

#include <functional>
#include <span>
#include <vector>

#include "fisherflow/family/deformed.hpp"
#include "fisherflow/geometry/sample_space.hpp"

// Families p = exp_chi(theta . F - psi), where log_chi y is the integral of 1 / chi from 1 to y.
namespace fisherflow {

/// exp_q(log_q x + log_q y). It is infinite where it is undefined, as for small factors at q > 1.
[[nodiscard]] double q_product(double x, double y, double q);

/// x + y + (1 - q) x y, whose exp_q is the ordinary product of those of x and y.
[[nodiscard]] double q_sum(double x, double y, double q);

/// (1 + (1 - q) x) df/dx, which leaves exp_q as it is.
[[nodiscard]] Expr q_derivative(const Expr& f, const Expr& x, double q);

/// A positive, increasing chi, with its logarithm and exponential.
struct Deformation {
  /// chi = y^q.
  [[nodiscard]] static Deformation tsallis(double q);

  /// `chi` is a formula in variable 0.
  /// @throws InputError unless it is positive and increasing.
  [[nodiscard]] static Deformation of(const Expr& chi);

  Expr chi;
  std::function<double(double)> log;
  std::function<double(double)> exp;
};

/// One member. With C = F - eta, each metric is the integral of a weight times C C^T.
struct DeformedMember {
  std::vector<double> theta;
  double psi = 0.0;
  std::vector<double> density{};
  double escort_mass = 0.0;      ///< Z, the integral of chi(p).
  std::vector<double> escort{};  ///< The probabilities of the nodes, in proportion to chi(p).
  std::vector<double> eta{};     ///< The dual coordinates: the escort means of F.
  double dual_potential = 0.0;   ///< theta . eta - psi
  Matrix fisher_metric{};        ///< The weight is chi^2 / p.
  Matrix hessian_metric{};       ///< The Hessian of psi. The weight is chi chi' / Z.
  Matrix moment_metric{};        ///< The derivative of the plain means of F. The weight is chi.
  Matrix cubic_form{};           ///< The third derivatives of psi: row i, column j n + k.
};

/// A family on the nodes of a quadrature rule, or with unit volumes on a finite space.
class DeformedFamily {
 public:
  /// @param statistics  a row for each, and a column for each node
  DeformedFamily(Deformation deformation, Matrix statistics, std::vector<double> volumes);

  /// @throws NumericalError if no psi normalises the member.
  [[nodiscard]] DeformedMember member(std::span<const double> theta) const;

  /// The member with the dual coordinates `eta`, sought from `theta`. With the means of a sample it
  /// is the estimate of greatest chi-likelihood.
  /// @throws NumericalError if there is none.
  [[nodiscard]] DeformedMember dual_member(std::span<const double> eta,
                                           std::vector<double> theta) const;

 private:
  Deformation deformation_;
  Program chi_;  ///< And its first two derivatives.
  Matrix statistics_;
  std::vector<double> volumes_;
};

/// The normalised Tsallis divergence: the mean of log_chi p - log_chi r under the escort of p.
[[nodiscard]] double deformed_divergence(const DeformedMember& p, const DeformedMember& r);

/// Members along the line from one theta to another, which is the exponential geodesic.
struct DeformedPath {
  std::vector<DeformedMember> members;
  std::vector<double> nodes;
  double length = 0.0;  ///< In the Hessian metric.
  double error_estimate = 0.0;
};

/// For statistics that are formulas in one variable.
/// @throws NumericalError if a member cannot be normalised or resolved.
[[nodiscard]] DeformedPath deformed_path(const Deformation& deformation,
                                         const std::vector<Expr>& statistics,
                                         const ValueRange& support, std::span<const double> from,
                                         std::span<const double> to, std::span<const double> times);

enum class Normalisation {
  mixture,     ///< p1 (x) p2, divided by `constant`
  exponential  ///< exp_q(log_q p1 + log_q p2 - `constant`)
};

struct JointLaw {
  Matrix density;  ///< A row for each node of the first law.
  double constant = 0.0;
};

/// The law of two q-independent variables, given each one's density and volumes at its nodes.
/// @throws NumericalError if the q-product is undefined somewhere.
[[nodiscard]] JointLaw q_independent(std::span<const double> first,
                                     std::span<const double> first_volumes,
                                     std::span<const double> second,
                                     std::span<const double> second_volumes, double q,
                                     Normalisation normalisation);

/// The e-normalised joint law of two t laws in one variable, of the same nu > 1, and its constant.
/// It is a t law with nu - 1 degrees of freedom.
[[nodiscard]] std::pair<StudentT, double> q_independent(const StudentT& first,
                                                        const StudentT& second);

}  // namespace fisherflow
