#include "fisherflow/finance/black.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/numerics/normal.hpp"

namespace fisherflow {

double BlackOption::time_value(double volatility) const {
  const auto [low, high] = std::minmax(forward, strike);
  const double spread = volatility * std::sqrt(life);
  if (spread == 0.0) return 0.0;
  const double d = std::log(low / high) / spread + spread / 2.0;
  return discount * (low * normal_cdf(d) - high * normal_cdf(d - spread));
}

double BlackOption::vega(double volatility) const {
  const double spread = volatility * std::sqrt(life);
  return discount * forward * std::sqrt(life) *
         normal_density(std::log(forward / strike) / spread + spread / 2.0);
}

// The logarithm of the time value is concave in that of the volatility, so Newton's method on the
// two rises steadily to the root from any start below it.
double BlackOption::implied_volatility(double time_value) const {
  const double fraction = time_value / (discount * std::min(forward, strike));
  if (!(fraction > 1e-280 && fraction < 1.0)) return std::nan("");
  // Two lower bounds on the spread: from the value at the money, and from Chernoff's on the tail.
  const double depth = std::sqrt(-2.0 * std::log(fraction));
  const double distance = std::abs(std::log(forward / strike));
  double volatility =
      std::max(2.5 * fraction, std::sqrt(depth * depth + 2.0 * distance) - depth) / std::sqrt(life);
  for (int iteration = 0; iteration < 100; ++iteration) {
    const double value = this->time_value(volatility);
    const double step = std::log(time_value / value) * value / (volatility * vega(volatility));
    volatility *= std::exp(step);
    if (!(std::abs(step) > 1e-9)) break;
  }
  return volatility;
}

double BlackOption::intrinsic_call() const { return discount * std::max(forward - strike, 0.0); }

double BlackOption::intrinsic_put() const { return discount * std::max(strike - forward, 0.0); }

}  // namespace fisherflow
