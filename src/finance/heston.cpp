// With k = log(K / F) and phi(z) = E (S / F)^z, the integral
//
//     (1 / pi) integral over u > 0 of Re[phi(z) exp((1 - z) k) / (z (z - 1))],   z = a + i u,
//
// is the undiscounted call over F for a > 1, the put for a < 0, and the call less 1 in between.
// As Lord and Kahl (2007) advise, a is put where the integrand is least, so that nothing cancels.
#include "fisherflow/finance/heston.hpp"

#include <cmath>
#include <complex>
#include <numbers>

#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

using Complex = std::complex<double>;

/// log(1 + y) / y.
Complex log_ratio(Complex y) {
  return std::abs(y) < 1e-4 ? 1.0 - y * (0.5 - y * (1.0 / 3.0 - y / 4.0)) : std::log(1.0 + y) / y;
}

/// log phi(z), arranged so that nothing is divided by eta and the logarithm keeps its branch.
Complex log_moment(const Heston& model, double t, Complex z) {
  const double square = model.eta * model.eta;
  const Complex w = z * (z - 1.0);
  const Complex beta = model.kappa - model.rho * model.eta * z;
  const Complex d = std::sqrt(beta * beta - square * w);
  const Complex root = w / (beta + d);
  const Complex ramp = (1.0 - std::exp(-d * t)) / d;
  const Complex y = square * root * ramp / 2.0;
  return model.kappa * model.theta * root * (t - ramp * log_ratio(y)) +
         model.initial_variance * w * ramp / (2.0 * (1.0 + y));
}

/// Whether E S^a is still finite at time t, by Andersen and Piterbarg (2007).
bool has_moment(const Heston& model, double t, double a) {
  const double beta = model.kappa - model.rho * model.eta * a;
  const double discriminant = beta * beta - model.eta * model.eta * a * (a - 1.0);
  const double d = std::sqrt(std::abs(discriminant));
  if (discriminant < 0.0) return t < 2.0 * std::atan2(d, -beta) / d;
  return beta + d > 0.0 || t < std::log((beta - d) / (beta + d)) / d;
}

}  // namespace

double Heston::time_value(const BlackOption& option) const {
  const double k = std::log(option.strike / option.forward);
  const auto exponent = [&](Complex z) {
    return log_moment(*this, option.life, z) + (1.0 - z) * k - std::log(z * (z - 1.0));
  };
  // The contour keeps a margin from the pole beside it, and from the moments that explode.
  constexpr double spacing = 1.1;
  double a = 0.5;
  double margin = 0.5;
  for (double gap = 0.5; gap < 1e5; gap *= spacing) {
    const auto beyond = [&](double distance) { return k > 0.0 ? 1.0 + distance : -distance; };
    if (!has_moment(*this, option.life, beyond(spacing * gap))) break;
    if (!(exponent(beyond(gap)).real() < exponent(a).real())) continue;
    a = beyond(gap);
    margin = (spacing - 1.0) * gap;
  }

  static const Rule gauss = gauss_legendre(20);
  const double negligible = exponent(a).real() + std::log(1e-14 * margin);
  double sum = 0.0;
  for (double u = 0.0; exponent({a, u}).real() + std::log(u + margin) > negligible;) {
    // A panel holds at most about two turns of the phase.
    const double nudge = 1e-6 * (u + margin);
    const double turning = std::abs(std::exp(exponent({a, u + nudge}) - exponent({a, u})) - 1.0);
    const double width = std::min(u + margin, 10.0 * nudge / turning);
    for (std::size_t j = 0; j < gauss.weights.size(); ++j) {
      const Complex z{a, u + width * (gauss.nodes(0, j) + 1.0) / 2.0};
      sum += gauss.weights[j] * width / 2.0 * std::exp(exponent(z)).real();
    }
    u += width;
  }
  const double residue = a == 0.5 ? std::min(option.forward, option.strike) : 0.0;
  return option.discount * (option.forward * sum / std::numbers::pi + residue);
}

}  // namespace fisherflow
