#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/numerics/adaptive_rule.hpp"
#include "fisherflow/numerics/normal.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

TEST(Roots, AreFoundToRoundingAlsoAtAJump) {
  EXPECT_NEAR(root_between([](double x) { return x * x - 2.0; }, 0.0, 2.0), std::sqrt(2.0), 1e-15);
  EXPECT_NEAR(root_between([](double x) { return x < 0.3 ? -1.0 : 1.0; }, 0.0, 1.0), 0.3, 1e-15);
  EXPECT_NEAR(
      rising_root([](double x) { return std::asinh(x) - 20.0; }, 0.0, 1.0) / std::sinh(20.0), 1.0,
      1e-14);
}

TEST(Normal, TheQuantileInvertsTheDistributionFunction) {
  for (const double z : {-30.0, -2.0, 0.0, 1.5})
    EXPECT_NEAR(normal_quantile(normal_cdf(z)), z, 1e-13);
}

TEST(AdaptiveRule, IntegratesAndInvertsAFunctionWithASingularSlope) {
  const auto root = [](std::span<const double> x, std::span<double> values) {
    std::ranges::transform(x, values.begin(), [](double place) { return std::sqrt(place); });
  };
  const AdaptiveRule rule(root, std::vector{0.0, 4.0}, 1e-12);
  EXPECT_NEAR(rule.integral(), 16.0 / 3.0, 1e-12);
  for (const double share : {0.0, 1e-3, 0.125, 1.0})
    EXPECT_NEAR(rule.quantile(share), 4.0 * std::cbrt(share * share), 1e-10);
}

}  // namespace
}  // namespace fisherflow
