#pragma once

#include <cmath>
#include <numbers>

// The standard normal law.
namespace fisherflow {

[[nodiscard]] inline double normal_density(double z) {
  return std::numbers::inv_sqrtpi / std::numbers::sqrt2 * std::exp(-0.5 * z * z);
}

/// It keeps its relative precision in the lower tail.
[[nodiscard]] inline double normal_cdf(double z) {
  return 0.5 * std::erfc(-z / std::numbers::sqrt2);
}

/// The inverse of `normal_cdf`, for a level strictly between 0 and 1.
[[nodiscard]] double normal_quantile(double level);

}  // namespace fisherflow
