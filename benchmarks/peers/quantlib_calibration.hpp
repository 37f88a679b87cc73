#pragma once

#include <array>
#include <cstddef>
#include <vector>

/// Heston's model against a surface of implied volatilities, by QuantLib.
namespace quantlib_calibration {

/// v0, kappa, theta, eta and rho.
using Parameters = std::array<double, 5>;

struct Quote {
  int days;
  double strike;
  double rate;  ///< The zero rate to that day.
  double implied_vol;
};

struct Surface {
  double spot;
  std::vector<Quote> quotes;  ///< By maturity.
};

struct Result {
  Parameters parameters;
  double squares;           ///< In volatility points.
  std::size_t evaluations;  ///< Of the whole surface.
};

/// Levenberg and Marquardt's method on the Fourier engine.
[[nodiscard]] Result calibrate(const Surface& surface, const Parameters& start);

/// The steps in time, and the points in the price and in the variance.
using Mesh = std::array<std::size_t, 3>;

/// The volatilities from the finite-difference engine, with one solve for each maturity.
[[nodiscard]] std::vector<double> difference_vols(const Surface& surface,
                                                  const Parameters& parameters, const Mesh& mesh);

}  // namespace quantlib_calibration
