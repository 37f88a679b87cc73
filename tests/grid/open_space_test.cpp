// Models without walls, against exact solutions, with no numerical setting but the tolerance.
#include <gmock/gmock.h>

#include "fisherflow/core/errors.hpp"
#include "grid/known.hpp"

namespace fisherflow {
namespace {

std::string heat_kernel(const std::string& x, const std::string& y, const std::string& start) {
  // K = R diag(1, 0.05) R^T, with R a rotation by 30 degrees.
  const std::string along = "(" + x + ")*cos(pi/6) + (" + y + ")/2";
  const std::string across = "(" + y + ")*cos(pi/6) - (" + x + ")/2";
  return normal(along, "0", start + " + 2*t") + "*" + normal(across, "0", start + " + 0.1*t");
}

TEST(OpenSpace, HeatMeetsEachTolerance) {
  const std::string exact =
      heat_kernel("x + 1", "y", "0.2") + "/2 + " + heat_kernel("x - 1", "y - 0.5", "0.1") + "/2";
  for (const double tolerance : {1e-3, 1e-4, 1e-6, 1e-8}) {
    Solved(read_case_text(shipped_case_path("heat")), {.tolerance = tolerance})
        .expect_density(exact, tolerance);
  }
}

TEST(OpenSpace, APointBetweenNodes) {
  const Solved run(sde("'-x'", "[1]", "point = [0.3137]", "end = 1"));
  run.expect_density(normal("x", "0.3137*exp(-t)", "(1 - exp(-2*t))/2"));
  EXPECT_NEAR(run.mean(), 0.3137 * std::exp(-1.0), 1e-6);
}

TEST(OpenSpace, AnyScaleAndHorizon) {
  for (const std::string size : {"1e-6", "1e6"}) {
    for (const std::string end : {"1e-3", "1e3"}) {
      const std::string centre = "(3000*" + size + ")";
      Solved(sde("'" + centre + " - x'", "[" + size + "]", "point = ['3002*" + size + "']",
                 "end = " + end))
          .expect_density(
              normal("x", centre + " + 2*" + size + "*exp(-t)", size + "^2*(1 - exp(-2*t))/2"));
    }
  }
}

TEST(OpenSpace, StrongDriftLeavesNoRipples) {
  const Solved run(
      sde("'-50*x'", "['sqrt(0.02)']", "mean = [0.5]\ncovariance = [[0.01]]", "end = 1"));
  run.expect_density(normal("x", "0.5*exp(-50*t)", "2e-4 + (0.01 - 2e-4)*exp(-100*t)"));
  EXPECT_NEAR(run.covariance(), 2e-4, 2e-9);
  EXPECT_LT(run.last().negative_mass, 1e-7);
}

TEST(OpenSpace, ADensityThatTravelsFar) {
  Solved(sde("'1'", "[0.1]", "mean = [0]\ncovariance = [[0.01]]", "end = 100"))
      .expect_density(normal("x", "t", "0.01 + 0.01*t"));
}

TEST(OpenSpace, ARotationSeenOnlyAtItsEnd) {
  const std::string variance = "0.02 + 0.01*t";
  Solved(sde("'y', '-x'", "[0.1, 0], [0, 0.1]",
             "mean = [2, 0]\ncovariance = [[0.02, 0], [0, 0.02]]", "end = 6\noutputs = 1"),
         {.tolerance = 1e-4})
      .expect_density(normal("x", "2*cos(t)", variance) + "*" + normal("y", "-2*sin(t)", variance),
                      1e-4);
}

TEST(OpenSpace, NoNoiseOnOneState) {
  const Solved run(
      sde("'-x - y', 'x'", "['sqrt(2)'], [0]", "point = [1, 0]", "end = 36\noutputs = 10"));
  run.expect_density(normal("x", "0", "1") + "*" + normal("y", "0", "1"), 1e-6, 10);
}

TEST(OpenSpace, ItoAndStratonovichDiffer) {
  const std::string text = sde("'0'", "['0.5*x']", "point = [1]", "end = 1");
  const Solved ito(text);
  ito.expect_density(normal("log(x)", "-t/8", "t/4") + "/x");
  EXPECT_NEAR(ito.mean(), 1.0, 1e-6);
  EXPECT_NEAR(Solved("[model]\ncalculus = 'stratonovich'" + text.substr(7)).mean(), std::exp(0.125),
              1e-6);
}

TEST(OpenSpace, ALongTailKeepsItsMoments) {
  const Solved lognormal(sde("'0'", "['x']", "point = [1]", "end = 4"));
  EXPECT_NEAR(lognormal.covariance(), std::expm1(4.0), 1e-4 * std::expm1(4.0));
  const Solved growth(sde("'0'", "[1]", "point = [0]", "end = 9", "[expectations]\ng = 'exp(x)'"));
  EXPECT_NEAR(growth.last().summary.expectations[0], std::exp(4.5), 1e-4 * std::exp(4.5));
}

TEST(OpenSpace, HeavyTails) {
  // Student's law with 3 degrees of freedom is stationary here, and Cauchy's with no drift.
  const Solved student(sde("'-x'", "['sqrt(3 + x^2)']", "point = [1]", "end = 30"));
  student.expect_density("6*sqrt(3)/pi/(3 + x^2)^2", 1e-6, 20);
  EXPECT_NEAR(student.covariance(), 3.0, 1e-3);
  const Solved cauchy(sde("'0'", "['sqrt(1 + x^2)']", "density = '1/(1 + x^2)'", "end = 1"));
  cauchy.expect_density("1/pi/(1 + x^2)");
  EXPECT_TRUE(std::isnan(cauchy.covariance()));
}

TEST(OpenSpace, DriftWithAJump) {
  Solved(sde("'-sign(x - 0.1)'", "[1]", "point = [0.5]", "end = 60"))
      .expect_density("exp(-2*abs(x - 0.1))", 1e-6, 20);
}

TEST(OpenSpace, AStartWithJumpsAndExpectationsWithKinks) {
  const Solved run(sde("'0'", "[1]", "density = 'step(1 - abs(x))'", "end = 1"));
  run.expect_density("(erf((x + 1)/sqrt(2*t)) - erf((x - 1)/sqrt(2*t)))/4");
  const Solved plane(
      sde("'0', '0'", "[1, 0], [0, 1]", "point = [0, 0]", "end = 1\noutputs = 1",
          "[expectations]\na = 'step(x - 0.3)'\nb = 'max(x + y, 0)'\nc = 'step(1 - x^2 - y^2)'"));
  EXPECT_THAT(
      plane.last().summary.expectations,
      testing::Pointwise(testing::DoubleNear(1e-6), {std::erfc(0.3 / std::sqrt(2.0)) / 2,
                                                     std::numbers::inv_sqrtpi, -std::expm1(-0.5)}));
}

TEST(OpenSpace, CoefficientsThatDependOnTime) {
  const std::string start = "mean = [0]\ncovariance = [[0.1]]";
  Solved(sde("'sin(t)'", "['sqrt(0.2)']", start, "end = 10"))
      .expect_density(normal("x", "1 - cos(t)", "0.1 + 0.2*t"));
  Solved(sde("'-x + 3*step(t - 0.73)'", "[1]", start, "end = 2"))
      .expect_density(normal("x", "3*step(t - 0.73)*(1 - exp(0.73 - t))", "0.5 - 0.4*exp(-2*t)"));
  Solved(sde("'50*exp(-1e4*(t - 3.3)^2)'", "[0.2]", start, "end = 10\noutputs = 1"))
      .expect_density(normal("x", "sqrt(pi)/2", "0.1 + 0.04*t"));
}

TEST(OpenSpace, CorrelationThatChangesSign) {
  // The drift is div(a)/2 + a grad(log p)/2, so the standard normal law is stationary.
  const std::string rho = "0.8*tanh(x)";
  std::string text =
      sde("'-(x + " + rho + "*y)/2', '(0.8*(1 - tanh(x)^2) - y - " + rho + "*x)/2'",
          "[1, 0], [0, 1]", "mean = [0, 0]\ncovariance = [[1, 0], [0, 1]]", "end = 3\noutputs = 3");
  text.insert(8, "correlation = [[1, '" + rho + "'], ['" + rho + "', 1]]\n");
  Solved(text).expect_density(normal("x", "0", "1") + "*" + normal("y", "0", "1"));
}

TEST(OpenSpace, AFastStateSlavedToASlowOne) {
  const Solved run(sde("'-x', '-1e4*(y - x)'", "[1, 0], [0, 50]",
                       "mean = [1, 1]\ncovariance = [[0.2, 0], [0, 0.2]]", "end = 1\noutputs = 2"),
                   {.tolerance = 1e-4});
  EXPECT_NEAR(run.mean(1), std::exp(-1.0) / (1.0 - 1e-4), 1e-5);
  EXPECT_NEAR(run.covariance(), 0.5 - 0.3 * std::exp(-2.0), 1e-4);
}

TEST(OpenSpace, ThreeDimensions) {
  const std::string variance = "0.5 - 0.3*exp(-2*t)";
  Solved(sde("'y - x', '-x - y', '-z'", "[1, 0, 0], [0, 1, 0], [0, 0, 1]",
             "mean = [1, 0, 1]\ncovariance = [[0.2, 0, 0], [0, 0.2, 0], [0, 0, 0.2]]",
             "end = 1\noutputs = 2"),
         {.tolerance = 1e-4})
      .expect_density(normal("x", "exp(-t)*cos(t)", variance) + "*" +
                          normal("y", "-exp(-t)*sin(t)", variance) + "*" +
                          normal("z", "exp(-t)", variance),
                      1e-4);
}

std::string failure_of(const std::string& text, const GridOptions& options = {}) {
  return GridSolution(Communicator::self(), problem_from_toml(text), options).failure();
}

TEST(OpenSpace, FailuresNameTheirCause) {
  using testing::HasSubstr;
  EXPECT_THAT(failure_of(sde("'x^3'", "[1]", "point = [1]", "end = 2")), HasSubstr("explodes"));
  EXPECT_THAT([] { failure_of(sde("'-x'", "[0]", "point = [1]", "end = 1")); },
              testing::ThrowsMessage<InputError>(HasSubstr("no noise ever reaches x")));
  EXPECT_THAT(failure_of(sde("'0', '0', '0'", "[1, 0, 0], [0, 1, 0], [0, 0, 1]",
                             "point = [0, 0, 0]", "end = 1\noutputs = 1"),
                         {.tolerance = 1e-11, .memory = 2e8}),
              HasSubstr("GB"));
  EXPECT_THAT(failure_of(sde("'1'", "[0.01]", "point = [0]", "end = 100"), {.points = {32}}),
              HasSubstr("do not resolve"));
  EXPECT_THAT([] { failure_of(sde("'-log(x)'", "[1]", "point = [1]", "end = 1")); },
              testing::ThrowsMessage<InputError>(HasSubstr("model.drift")));
}

}  // namespace
}  // namespace fisherflow
