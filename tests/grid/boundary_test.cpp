// Walls, circles, edges where the noise vanishes, and the long run.
#include <gmock/gmock.h>

#include <boost/math/special_functions/beta.hpp>

#include "grid/known.hpp"

namespace fisherflow {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

TEST(Walls, ANarrowStartOnAWideDomain) {
  Solved(sde("'0'", "[1]", "mean = [5]\ncovariance = [[0.5]]", "end = 2",
             bounds("x", "-250", "250", "'reflecting'")))
      .expect_density(normal("x", "5", "0.5 + t"));
}

TEST(Walls, KeepMassUnderDrift) {
  const Solved run(sde("'1'", "['sqrt(0.2)']", "mean = [0.5]\ncovariance = [[0.01]]", "end = 10",
                       bounds("x", "0", "1", "'reflecting'")));
  run.expect_density("10*exp(10*x)/(exp(10) - 1)", 1e-6, 20);
  EXPECT_NEAR(run.last().summary.mass, 1.0,
              1e-9);  // Rounding, over some 1e6 of the fastest time scale.
}

TEST(Walls, ReflectAndAbsorbAsImagesDo) {
  const std::string image = normal("x", "-0.3", "t");
  for (const auto& [kind, sign] : {std::pair{"'reflecting'", "+"}, std::pair{"'absorbing'", "-"}}) {
    Solved(sde("'0'", "[1]", "point = [0.3]", "end = 2", bounds("x", "0", "", kind)))
        .expect_density(normal("x", "0.3", "t") + sign + image);
  }
}

TEST(Walls, AccountForAllAbsorbedMass) {
  const Solved run(
      sde("'1'", "[1]", "point = [0]", "end = 12", bounds("x", "-1", "1", "'absorbing'")));
  for (const GridReport& report : run.grid.reports()) {
    EXPECT_NEAR(report.summary.mass + report.absorbed[0] + report.absorbed[1], 1.0, 1e-11);
  }
  EXPECT_NEAR(run.last().absorbed[1], 1.0 / (1.0 + std::exp(-2.0)), 1e-6);
  EXPECT_NEAR(run.grid.mean_exit_time(), std::tanh(1.0), 1e-6);
}

TEST(Walls, TheFluxIsTheFirstPassageDensity) {
  const Solved run(
      sde("'0.5'", "[1]", "point = [0]", "end = 4", bounds("x", "", "1", "'absorbing'")));
  const Program inverse_gaussian({formula_in_xyz(normal("1", "t/2", "t") + "/t")});
  for (std::size_t k = 1; k < run.problem.times.size(); ++k) {
    EXPECT_NEAR(run.grid.reports()[k].flux[0], inverse_gaussian.at(run.problem.times[k], {})[0],
                1e-5);
  }
}

TEST(Walls, ReflectAlongTheConormal) {
  // Shearing y by 0.8 x leaves independent motions, of which only x is reflected.
  Solved(sde("'0', '0'", "[1, 0], [0.8, 0.6]", "point = [0.3, 0]", "end = 1\noutputs = 2",
             bounds("x", "0", "", "'reflecting'")))
      .expect_density("(" + normal("x", "0.3", "t") + " + " + normal("x", "-0.3", "t") + ")*" +
                      normal("y", "0.8*(x - 0.3)", "0.36*t"));
}

TEST(Walls, AbsorbInThreeDimensions) {
  const Solved run(sde("'0', '0', '-z'", "[1, 0, 0], [0.5, 1, 0], [0, 0, 1]", "point = [0.5, 0, 1]",
                       "end = 0.5\noutputs = 2", bounds("x", "0", "", "'absorbing'")),
                   {.tolerance = 1e-3});
  run.expect_density("(" + normal("x", "0.5", "t") + " - " + normal("x", "-0.5", "t") + ")*" +
                         normal("y", "(x - 0.5)/2", "t") + "*" +
                         normal("z", "exp(-t)", "(1 - exp(-2*t))/2"),
                     1e-3);
}

TEST(Circle, HasNoSeam) {
  const Solved run(sde("'0'", "[0.2]", "point = [0]", "end = 10",
                       bounds("x", "0", "'2*pi'", "'periodic'") + "[expectations]\nc = 'cos(x)'"));
  run.expect_density(normal("x", "0", "0.04*t") + " + " + normal("x", "2*pi", "0.04*t"));
  EXPECT_NEAR(run.last().summary.expectations[0], std::exp(-0.2), 1e-6);
  EXPECT_NEAR(run.mean(), std::numbers::pi, 1e-6);
}

/// Where the density is infinite, the tolerance bounds the error of the distribution function.
const std::vector<double> levels{0.003, 0.03, 0.3, 0.9};
const std::string distribution =
    "[expectations]\na = 'step(0.003 - x)'\nb = 'step(0.03 - x)'\nc = 'step(0.3 - x)'\nd = "
    "'step(0.9 - x)'\n";

template <class Exact>
void expect_distribution(const Solved& run, Exact exact) {
  for (std::size_t k = 0; k < levels.size(); ++k) {
    EXPECT_NEAR(run.last().summary.expectations[k], exact(levels[k]), 1e-6) << levels[k];
  }
}

TEST(Edges, ADensityThatIsInfiniteThere) {
  const Solved run(sde("'2.5*(0.2 - x)'", "['2*sqrt(x)']", "point = [0.2]", "end = 10",
                       distribution + "root = 'sqrt(x)'"));
  expect_distribution(run, [](double x) { return boost::math::gamma_p(0.25, x / 0.8); });
  EXPECT_NEAR(run.covariance(), 0.16, 1e-5);
  EXPECT_NEAR(run.last().summary.expectations[4],
              std::sqrt(0.8) * std::tgamma(0.75) / std::tgamma(0.25), 1e-4);
}

TEST(Edges, EveryFellerRatio) {
  const auto feller = [](const std::string& shape, const std::string& rest) {
    return sde("'" + shape + " - x'", "['sqrt(2*x)']", "point = [1]", "end = 25\noutputs = 5",
               rest);
  };
  for (const std::string shape : {"0.1", "0.5", "0.8"}) {
    expect_distribution(Solved(feller(shape, distribution)),
                        [&](double x) { return boost::math::gamma_p(std::stod(shape), x); });
  }
  for (const std::string shape : {"1", "1.33", "2.2", "2.9", "3.5", "6", "40"}) {
    Solved(feller(shape, ""))
        .expect_density("exp((" + shape + " - 1)*log(x) - x - lgamma(" + shape + "))", 1e-6, 5);
  }
}

TEST(Edges, WrightFisherAtBothEnds) {
  expect_distribution(Solved(sde("'0.15*(1 - x) - 0.8*x'", "['sqrt(x*(1 - x))']", "point = [0.5]",
                                 "end = 25", distribution)),
                      [](double x) { return boost::math::ibeta(0.3, 1.6, x); });
  const Solved neutral(sde("'0'", "['sqrt(x*(1 - x))']", "point = [0.3]", "end = 20",
                           "[expectations]\nh = 'x*(1 - x)'"));
  EXPECT_NEAR(neutral.grid.reports()[1].summary.expectations[0], 0.21 * std::exp(-1.0), 1e-6);
  EXPECT_THAT(neutral.last().absorbed, Pointwise(DoubleNear(1e-6), {0.7, 0.3}));
  EXPECT_NEAR(neutral.grid.mean_exit_time(), -2 * (0.3 * std::log(0.3) + 0.7 * std::log(0.7)),
              1e-5);
}

TEST(Edges, APoleOfTheDriftNeedsNoDomain) {
  const Solved run(sde("'0.5/x - x'", "[1]", "point = [1]", "end = 20"));
  run.expect_density("2*x*exp(-x^2)", 1e-6, 20);
}

TEST(Edges, ADensityThatIsValidOnlyInsideThem) {
  Solved(sde("'4 - x'", "['sqrt(2*x)']", "density = 'x^3*exp(-x)'", "end = 1"))
      .expect_density("x^3*exp(-x)/6");
  Solved(sde("'2 - 5*x'", "['sqrt(2*x*(1 - x))']", "density = 'x*(1 - x)^2'", "end = 1"))
      .expect_density("12*x*(1 - x)^2");
}

TEST(Edges, AStartOnOneThatIsNeverReachedAgain) {
  // Shiryaev's process: X - t is a martingale.
  const Solved run(
      sde("'1'", "['x']", "point = [0]", "end = inf", bounds("x", "", "100", "'absorbing'")));
  EXPECT_NEAR(run.grid.mean_exit_time(), 100.0, 3e-3);
  EXPECT_NEAR(Solved(sde("'1 - x'", "['x']", "point = [0]", "end = 1")).mean(), -std::expm1(-1.0),
              1e-4);
}

TEST(Edges, BesselsDriftAtAWall) {
  Solved(sde("'1/x'", "[1]", "point = [1]", "end = 2", bounds("x", "0", "", "'reflecting'")))
      .expect_density("x*(" + normal("x", "1", "t") + " - " + normal("x", "-1", "t") + ")");
}

}  // namespace
}  // namespace fisherflow
