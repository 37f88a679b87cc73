#include <fmt/format.h>
#include <gmock/gmock.h>

#include <numbers>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/sampling/start.hpp"
#include "sampling/sampled.hpp"

namespace fisherflow {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Problem line_problem(const std::string& drift, const std::string& noise, double start, double end) {
  return problem_from_toml(fmt::format(R"(
    model = {{state = ["x"], drift = ["{}"], noise = [["{}"]]}}
    initial.point = [{}]
    time = {{end = {}, outputs = 4}})",
                                       drift, noise, start, end));
}

// The model is linear, so the noise cancels between paths and their mirror images.
TEST(SampleControl, BiasIsBelowTheStandardError) {
  const Sampled run(line_problem("-3*x", "0.01", 1.0, 1.0), {.paths = 10'000});
  const Sampled mirrored(line_problem("-3*x", "-0.01", 1.0, 1.0), {.paths = 10'000});
  ASSERT_EQ(run.result.steps, mirrored.result.steps);
  const double sum = run.value().summary.moments.mean[0] + mirrored.value().summary.moments.mean[0];
  EXPECT_LT(std::abs(sum / 2.0 - std::exp(-3.0)), run.error().summary.moments.mean[0]);
  EXPECT_LT(run.result.steps, 1000);
}

TEST(SampleControl, AnyScaleAndOffset) {
  for (const double size : {1e-6, 1e6}) {
    for (const double horizon : {1e-3, 1e3}) {
      const double centre = 1e6 * size;
      const Sampled run(line_problem(fmt::format("({} - x)/{}", centre, horizon),
                                     fmt::format("{}/sqrt({})", size, horizon), centre + size,
                                     horizon));
      run.expect_mean(0, centre + size / std::numbers::e);
      run.expect_covariance(0, 0, size * size * -std::expm1(-2.0) / 2.0);
      EXPECT_LT(run.result.steps, 100);
    }
  }
}

TEST(SampleControl, StiffDriftTakesFewSteps) {
  const Sampled run(R"toml(
    model = {state = ["x", "y"], drift = ["-1e9*(x - y)", "-x"], noise = [["sqrt(2e9)"], [0]]}
    initial.point = [50, 1]
    time.end = 1)toml",
                    {.paths = 4'000});
  run.expect_mean(0, std::exp(-1.0));
  run.expect_covariance(0, 0, 1.0);
  EXPECT_NEAR(run.value().summary.moments.mean[1], std::exp(-1.0), 1e-5);
  EXPECT_LT(run.result.steps, 20'000);
}

// The stationary law is proportional to exp(-x^4 / 2), under which E x^2 is a ratio of gammas.
TEST(SampleControl, ManyPeriodsWithLittleNoiseTakeFewSteps) {
  const Sampled run(R"toml(
    model = {state = ["x", "y"], drift = ["y", "-400*x + 399*cos(t)"], noise = [[0], [1]]}
    initial.point = [2, 0]
    time.end = 10)toml",
                    {.paths = 10'000});
  run.expect_mean(0, std::cos(200.0) + std::cos(10.0));
  run.expect_covariance(1, 1, 5.0 + std::sin(400.0) / 80.0);
  EXPECT_LT(run.result.steps, 5'000);
}

TEST(SampleControl, StiffStartFarFromAWell) {
  const Sampled run(line_problem("-x^3", "1", 1000.0, 10.0), {.paths = 10'000});
  run.expect_covariance(0, 0, std::numbers::sqrt2 * std::tgamma(0.75) / std::tgamma(0.25));
}

TEST(SampleControl, StiffnessThatTheStartDoesNotShow) {
  const Sampled run(line_problem("-1e4*x^3", "1", 0.0, 1.0), {.paths = 2'000});
  run.expect_covariance(0, 0, 0.01 * std::numbers::sqrt2 * std::tgamma(0.75) / std::tgamma(0.25));
  EXPECT_LT(run.result.steps, 20'000);
}

TEST(SampleControl, JumpsAndPulsesInTime) {
  Sampled(line_problem("50*step(t - 0.3137)*step(0.3337 - t)", "0.1", 0.0, 1.0))
      .expect_mean(0, 1.0);
  Sampled(line_problem("exp(-((t - 0.3)/0.002)^2)/0.002", "0.1", 0.0, 1.0), {.paths = 4'000})
      .expect_mean(0, std::sqrt(std::numbers::pi));
}

TEST(SampleControl, ExplosionKeepsTheEarlierTimes) {
  const SampleResult result =
      sample_paths(Communicator::self(), line_problem("x^2", "0.01", 1.0, 1.6), {.paths = 1000});
  EXPECT_THAT(result.failure, HasSubstr("explodes"));
  ASSERT_EQ(result.reports.size(), 3);
  EXPECT_NEAR(result.reports[2].estimate.summary.moments.mean[0], 5.0, 0.05);
}

TEST(SampleControl, PathsAboutToExplodeDoNotSpoilTheTimesThatAreKept) {
  const SampleResult result = sample_paths(
      Communicator::self(), line_problem("x^3 - 2*x", "0.7", 0.0, 1.0), {.paths = 20'000});
  EXPECT_THAT(result.failure, HasSubstr("explod"));
  EXPECT_LT(result.reports.back().estimate.summary.moments.covariance(0, 0), 0.2);
}

TEST(SampleControl, BrownianBridgeReachesItsPin) {
  const Sampled run(line_problem("-x/(1 - t)", "1", 1.0, 1.0), {.paths = 4'000});
  EXPECT_LT(run.value().summary.moments.covariance(0, 0), 1e-6);
}

TEST(SampleControl, FormulasThatAreNotFiniteAreBlamed) {
  EXPECT_THAT([] { Sampled(line_problem("log(x)", "1", 1.0, 2.0)); },
              ThrowsMessage<InputError>(HasSubstr("model.drift")));
  Problem problem = line_problem("0", "1", 1.0, 2.0);
  problem.expectations = {{"bad", {call(Function::log, {Expr::variable(0)}), "expectations.bad"}}};
  EXPECT_THAT([&] { Sampled{problem}; }, ThrowsMessage<InputError>(HasSubstr("expectations.bad")));
}

TEST(SampleStart, DensityWithTwoBumpsAndAJump) {
  const Sampled run(R"toml(
    model = {state = ["x", "y"], drift = [0, 0], noise = [[1e-9], [1e-9]]}
    initial.density = "(exp(-(x + 3)^2/2) + 30*exp(-(x - 4)^2/0.02))*exp(-y)*step(y)"
    time = {end = 1, outputs = 1})toml");
  run.expect_mean(0, 0.25 * -3.0 + 0.75 * 4.0);
  run.expect_mean(1, 1.0);
  run.expect_covariance(1, 1, 1.0);
}

TEST(SampleStart, CorrelatedGaussian) {
  const Sampled run(R"(
    model = {state = ["x", "y"], drift = [0, 0], noise = [[1], [0]]}
    initial = {mean = [1, 2], covariance = [[2, -0.9], [-0.9, 0.5]]}
    time = {end = 1, outputs = 1})");
  run.expect_covariance(0, 0, 3.0);
  run.expect_covariance(0, 1, -0.9);
  run.expect_covariance(1, 1, 0.5);
}

TEST(SampleStart, APathDoesNotDependOnItsBlock) {
  for (const char* name : {"heat", "double_well"}) {
    const StartSampler start(shipped_problem(name).model);
    EXPECT_EQ(start.draw(7, 0, 300).point(261), start.draw(7, 261, 1).point(0));
    EXPECT_NE(start.draw(7, 261, 1).point(0), start.draw(8, 261, 1).point(0));
  }
}

TEST(ParallelSample, IsTheSameBitForBitOnAnyRanks) {
  for (const char* name : {"heat", "first_passage", "heston_feller_violated"}) {
    const Problem problem = shipped_problem(name);
    const SampleOptions options{.paths = 5'003};
    const auto bytes = [&](const Communicator& comm) {
      SampleResult result = sample_paths(comm, problem, options);
      result.compute_seconds = 0.0;
      return to_bytes(sample_record(problem, options, result));
    };
    EXPECT_TRUE(bytes(Communicator::world()) == bytes(Communicator::self())) << name;
  }
}

}  // namespace
}  // namespace fisherflow
