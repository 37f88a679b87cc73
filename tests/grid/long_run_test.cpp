// Stationary densities, modes and exits, against exact values.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "grid/known.hpp"

namespace fisherflow {
namespace {

TEST(LongRun, TheStationaryDensityAndItsModes) {
  const Solved run(sde("'-x'", "['sqrt(2)']", "point = [3]", "end = inf"), {.modes = 4});
  run.expect_density(normal("x", "0", "1"));
  for (std::size_t k = 0; k < 4; ++k) EXPECT_NEAR(run.grid.decay_rates()[k].real(), k + 1.0, 1e-4);

  const Solved spiral(sde("'-x - y', 'x'", "['sqrt(2)'], [0]", "point = [1, 0]", "end = inf"),
                      {.tolerance = 1e-4, .modes = 2});
  spiral.expect_density(normal("x", "0", "1") + "*" + normal("y", "0", "1"), 1e-4);
  EXPECT_NEAR(spiral.grid.decay_rates()[0].real(), 0.5, 1e-4);
  EXPECT_NEAR(std::abs(spiral.grid.decay_rates()[0].imag()), std::sqrt(0.75), 1e-4);
}

TEST(LongRun, FindsAWellFarFromTheStart) {
  const Solved run(
      sde("'x - x^3'", "[0.22]", "point = [1]", "end = inf", "[expectations]\nright = 'step(x)'"));
  EXPECT_NEAR(run.last().summary.expectations[0], 0.5, 1e-6);
}

TEST(LongRun, ExitProbabilitiesAndTimes) {
  const Solved run(
      sde("'0.5'", "[1]", "point = [0]", "end = inf", bounds("x", "", "1", "'absorbing'")));
  EXPECT_NEAR(run.last().absorbed[0], 1.0, 1e-6);
  EXPECT_NEAR(run.grid.mean_exit_time(), 2.0, 1e-4);
}

TEST(LongRun, SaysWhenThereIsNoLimit) {
  const GridSolution free(Communicator::self(),
                          problem_from_toml(sde("'0'", "[1]", "point = [0]", "end = inf")), {});
  EXPECT_THAT(free.failure(), testing::HasSubstr("no single limit"));
  const GridSolution pushed(Communicator::self(),
                            problem_from_toml(sde("'tanh(x)'", "[1]", "point = [0]", "end = inf")),
                            {});
  EXPECT_THAT(pushed.failure(), testing::HasSubstr("no single limit"));
  const GridSolution track(
      Communicator::self(),
      problem_from_toml(sde("'y', '-y'", "[0], [1]", "point = [0, 0]", "end = inf")), {});
  EXPECT_THAT(track.failure(), testing::HasSubstr("nothing holds x back"));
}

// The forecast of the second state never comes to rest, on a circle or against a wall.
TEST(LongRun, FindsAFarWellBesideAStateThatNeverRests) {
  for (const std::string& range :
       {bounds("y", "0", "3", "'periodic'"), bounds("y", "0", "3", "'reflecting'")}) {
    const Solved run(sde("'-x*(x - 10)*(x - 20)/100', '1'", "[2.2, 0], [0, 1]", "point = [0, 1]",
                         "end = inf", range),
                     {.tolerance = 1e-2});
    EXPECT_NEAR(run.grid.reports().back().summary.moments.mean[0], 10.0, 0.2);
  }
}

// The start is a well, but nearly all the mass ends on a cycle of radius 2 around it.
TEST(LongRun, FindsACycleAroundAWell) {
  const std::string growth = "(1 - x^2 - y^2)*(x^2 + y^2 - 4)/2";
  const Solved run(sde("'x*" + growth + " - y', 'y*" + growth + " + x'", "[0.3, 0], [0, 0.3]",
                       "point = [0, 0]", "end = inf"),
                   {.tolerance = 3e-2});
  const Matrix& covariance = run.grid.reports().back().summary.moments.covariance;
  EXPECT_NEAR(covariance(0, 0) + covariance(1, 1), 4.0, 0.05);
}

TEST(LongRun, FindsAWellOffTheAxes) {
  const Solved run(sde("'-y - (x - y)^3/8', '-x + (x - y)^3/8'", "[0.3, 0], [0, 0.3]",
                       "point = [1, -1]", "end = inf"),
                   {.tolerance = 3e-2});
  EXPECT_NEAR(run.grid.reports().back().summary.moments.mean[0], 0.0, 0.05);
}

TEST(LongRun, SaysWhenRoundingHidesARate) {
  const GridSolution run(Communicator::self(),
                         problem_from_toml(sde("'-x*(x - 10)*(x - 20)/100', '-y'",
                                               "[1.5, 0], [0, 1]", "point = [0, 1]", "end = inf")),
                         {});
  EXPECT_THAT(run.failure(), testing::HasSubstr("which rounding hides"));
  const GridSolution held(Communicator::self(),
                          problem_from_toml(sde("'-x', '-y'", "[1, 0], [0, 1]", "point = [0, 0]",
                                                "end = inf", bounds("x", "", "7", "'absorbing'"))),
                          {.tolerance = 1e-3});
  EXPECT_THAT(held.failure(), testing::HasSubstr("mass leaves at a rate"));
}

TEST(LongRun, WeighsWellsThatAreAlmostNeverLeft) {
  // The barrier is 50 in the density's logarithm, and the right well holds e^0.8 times as much.
  const Solved run(sde("'x - x^3 + 0.002'", "[0.1]", "point = [1]", "end = inf"));
  const auto shape = [](double x) { return std::exp(100 * x * x - 50 * x * x * x * x + 0.4 * x); };
  double mass = 0.0;
  for (int k = -2000; k <= 2000; ++k) mass += 1e-3 * shape(1e-3 * k);
  run.expect_density(fmt::format("exp(100*x^2 - 50*x^4 + 0.4*x)/{}", mass));
}

TEST(LongRun, AVeryRareEscape) {
  // Against a constant drift -c from a reflecting wall, T = (exp(2 c L) - 1 - 2 c L) / (2 c^2).
  const Solved run(sde("'-20'", "[1]", "point = [0]", "end = inf",
                       bounds("x", "0", "1", "['reflecting', 'absorbing']")));
  EXPECT_NEAR(run.grid.mean_exit_time() / (std::exp(40.0) / 800.0), 1.0, 1e-4);
}

TEST(LongRun, AnExitThatAShortRunNeverSees) {
  const Solved run(sde("'-20'", "[1]", "point = [0]", "end = 1",
                       bounds("x", "0", "1", "['reflecting', 'absorbing']")));
  EXPECT_NEAR(run.grid.mean_exit_time() / (std::exp(40.0) / 800.0), 1.0, 1e-4);
}

TEST(LongRun, RuinNeedNotBeCertain) {
  const std::string ruin = bounds("x", "0", "", "'absorbing'");
  const Solved gaining(sde("'1'", "[2]", "point = [3]", "end = inf", ruin));
  EXPECT_NEAR(gaining.last().absorbed[0], std::exp(-1.5), 1e-6);
  EXPECT_NEAR(gaining.last().summary.mass, -std::expm1(-1.5), 1e-6);
  EXPECT_TRUE(std::isinf(gaining.grid.mean_exit_time()));

  const Solved fair(sde("'0'", "[1]", "point = [1]", "end = inf", ruin));
  EXPECT_NEAR(fair.last().absorbed[0], 1.0, 1e-6);
  EXPECT_FALSE(std::isfinite(fair.grid.mean_exit_time()));
}

TEST(LongRun, ALongTailTowardExtinction) {
  const Solved run(sde("'x*(1 - x/1e6)'", "['1.2*x']", "point = [10]", "end = inf"));
  EXPECT_NEAR(run.mean(), 0.28e6, 1.0);
}

TEST(LongRun, ATiltedCircle) {
  // With the current 1, p = 2 + cos(x) solves f p - p' / 2 = 1.
  Solved(sde("'(1 - sin(x)/2)/(2 + cos(x))'", "[1]", "point = [0]", "end = inf",
             bounds("x", "0", "'2*pi'", "'periodic'")))
      .expect_density("(2 + cos(x))/(4*pi)");
}

TEST(LongRun, ManyModes) {
  const Solved run(sde("'-x'", "[1]", "point = [0]", "end = inf"), {.modes = 10});
  for (std::size_t k = 0; k < 10; ++k)
    EXPECT_NEAR(run.grid.decay_rates()[k].real() / (k + 1.0), 1.0, 3e-5);
}

}  // namespace
}  // namespace fisherflow
