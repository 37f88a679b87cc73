#pragma once

namespace fisherflow {

/// A European option, seen through Black's formula.
struct BlackOption {
  double forward = 1.0;
  double strike = 1.0;
  double life = 1.0;  ///< The time to maturity.
  double discount = 1.0;

  /// The value beyond the discounted intrinsic one, which a call and a put share. It is the price
  /// of whichever is out of the money, and keeps its relative accuracy far in the tails.
  [[nodiscard]] double time_value(double volatility) const;

  /// The derivative of the price by the volatility.
  [[nodiscard]] double vega(double volatility) const;

  /// NaN if no volatility gives this time value.
  [[nodiscard]] double implied_volatility(double time_value) const;

  [[nodiscard]] double intrinsic_call() const;
  [[nodiscard]] double intrinsic_put() const;
};

}  // namespace fisherflow
