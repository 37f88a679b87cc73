#include <boost/math/special_functions/gamma.hpp>
#include <numbers>

#include "sampling/sampled.hpp"

namespace fisherflow {
namespace {

TEST(SampleKnownAnswer, PointStart) {
  const Sampled run(R"(
    model = {state = ["x"], drift = ["-x"], noise = [[1]]}
    initial.point = [0.3137]
    time.end = 1)");
  const double variance = -std::expm1(-2.0) / 2.0;
  run.expect_mean(0, 0.3137 / std::numbers::e);
  run.expect_covariance(0, 0, variance);
  EXPECT_NEAR(run.error().summary.moments.mean[0] / std::sqrt(variance / 40'000), 1.0, 0.02);
  EXPECT_NEAR(run.error().summary.moments.covariance(0, 0) / (variance * std::sqrt(2.0 / 40'000)),
              1.0, 0.04);
}

TEST(SampleKnownAnswer, NarrowStartOnAWideDomain) {
  const Sampled run(R"(
    model = {state = ["x"], drift = [0], noise = [[1]]}
    domain.x = {lower = -250, upper = 250, boundary = "reflecting"}
    initial = {mean = [5], covariance = [[0.5]]}
    time.end = 2)");
  run.expect_mass(1.0);
  run.expect_covariance(0, 0, 2.5);
}

TEST(SampleKnownAnswer, WallUnderDrift) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = [1], noise = [["sqrt(0.2)"]]}
    domain.x = {lower = 0, upper = 1, boundary = "reflecting"}
    initial = {mean = [0.5], covariance = [[0.01]]}
    time.end = 5
    expectations.near = "step(x - 0.99)")toml");
  run.expect_mass(1.0);
  run.expect_mean(0, -1.0 / std::expm1(-10.0) - 0.1);
  run.expect_expectation(0, std::expm1(-0.1) / std::expm1(-10.0));
}

TEST(SampleKnownAnswer, SeamOfACircle) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = [0], noise = [[0.2]]}
    domain.x = {lower = 0, upper = "2*pi", boundary = "periodic"}
    initial.point = [0]
    time.end = 10
    expectations.cosine = "cos(x)")toml");
  run.expect_expectation(0, std::exp(-0.2));
  run.expect_mean(0, std::numbers::pi);
}

TEST(SampleKnownAnswer, ExitsBetweenSteps) {
  const Sampled run(shipped_problem("first_passage", {"time.end=12"}));
  EXPECT_NEAR(run.value().summary.mass + run.value().absorbed[0] + run.value().absorbed[1], 1.0,
              1e-12);
  run.expect_absorbed(1, 0.880797);
  run.expect_time_inside(std::tanh(1.0));

  const Sampled unfinished(shipped_problem("first_passage"));
  unfinished.expect_mass(0.0436175);
  EXPECT_NEAR(unfinished.result.mean_exit_time, std::tanh(1.0),
              4.0 * unfinished.result.mean_exit_time_error);
}

TEST(SampleKnownAnswer, ItoAndStratonovich) {
  const std::string text = R"(
    model = {state = ["x"], drift = [0], noise = [["0.5*x"]]}
    initial.point = [1]
    time.end = 1)";
  Sampled(text).expect_mean(0, 1.0);
  Sampled(problem_from_toml(text, {"model.calculus=stratonovich"})).expect_mean(0, 1.133148);
}

TEST(SampleKnownAnswer, DriftThatDependsOnTime) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = ["sin(t)"], noise = [["sqrt(0.2)"]]}
    initial = {mean = [0], covariance = [[0.1]]}
    time.end = 3)toml");
  run.expect_mean(0, 1.0 - std::cos(3.0));
  run.expect_covariance(0, 0, 0.7);
}

TEST(SampleKnownAnswer, StrongDrift) {
  const Sampled run(R"toml(
    model = {state = ["x"], drift = ["-50*x"], noise = [["sqrt(0.02)"]]}
    initial = {mean = [0.5], covariance = [[0.01]]}
    time.end = 1)toml");
  run.expect_mean(0, 0.0);
  run.expect_covariance(0, 0, 2e-4);
}

TEST(SampleKnownAnswer, NoNoiseOnOneState) {
  const Sampled run(R"toml(
    model = {state = ["x", "y"], drift = ["-(x + y)", "x"], noise = [["sqrt(2)"], [0]]}
    initial.point = [1, 0]
    time.end = 15)toml");
  run.expect_covariance(0, 0, 1.0);
  run.expect_covariance(0, 1, 0.0);
  run.expect_covariance(1, 1, 1.0);
}

TEST(SampleKnownAnswer, DensityThatIsInfiniteAtTheEdge) {
  const Sampled run(R"toml(
    model = {state = ["v"], drift = ["2.5*(0.2 - v)"], noise = [["2*sqrt(v)"]]}
    initial.point = [0.2]
    time.end = 5
    expectations.low = "step(1e-4 - v)")toml");
  run.expect_mean(0, 0.2);
  run.expect_covariance(0, 0, 0.16);
  run.expect_expectation(0, boost::math::gamma_p(0.25, 1e-4 / 0.8));
}

}  // namespace
}  // namespace fisherflow
