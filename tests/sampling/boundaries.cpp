#include <boost/math/special_functions/gamma.hpp>
#include <numbers>

#include "sampling/sampled.hpp"

namespace fisherflow {
namespace {

// Only reflection along the conormal keeps the uniform law under oblique diffusion.
TEST(SampleBoundary, ObliqueDiffusionKeepsTheUniformLaw) {
  const Sampled run(R"(
    model = {state = ["x", "y"], conductivity = [[0.5, 0.35], [0.35, 0.5]]}
    domain.x = {lower = 0, upper = 1, boundary = "reflecting"}
    domain.y = {lower = 0, upper = 1, boundary = "reflecting"}
    initial.density = "1"
    time = {end = 0.5, outputs = 2})",
                    {.paths = 20'000});
  run.expect_covariance(0, 1, 0.0);
  run.expect_covariance(0, 0, 1.0 / 12.0);
}

// log X is a Brownian motion between -1 and 1.
TEST(SampleBoundary, ExitsUnderNoiseThatVaries) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = ["x/2"], noise = [["x"]]}
    domain.x = {lower = "exp(-1)", upper = "exp(1)", boundary = "absorbing"}
    initial.point = [1]
    time.end = 12)toml");
  run.expect_absorbed(0, 0.5);
  run.expect_time_inside(1.0);
}

TEST(SampleBoundary, OneLongStepGivesExactExitTimes) {
  const Sampled run(R"(
    model = {state = ["x"], drift = [-1], noise = [[1]]}
    domain.x = {lower = 0, boundary = "absorbing"}
    initial.point = [2]
    time = {end = 100, outputs = 1})",
                    {.step = 100.0});
  EXPECT_EQ(run.result.steps, 1);
  run.expect_time_inside(2.0);
}

TEST(SampleBoundary, WrightFisherFixes) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = [0], noise = [["sqrt(x*(1 - x))"]]}
    domain.x = {lower = 0, upper = 1, boundary = "absorbing"}
    initial.point = [0.3]
    time.end = 14)toml",
                    {.paths = 20'000});
  run.expect_absorbed(1, 0.3);
  run.expect_time_inside(-2.0 * (0.3 * std::log(0.3) + 0.7 * std::log(0.7)));
}

TEST(SampleBoundary, WrightFisherWithMutationTendsToABetaLaw) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = ["0.15*(1 - x) - 0.35*x"], noise = [["sqrt(x*(1 - x))"]]}
    initial.point = [0.3]
    time.end = 6)toml",
                    {.paths = 20'000});
  run.expect_mean(0, 0.3);
  run.expect_covariance(0, 0, 0.21 / 2.0 * -std::expm1(-12.0));
}

// X^(1/2) is a squared Bessel process, whose time to reach zero is an inverse gamma number.
TEST(SampleBoundary, NoiseThatVanishesWithAnotherPower) {
  const Sampled run(R"(
    model = {state = ["x"], drift = [0], noise = [["2*x^0.75"]]}
    initial.point = [1]
    time.end = 1
    expectations.x = "x")");
  run.expect_mass(boost::math::gamma_p(2.0, 2.0));
  run.expect_expectation(0, 1.0);
}

// The distance from the origin of a Brownian motion in three dimensions.
TEST(SampleBoundary, DriftThatIsSingularAtTheWall) {
  const Sampled run(R"(
    model = {state = ["r"], drift = ["1/r"], noise = [[1]]}
    domain.r = {lower = 0, boundary = "reflecting"}
    initial.point = [1]
    time.end = 1
    expectations.square = "r^2")");
  run.expect_expectation(0, 4.0);
  EXPECT_LT(run.error().summary.expectations[0], 0.02);
}

TEST(SampleBoundary, HestonWithFellerViolated) {
  const Sampled run(R"toml(
    initial.point = [0, 0.04]
    time.end = 1
    expectations = {asset = "exp(x)", put = "100*exp(-0.025)*max(1 - exp(x), 0)"}
    [model]
    state = ["x", "v"]
    drift = ["0.025 - v/2", "1.15*(0.0348 - v)"]
    noise = [["sqrt(v)", 0], [0, "0.39*sqrt(v)"]]
    correlation = [[1, -0.64], [-0.64, 1]])toml");
  run.expect_expectation(0, std::exp(0.025));
  run.expect_expectation(1, 5.975002);  // By Fourier inversion.
}

// By Cameron and Martin, E exp(-integral of W^2 / 2) is cosh(t)^(-1/2).
TEST(SampleBoundary, Killing) {
  Problem problem = problem_from_toml(R"(
    model = {state = ["x"], drift = [0], noise = [[1]]}
    initial.point = [0]
    time.end = 2)");
  problem.model.killing = 0.5 * Expr::variable(0) * Expr::variable(0);
  const Sampled run(problem);
  run.expect_mass(1.0 / std::sqrt(std::cosh(2.0)));
  run.expect_covariance(0, 0, std::tanh(2.0));
}

}  // namespace
}  // namespace fisherflow
