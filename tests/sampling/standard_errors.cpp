#include <fmt/format.h>

#include <numbers>

#include "sampling/sampled.hpp"

namespace fisherflow {
namespace {

std::string lognormal_text(double end) {
  return fmt::format(R"toml(
    model = {{state = ["x"], drift = [0], noise = [["x"]]}}
    initial.point = [1]
    time = {{end = {}, outputs = 1}}
    expectations.logarithm = "log(x)")toml",
                     end);
}

// The mean is 1, but it lies on paths 6 standard deviations out.
TEST(SampleError, AnAverageThatUndrawnPathsDecideIsNotGiven) {
  const Sampled run(lognormal_text(40.0), {.paths = 20'000});
  EXPECT_TRUE(std::isnan(run.value().summary.moments.mean[0]));
  EXPECT_TRUE(std::isinf(run.error().summary.moments.covariance(0, 0)));
  run.expect_expectation(0, -20.0);
}

TEST(SampleError, CoversTheVarianceUnderAHeavyTail) {
  int misses = 0;
  for (std::uint64_t seed = 1; seed <= 40; ++seed) {
    const Sampled run(lognormal_text(2.0), {.paths = 20'000, .seed = seed, .step = 0.1});
    const double miss = run.value().summary.moments.covariance(0, 0) - std::expm1(2.0);
    misses += std::abs(miss) > 3.0 * run.error().summary.moments.covariance(0, 0) ? 1 : 0;
    run.expect_mean(0, 1.0);
  }
  EXPECT_LE(misses, 1);
}

// Each of these passes from no path to many as time goes on.
TEST(SampleError, RareEventsOfBoundedSizeAreNoHeavyTail) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = ["4*(x - x^3)"], noise = [[0.6]]}
    initial.point = [-1]
    time = {end = 4, outputs = 100}
    expectations = {crossed = "step(x)", payoff = "max(x + 0.5, 0)"})toml");
  for (const SampleReport& report : run.result.reports) {
    EXPECT_TRUE(std::isfinite(report.estimate.summary.moments.covariance(0, 0)));
    for (const double value : report.estimate.summary.expectations)
      EXPECT_TRUE(std::isfinite(value));
  }
}

TEST(SampleError, AnEventThatNoPathMeetsIsNotCertain) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = [0], noise = [[1]]}
    domain.x = {upper = 5.5, boundary = "absorbing"}
    initial.point = [0]
    time.end = 1
    expectations.low = "step(-5.5 - x)")toml");
  const double tail = std::erfc(5.5 / std::sqrt(2.0));
  run.expect_mass(1.0 - tail);
  run.expect_absorbed(0, tail);
  run.expect_expectation(0, tail / 2.0);
}

TEST(SampleError, APayoffThatNoPathReachesIsNotCertain) {
  const Sampled run(R"toml(
    model = {state = ["x", "y"], drift = [0, 1], noise = [[1000], [0]]}
    initial.point = [0, 0]
    time.end = 1
    expectations = {call = "max(x - 5500, 0)", sure = "max(y - 2, 0)"})toml");
  const double density = std::exp(-5.5 * 5.5 / 2.0) / std::sqrt(2.0 * std::numbers::pi);
  EXPECT_EQ(run.value().summary.expectations[0], 0.0);
  run.expect_expectation(0, 1000.0 * (density - 5.5 * std::erfc(5.5 / std::sqrt(2.0)) / 2.0));
  EXPECT_LT(run.error().summary.expectations[0], 0.1);
  EXPECT_EQ(run.error().summary.expectations[1], 0.0);
}

TEST(SampleError, CoversTheBiasWherePathsAllButAgree) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = ["-3*x"], noise = [["0.5*x"]]}
    initial.point = [1]
    time = {end = 6, outputs = 4})toml");
  run.expect_mean(0, std::exp(-18.0));
}

// Draws at an edge differ between the short and the long steps, which is no instability.
TEST(SampleError, ALongTailDoesNotShortenTheSteps) {
  const Sampled run(R"toml(
    model = {state = ["v"], drift = ["0.5*(0.04 - v)"], noise = [["sqrt(v)"]]}
    initial.point = [0.04]
    time.end = 10)toml");
  run.expect_covariance(0, 0, 0.04 * -std::expm1(-10.0));
  EXPECT_LT(run.result.steps, 400);
}

}  // namespace
}  // namespace fisherflow
