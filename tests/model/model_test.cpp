#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/parser.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/spec.hpp"
#include "fisherflow/numerics/normal.hpp"

namespace fisherflow {
namespace {

Formula read(const std::string& text) {
  const Scope scope{
      .symbols = {{"x", Expr::variable(0)}, {"y", Expr::variable(1)}, {"a", Expr::parameter(0)}}};
  return {parse(text, scope), "place"};
}

ModelSpec scalar(const std::string& drift, const std::string& noise, const std::string& start) {
  return {.state = {"x"},
          .drift = {read(drift)},
          .noise = {{read(noise)}},
          .initial = {.point = {read(start)}}};
}

Model build(const ModelSpec& spec, double a = 0.0) { return make_model(spec, {&a, 1}, 0.0, 10.0); }

TEST(Model, StratonovichAndConductivityBecomeIto) {
  ModelSpec spec = scalar("0", "a*x", "1");
  spec.stratonovich = true;
  EXPECT_EQ(build(spec, 0.5).drift[0], read("x/8").expr);
  EXPECT_EQ(build(spec, 2.0).drift[0], read("2*x").expr);

  const Model heat = build(
      {.state = {"x"}, .conductivity = {{read("1 + x^2")}}, .initial = {.point = {read("0")}}});
  EXPECT_EQ(heat.drift[0], read("2*x").expr);
  EXPECT_EQ(Program({heat.diffusion[0][0]}).at(0, std::vector{2.0})[0], 10.0);
}

TEST(Model, FindsAndClassifiesEdges) {
  const Range cir = build(scalar("2.5*(0.2 - x)", "2*sqrt(x)", "0.2")).domain[0];
  EXPECT_EQ(cir.lower.at, 0.0);
  EXPECT_EQ(cir.lower.boundary, Boundary::reflecting);
  EXPECT_EQ(cir.lower.noise_power, 1.0);
  EXPECT_NEAR(cir.lower.shape, 0.25, 1e-5);
  EXPECT_EQ(cir.upper.boundary, Boundary::open);

  const Range genes = build(scalar("0", "sqrt(x - x^2)", "0.3")).domain[0];
  EXPECT_EQ(genes.lower.boundary, Boundary::absorbing);
  EXPECT_EQ(genes.upper.boundary, Boundary::absorbing);
  EXPECT_EQ(genes.upper.at, 1.0);

  EXPECT_EQ(build(scalar("x", "0.2*x", "1e-6")).domain[0].lower.noise_power, 2.0);
  EXPECT_EQ(build(scalar("1 - x", "sqrt(x)", "0")).domain[0].lower.at, 0.0);
  EXPECT_EQ(build(scalar("-1", "x", "1")).domain[0].lower.boundary, Boundary::open);
}

TEST(Model, CutsTheTailOfAGaussianWhereTheNoiseHasNoValue) {
  const auto range = [](const std::string& noise, const std::string& variance) {
    ModelSpec spec = scalar("1 - 2*x", noise, "0");
    spec.initial = {.mean = {read("0.5")}, .covariance = {{read(variance)}}};
    return build(spec).domain[0];
  };
  const Range share = range("sqrt(x*(1 - x))", "(0.5/4)^2");
  EXPECT_EQ(share.lower.at, 0.0);
  EXPECT_EQ(share.upper.at, 1.0);
  EXPECT_EQ(range("sqrt(x*(1 - x))", "(0.5/2)^2").lower.boundary, Boundary::open);
  EXPECT_EQ(range("x", "(0.5/4)^2").lower.boundary, Boundary::open);
}

TEST(Model, FindsJumpsInTime) {
  const Model model = build(scalar("step(t - 2) + step(1e-6 - abs(t - 3)) + mod(t, 4)", "1", "0"));
  EXPECT_THAT(model.breaks, testing::Pointwise(testing::DoubleNear(1e-12),
                                               {2.0, 3 - 1e-6, 3.0, 3 + 1e-6, 4.0, 8.0}));
}

TEST(InitialLaw, FindsADensityAtAnyScaleAndPlace) {
  const std::vector<std::tuple<std::string, double, double>> cases{
      {"exp(-(x - 1e6)^2/2)", 1e6, 1.0},
      {"exp(-(x/1e-6 - 3)^2/2)", 3e-6, 1e-12},
      {"exp(-(x - 100)^2*50)*10 + exp(-(x + 100)^2/2)", 0.0, 1e4 + 0.505},
      {"step(x - 7)*step(7.5 - x)", 7.25, 0.25 / 12},
      {"step(x)*x*exp(-abs(x))", 2.0, 2.0},
      {"(1 + x^2/9)^-5", 0.0, 9.0 / 7.0}};
  for (const auto& [text, mean, variance] : cases) {
    const InitialLaw law = density_law(read(text), {Range{}});
    EXPECT_NEAR(law.moments.mean[0], mean, 1e-7 * std::sqrt(variance)) << text;
    EXPECT_NEAR(law.moments.covariance(0, 0), variance, 1e-7 * variance) << text;
  }
  const InitialLaw disc = density_law(read("step(1 - (x - 50)^2 - (y + 5)^2)"), {{}, {}});
  EXPECT_NEAR(disc.moments.mean[0], 50.0, 1e-7);
  EXPECT_NEAR(disc.moments.covariance(1, 1), 0.25, 1e-7);
}

TEST(InitialLaw, CutsAGaussianAtAWall) {
  const InitialLaw law =
      gaussian_law({}, {{0.0}, Matrix(1, 1, 1.0)}, {{.lower = {0.0, Boundary::reflecting}}});
  EXPECT_NEAR(law.moments.mean[0], std::sqrt(2.0 / std::numbers::pi), 1e-10);
}

TEST(InitialLaw, HasAnExtentThatStopsShortOfABoundWithLittleMass) {
  const std::vector<Range> half_line{{.lower = {0.0, Boundary::reflecting}}};
  const InitialLaw law = gaussian_law({}, {{5.0}, Matrix(1, 1, 1.0)}, half_line);
  const double lower = initial_extent(law, 0, 1e-10).first;
  EXPECT_GT(lower, 1e-9);
  EXPECT_LT(normal_cdf(lower - 5.0) - normal_cdf(-5.0), 1e-10);
  EXPECT_EQ(initial_extent(density_law(read("exp(-x)/sqrt(x)"), half_line), 0, 1e-10).first, 0.0);
}

TEST(Model, RefusesWhatCannotHold) {
  const auto refused = [](const ModelSpec& spec, const std::string& cause) {
    EXPECT_THAT([&] { static_cast<void>(build(spec)); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(cause)));
  };
  refused(scalar("log(x)", "1", "-1"), "not a number");
  refused(scalar("-x/(3 - t)", "1", "0"), "infinite at t = 3");
  EXPECT_NO_THROW(static_cast<void>(build(scalar("sin(t - 3)/(t - 3)", "1", "0"))));
  ModelSpec spec = scalar("0", "sqrt(x)", "1");
  spec.domain = {{.lower = {read("0"), Boundary::reflecting}}};
  refused(spec, "absorbing");
  spec = scalar("0", "1", "1");
  spec.initial = {.density = read("1/(1 + abs(x))")};
  refused(spec, "does not converge");
  spec.initial = {.density = read("x*exp(-x^2)")};
  refused(spec, "negative");
  spec.initial = {.mean = {read("0")}, .covariance = {{read("-1")}}};
  refused(spec, "positive definite");
  spec = scalar("0", "1", "1");
  spec.noise = {{read("1"), read("1")}};
  spec.correlation = {{read("1"), read("1.2")}, {read("1.2"), read("1")}};
  refused(spec, "positive semi-definite");
}

}  // namespace
}  // namespace fisherflow
