#include <cmath>
#include <numbers>

#include "exact.hpp"

namespace fisherflow {
namespace {

using std::numbers::pi;
using std::numbers::sqrt2;

std::string bounded(const std::string& state, const std::string& ends,
                    const std::string& boundary) {
  return "[domain." + state + "]\n" + ends + "\nboundary = '" + boundary + "'\n";
}

TEST(ProjectionAtWalls, KeepsANarrowStartOnAWideDomain) {
  const Projected result(
      posed(scalar("0", "1"), "mean = [5]\ncovariance = [[0.5]]", "end = inf\noutputs = [3]",
            bounded("x", "lower = -250\nupper = 250", "reflecting")),
      8);
  EXPECT_NEAR(result.summaries[1].moments.covariance(0, 0), 3.5, 1e-6);
  EXPECT_NEAR(result.density(-250.0), 1.0 / 500.0, 1e-9);
}

TEST(ProjectionAtWalls, DoesNotLeakUnderDrift) {
  const Projected result(posed(scalar("1", "sqrt(0.2)"), "mean = [0.5]\ncovariance = [[0.01]]",
                               "end = 10", bounded("x", "lower = 0\nupper = 1", "reflecting")),
                         8);
  EXPECT_EQ(result.summaries.back().mass, 1.0);
  for (const double x : {0.0, 0.5, 1.0}) {
    EXPECT_NEAR(result.density(x) / (10.0 * std::exp(10.0 * x) / std::expm1(10.0)), 1.0, 1e-5);
  }
  EXPECT_EQ(result.density(1.01), 0.0);
}

TEST(ProjectionAtWalls, CrossesTheSeamOfACircle) {
  const Projected result(shipped_problem("phase_diffusion"), 8);
  for (const Summary& at : result.summaries)
    EXPECT_NEAR(at.expectations[0], std::exp(-0.02 * at.time), 1e-6);
  EXPECT_NEAR(result.density(0.1), result.density(2.0 * pi - 0.1), 1e-9);
  EXPECT_NEAR(result.summaries[1].moments.mean[0], pi, 1e-6);
}

TEST(ProjectionAtWalls, AccountsForAbsorbedMass) {
  const Projected result(
      posed(scalar("1", "1"), "point = [0]", "end = inf\noutputs = [0.1, 0.5, 2]",
            bounded("x", "lower = -1\nupper = 1", "absorbing")),
      8);
  const std::vector<double>& absorbed = result.dataset("absorbed");
  for (std::size_t k = 0; k < result.summaries.size(); ++k) {
    EXPECT_NEAR(result.summaries[k].mass + absorbed[2 * k] + absorbed[2 * k + 1], 1.0, 1e-6);
  }
  EXPECT_NEAR(absorbed.back(), 1.0 / (1.0 + std::exp(-2.0)), 2e-6);
  EXPECT_NEAR(result.dataset("mean_exit_time")[0], std::tanh(1.0), 2e-6);
}

TEST(ProjectionAtWalls, GivesLevysFirstPassageDensityOnAHalfLine) {
  const Projected result(
      posed(scalar("0", "1"), "point = [-1]", "end = 4", bounded("x", "upper = 0", "absorbing")),
      8);
  EXPECT_NEAR(result.summaries.back().mass, std::erf(0.5 / sqrt2), 1e-6);
  EXPECT_NEAR(result.dataset("flux").back(), std::exp(-0.125) / std::sqrt(128.0 * pi), 1e-6);
}

// The steps grow by eight decades, which a Jacobian kept from the first would not survive.
TEST(ProjectionAtWalls, StartsOnAWall) {
  const Projected result(
      posed(scalar("0", "1"), "point = [0]", "end = 1", bounded("x", "lower = 0", "reflecting")),
      8);
  EXPECT_NEAR(result.mean(), std::sqrt(2.0 / pi), 1e-7);
  EXPECT_LT(result.residuals.back(), 1e-6);
}

// The wall adds a / 2f to the mean, and takes 3 a^2 / 4 f^2 from the variance.
TEST(ProjectionAtWalls, LetsGoOfAWallThatItHasLeft) {
  const Projected result(
      posed(scalar("5", "1"), "point = [0]", "end = 100", bounded("x", "lower = 0", "reflecting")),
      8);
  EXPECT_NEAR(result.mean(), 500.1, 1e-4);
  EXPECT_NEAR(result.covariance(), 99.97, 1e-4);
}

TEST(ProjectionAtWalls, TakesTwoHalfLines) {
  const Projected result(
      posed("state = ['x', 'y']\ndrift = [0, 0]\nnoise = [[1, 0], [0, 1]]", "point = [0, 0.5]",
            "end = 1",
            bounded("x", "lower = 0", "reflecting") + bounded("y", "lower = 0", "absorbing")),
      6);
  EXPECT_NEAR(result.mean(0), std::sqrt(2.0 / pi), 1e-5);
  EXPECT_NEAR(result.summaries.back().mass, std::erf(0.5 / sqrt2), 2e-5);
}

// With no flux, the stationary law is that of the open plane, cut at the walls. Here the drift is
// a grad(log p) / 2 for log p = -x^2 / 2 + 2 y, and the noise is oblique.
TEST(ProjectionAtWalls, BalancesObliqueNoiseInAChannel) {
  const Projected result(
      posed("state = ['x', 'y']\ndrift = ['(1 - x)/2', '1 - x/4']\n"
            "noise = [[1, 0], [0, 1]]\ncorrelation = [[1, 0.5], [0.5, 1]]",
            "point = [1, 0.3]", "end = inf", bounded("y", "lower = 0\nupper = 1", "reflecting")),
      4);
  EXPECT_NEAR(result.mean(0), 0.0, 1e-6);
  EXPECT_NEAR(result.mean(1), 1.0 / -std::expm1(-2.0) - 0.5, 1e-6);
  EXPECT_NEAR(result.covariance(0, 1), 0.0, 1e-6);
}

TEST(ProjectionAtWalls, BringsAPendulumToBoltzmannsLaw) {
  const Projected result(
      posed("state = ['x', 'y']\ndrift = ['y', '-y - sin(x)']\nnoise = [[0], ['sqrt(2)']]",
            "point = [0, 1]", "end = inf",
            bounded("x", "lower = 0\nupper = '2*pi'", "periodic") +
                "[expectations]\nheight = 'cos(x)'"),
      4);
  EXPECT_NEAR(result.covariance(1, 1), 1.0, 1e-5);
  EXPECT_NEAR(result.expectation(), std::cyl_bessel_i(1.0, 1.0) / std::cyl_bessel_i(0.0, 1.0),
              1e-5);
}

TEST(ProjectionAtWalls, LosesMassAtTheKillingRate) {
  Problem problem = posed(scalar("0", "1"), "point = [0]", "end = 1");
  problem.model.killing = 0.5 * Expr::variable(0) * Expr::variable(0);
  EXPECT_NEAR(Projected(problem, 4).summaries.back().mass, 1.0 / std::sqrt(std::cosh(1.0)), 1e-6);
}

}  // namespace
}  // namespace fisherflow
