#include "filter/series/distance.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "support/tracking.hpp"

namespace fisherflow {
namespace {

TEST(EstimateDistance, CountsACorrelationInFullAndADeviationRelatively) {
  const FilterProblem problem = tracking::shipped("van_der_pol", 0.1);
  const auto with = [&](std::array<double, 4> covariance) {
    Estimates estimates = Estimator(problem, {}, 0.1).blank({0.0}, {.margins = true});
    std::ranges::fill(estimates.means.values(), 0.0);
    std::ranges::copy(covariance, estimates.covariances.values().begin());
    return estimates;
  };
  const EstimateDistance distance(problem, 0.1);
  const Estimates judge = with({4.0, 1.2, 1.2, 9.0});
  EXPECT_NEAR(distance(with({4.0, 2.1, 2.1, 9.0}), judge, 0), 0.15, 1e-12);
  EXPECT_NEAR(distance(with({4.08, 1.2, 1.2, 9.0}), judge, 0), 0.01, 2e-4);
}

}  // namespace
}  // namespace fisherflow
