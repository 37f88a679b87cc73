#include "fisherflow/grid/solve.hpp"
#include "sampling/sampled.hpp"

namespace fisherflow {
namespace {

/// Two methods that share nothing but the model, with enough paths to show a small bias.
void expect_agreement(const std::string& text) {
  const Problem problem = problem_from_toml(text);
  const GridSolution grid(Communicator::self(), problem, {.tolerance = 1e-5});
  ASSERT_EQ(grid.failure(), "");
  const Summary& truth = grid.reports().back().summary;
  const Sampled run(problem, {.paths = 500'000});
  if (problem.model.absorbs()) run.expect_mass(truth.mass);
  for (std::size_t i = 0; i < problem.model.dimension(); ++i) {
    run.expect_mean(i, truth.moments.mean[i]);
    for (std::size_t j = 0; j <= i; ++j)
      run.expect_covariance(i, j, truth.moments.covariance(i, j));
  }
}

TEST(SampleAgainstGrid, WallsUnderNoiseThatVaries) {
  expect_agreement(R"toml(
    model = {state = ["x"], drift = ["cos(3*x + t)"], noise = [["0.4 + 0.6*x"]]}
    domain.x = {lower = 0, upper = 1, boundary = ["reflecting", "absorbing"]}
    initial = {mean = [0.4], covariance = [[0.002]]}
    time = {end = 1, outputs = 2})toml");
}

TEST(SampleAgainstGrid, ObliqueWallUnderDrift) {
  expect_agreement(R"toml(
    model = {state = ["x", "y"], drift = ["-0.5 + 0.3*sin(y)", "x - y"], noise = [[0.6, 0], [-0.4, 0.4]]}
    domain.x = {lower = 0, boundary = "reflecting"}
    initial = {mean = [0.8, 0], covariance = [[0.01, 0], [0, 0.05]]}
    time = {end = 1.5, outputs = 2})toml");
}

TEST(SampleAgainstGrid, NoiseThatDoesNotCommute) {
  expect_agreement(R"toml(
    initial = {mean = [0.3, -0.4], covariance = [[0.1, 0], [0, 0.1]]}
    time = {end = 1, outputs = 2}
    [model]
    state = ["x", "y"]
    drift = ["y - x^3", "sin(x) - y"]
    noise = [["1 + 0.5*sin(y)", 0], ["0.4*cos(x + y)", 0.7]])toml");
}

TEST(SampleAgainstGrid, WrightFisherWithSelection) {
  expect_agreement(R"toml(
    model = {state = ["x"], drift = ["0.2*(1 - x) - 0.3*x + 2*x*(1 - x)"], noise = [["sqrt(x*(1 - x))"]]}
    initial.point = [0.2]
    time = {end = 1, outputs = 2})toml");
}

}  // namespace
}  // namespace fisherflow
