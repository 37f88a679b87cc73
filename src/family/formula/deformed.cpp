#include "fisherflow/family/deformed.hpp"

#include <numbers>

#include "family/affine_frame.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// The log of the normaliser with a unit scale matrix.
double log_standard_normaliser(double nu, std::size_t states) {
  const double half = 0.5 * static_cast<double>(states);
  return half * std::log(std::numbers::pi * nu) + std::lgamma(0.5 * nu) -
         std::lgamma(0.5 * nu + half);
}

}  // namespace

Escort escort(std::span<const double> density, std::span<const double> volumes, double q) {
  Escort result;
  for (std::size_t n = 0; n < density.size(); ++n) {
    result.mass += result.probabilities.emplace_back(volumes[n] * std::pow(density[n], q));
  }
  for (double& probability : result.probabilities) probability /= result.mass;
  return result;
}

double tsallis_divergence(std::span<const double> p, std::span<const double> r,
                          std::span<const double> volumes, double q) {
  const std::vector<double> weights = escort(p, volumes, q).probabilities;
  double sum = 0.0;
  for (std::size_t n = 0; n < p.size(); ++n) {
    if (weights[n] > 0.0) sum += weights[n] * (log_q(p[n], q) - log_q(r[n], q));
  }
  return sum;
}

double student_q(double nu, std::size_t states) {
  return 1.0 + 2.0 / (nu + static_cast<double>(states));
}

double student_nu(double q, std::size_t states) {
  return 2.0 / (q - 1.0) - static_cast<double>(states);
}

double StudentT::log_normaliser() const {
  return log_standard_normaliser(nu, location.size()) +
         as_matrix(factor).diagonal().array().log().sum();
}

// With z the normaliser, R = z^(q - 1) Sigma^-1 / (nu (q - 1)).
StudentT::Natural StudentT::natural() const {
  const MatrixXd back = AffineFrame{as_vector(location), as_matrix(factor)}.inverse();
  const double excess = q() - 1.0;
  const double size = std::exp(excess * log_normaliser());
  const MatrixXd r = size / (nu * excess) * product(back.transpose(), back);
  const VectorXd pull = product(r, as_vector(location));
  return {to_vector(2.0 * pull), to_matrix(r),
          pull.dot(as_vector(location)) + std::expm1(excess * log_normaliser()) / excess};
}

// Sigma = s R^-1, and the definition of R gives s^(1 - d (q - 1) / 2) = z_1^(q - 1) / (nu (q - 1)),
// where z_1 is the normaliser at s = 1.
StudentT StudentT::from_natural(double nu, const Natural& natural) {
  const auto d = std::ssize(natural.linear);
  Cholesky precision;
  if (!precision.factor(as_matrix(natural.quadratic))) {
    throw NumericalError("the quadratic part of a t law must be negative definite");
  }
  const AffineFrame unit = AffineFrame::of(precision.solve(0.5 * as_vector(natural.linear)),
                                           precision.solve(MatrixXd::Identity(d, d)));
  StudentT law{nu, to_vector(unit.origin), to_matrix(unit.matrix)};
  const double excess = law.q() - 1.0;
  const double log_s = (excess * law.log_normaliser() - std::log(nu * excess)) /
                       (1.0 - 0.5 * static_cast<double>(d) * excess);
  law.factor = to_matrix(std::exp(0.5 * log_s) * unit.matrix);
  return law;
}

}  // namespace fisherflow
