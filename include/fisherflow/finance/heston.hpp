#pragma once

#include "fisherflow/finance/black.hpp"

namespace fisherflow {

/// Heston's model, dS/S = sqrt(v) dW and dv = kappa (theta - v) dt + eta sqrt(v) dV. No command
/// uses it: it is the reference that the general methods are checked against.
struct Heston {
  double initial_variance = 0.04;
  double kappa = 1.5;
  double theta = 0.04;
  double eta = 0.3;  ///< May be zero.
  double rho = -0.7;

  /// By Fourier inversion, to a relative error near 1e-10 however small the value is.
  [[nodiscard]] double time_value(const BlackOption& option) const;

  [[nodiscard]] double implied_volatility(const BlackOption& option) const {
    return option.implied_volatility(time_value(option));
  }
};

}  // namespace fisherflow
