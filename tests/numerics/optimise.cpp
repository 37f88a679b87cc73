#include "fisherflow/numerics/optimise.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using Point = std::span<const double>;
using Values = std::vector<double>;

PointBatch each(const std::function<Values(Point)>& function) {
  return [function](const Matrix& points) {
    Matrix result;
    for (std::size_t k = 0; k < points.rows(); ++k) {
      const Values values = function(points.row(k));
      result.reshape(points.rows(), values.size());
      std::ranges::copy(values, result.row(k).begin());
    }
    return result;
  };
}

Values rosenbrock(Point x) { return {10.0 * (x[1] - x[0] * x[0]), 1.0 - x[0]}; }

Values rosenbrock_sum(Point x) {
  const Values r = rosenbrock(x);
  return {r[0] * r[0] + r[1] * r[1]};
}

const Values far_start{-1.2, 1.0};

TEST(Optimise, FollowsRosenbrocksValley) {
  for (const Optimum& best : {minimise(each(rosenbrock_sum), far_start, {.tolerance = 1e-11}),
                              least_squares(each(rosenbrock), far_start, {.tolerance = 1e-11})}) {
    EXPECT_EQ(best.shortfall, "");
    EXPECT_NEAR(best.point[0], 1.0, 1e-5);
    EXPECT_NEAR(best.point[1], 1.0, 2e-5);
    EXPECT_LT(best.iterations, 40U);
  }
}

TEST(Optimise, StopsOnABoundAndNeverCrossesIt) {
  const SearchOptions options{.upper = {0.5, INFINITY}, .tolerance = 1e-11};
  const auto watched = [](Values (*function)(Point)) {
    return each([function](Point x) {
      EXPECT_LE(x[0], 0.5);
      return function(x);
    });
  };
  for (const Optimum& best : {minimise(watched(rosenbrock_sum), far_start, options),
                              least_squares(watched(rosenbrock), far_start, options)}) {
    EXPECT_EQ(best.shortfall, "");
    EXPECT_EQ(best.point[0], 0.5);
    EXPECT_NEAR(best.point[1], 0.25, 1e-6);
    EXPECT_THAT(best.on_bound, testing::ElementsAre(true, false));
    EXPECT_TRUE(std::isnan(inverse_hessian(best)(0, 0)));
    EXPECT_NEAR(inverse_hessian(best)(1, 1), 1.0 / 200.0, 1e-6);
  }
}

TEST(Optimise, GivesTheStandardErrorsOfANormalSampleInAnyUnits) {
  constexpr double count = 100.0;
  for (const auto& [mean, variance] : {std::pair{1e6, 4.0}, {2e-5, 1e-12}, {-3.0, 5e3}}) {
    // Undefined below a variance of zero, which no bound says.
    const auto misfit = [m = mean, v = variance](Point x) {
      return Values{count / 2.0 * (std::log(x[1]) + (v + std::pow(x[0] - m, 2)) / x[1])};
    };
    for (const double factor : {0.01, 30.0}) {
      const Optimum best =
          minimise(each(misfit), Values{mean + 2.0 * std::sqrt(variance), factor * variance});
      EXPECT_EQ(best.shortfall, "") << mean << " " << factor;
      EXPECT_NEAR(best.point[1] / variance, 1.0, 1e-3);
      const Matrix covariance = inverse_hessian(best);
      EXPECT_NEAR(covariance(0, 0) * count / variance, 1.0, 1e-2);
      EXPECT_NEAR(covariance(1, 1) * count / (2.0 * variance * variance), 1.0, 1e-2);
    }
  }
}

TEST(Optimise, GivesNoErrorForUnknownsThatOnlyActTogether) {
  const auto residuals = [](Point x) { return Values{x[0] + x[1] - 1.0, 2.0 * (x[2] - 3.0)}; };
  const Optimum best = least_squares(each(residuals), Values{2.0, 2.0, 2.0});
  EXPECT_EQ(best.shortfall, "");
  const Matrix covariance = inverse_hessian(best);
  EXPECT_TRUE(std::isnan(covariance(0, 0)));
  EXPECT_NEAR(covariance(2, 2), 1.0 / 8.0, 1e-6);
}

TEST(Optimise, KeepsItsBestPointWhenItStopsShort) {
  const Optimum limited = least_squares(each(rosenbrock), far_start, {.max_iterations = 2});
  EXPECT_THAT(limited.shortfall, testing::HasSubstr("after 2 iterations"));
  EXPECT_LT(limited.value, rosenbrock_sum(far_start)[0]);
  EXPECT_EQ(limited.residuals, rosenbrock(limited.point));

  const auto breaks = [](Point x) {
    if (x[0] > 0.0) throw NumericalError("broken");
    return rosenbrock(x);
  };
  const Optimum broken = least_squares(each(breaks), far_start);
  EXPECT_EQ(broken.shortfall, "broken");
  EXPECT_LT(broken.value, rosenbrock_sum(far_start)[0]);
  EXPECT_EQ(broken.residuals, rosenbrock(broken.point));

  const auto cliff = [](Point x) { return Values{x[0] < 1.0 ? std::nan("") : x[0]}; };
  const Optimum edge = least_squares(each(cliff), Values{3.0});
  EXPECT_NE(edge.shortfall, "");
  EXPECT_NEAR(edge.point[0], 1.0, 1e-3);
}

TEST(Optimise, PassesOtherExceptionsOn) {
  const auto refuses = [](Point x) {
    if (x[0] > 0.0) throw InputError("refused");
    return rosenbrock(x);
  };
  EXPECT_THROW(static_cast<void>(least_squares(each(refuses), far_start)), InputError);
}

}  // namespace
}  // namespace fisherflow
