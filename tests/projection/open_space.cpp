#include <fmt/format.h>

#include <cmath>
#include <numbers>
#include <random>

#include "exact.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

using std::numbers::pi;

double normal(double x, double mean, double variance) {
  return std::exp(-0.5 * (x - mean) * (x - mean) / variance) / std::sqrt(2.0 * pi * variance);
}

TEST(Projection, KeepsAPointStartOfOrnsteinUhlenbeckExact) {
  const Problem problem = posed(scalar("-x", "1"), "point = [0.3137]", "end = 2");
  for (const std::size_t degree : {2, 8, 16}) {
    const Projected result(problem, degree);
    EXPECT_EQ(result.densities.front(), nullptr);
    for (const Summary& at : result.summaries) {
      EXPECT_NEAR(at.moments.mean[0], 0.3137 * std::exp(-at.time), 1e-6);
      EXPECT_NEAR(at.moments.covariance(0, 0), -std::expm1(-2.0 * at.time) / 2.0, 1e-6);
    }
    EXPECT_NEAR(result.density(1.0), normal(1.0, result.mean(), result.covariance()), 1e-7);
    EXPECT_LT(result.residuals.back(), 1e-6);
  }
}

TEST(Projection, KeepsCorrelatedOrnsteinUhlenbeckExact) {
  const Projected result(shipped_problem("ornstein_uhlenbeck"), 6);
  EXPECT_NEAR(result.mean(0), 0.3097434, 1e-6);
  EXPECT_NEAR(result.mean(1), -0.5 * std::exp(-2.0), 1e-6);
  EXPECT_NEAR(result.covariance(0, 0), 0.4686763, 1e-6);
  EXPECT_NEAR(result.covariance(0, 1), 0.0595724, 1e-6);
  EXPECT_LT(result.residuals.back(), 1e-5);
}

TEST(Projection, ConvergesOnTheDoubleWellInAnyUnits) {
  std::mt19937 random(7);
  std::uniform_real_distribution<double> unit(-1.0, 1.0);
  for (int trial = 0; trial < 6; ++trial) {
    const double size = std::pow(1e6, unit(random));
    const double pace = std::pow(1e3, unit(random));
    const double centre = size * 1e5 * unit(random);
    const Projected result(posed(scalar("k*(x - c - (x - c)^3/s^2)", "0.7*s*sqrt(k)"),
                                 "mean = ['c + 0.3*s']\ncovariance = [['0.09*s^2']]", "end = '2/k'",
                                 fmt::format("[parameters]\ns = {:.17e}\nk = {:.17e}\nc = {:.17e}\n"
                                             "[expectations]\nright = 'step(x - c)'",
                                             size, pace, centre)),
                           12);
    EXPECT_NEAR((result.mean() - centre) / size, 0.2889232, 2e-6);
    EXPECT_NEAR(result.covariance() / (size * size), 0.7102475, 2e-6);
    EXPECT_NEAR(result.expectation(), 0.6548451, 1e-5);
  }
}

// For N(0, v) and the drift -x^3, the family misses the score v He_4 and nothing else.
TEST(Projection, HasTheResidualOfTheClosedForm) {
  const Projected result(posed(scalar("-x^3", "1"), "mean = [0]\ncovariance = [[0.5]]", "end = 1"),
                         2);
  EXPECT_NEAR(result.residuals.front(), 0.5 * std::sqrt(24.0), 1e-9);
  EXPECT_NEAR(result.residuals.back(), result.covariance() * std::sqrt(24.0), 1e-9);
}

TEST(Projection, EstimatesItsErrorWithoutAGrid) {
  const Problem problem =
      posed(scalar("0", "1"), "density = 'exp(-(x - 1.5)^2) + exp(-(x + 1.5)^2)'", "end = 0.5");
  Projected result(problem, 4);
  add_error_estimate(problem, result.record, project(problem, reference_member(result.family)));
  double error = 0.0;
  for (double x = -10.0; x < 10.0; x += 0.01) {
    error +=
        0.01 * std::abs(result.density(x) - (normal(x, 1.5, 1.0) + normal(x, -1.5, 1.0)) / 2.0);
  }
  EXPECT_NEAR(result.dataset("error_estimate").back() / error, 1.0, 0.2);
}

TEST(Projection, FindsADensityOfTheFamilyAsItsOwnBestFit) {
  const Problem problem = shipped_problem("double_well");
  const Projected result(problem, 2);
  Rule rule = gauss_hermite(20);
  for (double& x : rule.nodes.values()) x = 0.5 + 0.4 * x;
  Matrix values;
  result.densities.back()->statistics(rule.nodes, values);
  std::vector<double> integrals(values.rows());
  for (std::size_t k = 0; k < values.rows(); ++k) {
    for (std::size_t n = 0; n < values.columns(); ++n)
      integrals[k] += rule.weights[n] * values(k, n);
  }
  const auto best = result.densities.back()->best_fit(1.0, integrals);
  EXPECT_NEAR(best->log_density(Matrix(1, 1, 1.0))[0], std::log(normal(1.0, 0.5, 0.16)), 1e-9);
}

// At degree 6 the tamed tails turn up for a while, and the run must find its way round that.
TEST(Projection, SpreadsHeatAlongFibres) {
  const Projected result(shipped_problem("heat"), 6);
  EXPECT_NEAR(result.covariance(0, 0), 2.675, 5e-4);
  EXPECT_NEAR(result.covariance(0, 1), 1.072724, 5e-4);
}

TEST(Projection, PricesHestonCalls) {
  const Projected result(shipped_problem("heston"), 10);
  EXPECT_NEAR(result.expectation(0), 32.272876, 1e-3);
  EXPECT_NEAR(result.expectation(1), 8.909032, 1e-3);
  EXPECT_NEAR(result.expectation(2), 0.463660, 1e-3);
}

TEST(Projection, TellsItoFromStratonovich) {
  const std::string model = scalar("0", "0.5*x");
  EXPECT_NEAR(Projected(posed(model, "point = [1]", "end = 1"), 4).mean(), 1.0, 1e-6);
  EXPECT_NEAR(
      Projected(posed(model + "\ncalculus = 'stratonovich'", "point = [1]", "end = 1"), 4).mean(),
      std::exp(0.125), 1e-6);
}

TEST(Projection, ReachesTheBetaLawBetweenTwoVanishingEdges) {
  const Projected result(posed(scalar("1 - 2*x", "sqrt(x*(1 - x))"), "point = [0.2]", "end = inf"),
                         8);
  EXPECT_NEAR(result.covariance(), 0.05, 1e-5);
  EXPECT_NEAR(result.density(0.3), 6.0 * 0.3 * 0.7, 5e-3);
}

TEST(Projection, FollowsCoefficientsInTime) {
  const std::string start = "mean = [0]\ncovariance = [[0.1]]";
  const Projected wave(posed(scalar("sin(t)", "sqrt(0.2)"), start, "end = 5"), 4);
  EXPECT_NEAR(wave.mean(), 1.0 - std::cos(5.0), 1e-6);
  EXPECT_NEAR(wave.covariance(), 1.1, 1e-6);
  const Projected pulse(posed(scalar("1000*step(t - 3.1)*step(3.101 - t)", "1"), start, "end = 5"),
                        4);
  EXPECT_NEAR(pulse.mean(), 1.0, 1e-6);
}

TEST(Projection, HasNoRipplesUnderStrongDrift) {
  const Projected result(
      posed(scalar("-50*x", "sqrt(0.02)"), "mean = [0.5]\ncovariance = [[0.01]]", "end = 1"), 8);
  EXPECT_NEAR(result.covariance(), 2e-4, 1e-10);
  for (const double x : {0.0, 0.02, 0.05})
    EXPECT_NEAR(result.density(x) / normal(x, 0.0, 2e-4), 1.0, 1e-4);
}

TEST(Projection, SpreadsAStateThatHasNoNoise) {
  const Projected result(
      posed("state = ['x', 'y']\ndrift = ['-x - y', 'x']\nnoise = [['sqrt(2)'], [0]]",
            "point = [1, 0]", "end = inf"),
      4);
  EXPECT_NEAR(result.mean(0), 0.0, 1e-6);
  EXPECT_NEAR(result.covariance(0, 0), 1.0, 1e-6);
  EXPECT_NEAR(result.covariance(0, 1), 0.0, 1e-6);
  EXPECT_NEAR(result.covariance(1, 1), 1.0, 1e-6);
}

TEST(Projection, TakesAStartWithJumps) {
  const Projected result(posed(scalar("-x", "1"), "density = 'step(1 - abs(x))'", "end = 1"), 8);
  EXPECT_NEAR(result.covariance(), 0.5 - std::exp(-2.0) / 6.0, 1e-6);
}

TEST(Projection, ApproachesLaplacesLawUnderADriftThatJumps) {
  const Problem problem = posed(scalar("-sign(x)", "1"), "point = [1]", "end = inf");
  double before = 0.2;
  for (const std::size_t degree : {4, 8, 12}) {
    const Projected result(problem, degree);
    double error = 0.0;
    for (double x = -8.0; x < 8.0; x += 0.01)
      error += 0.01 * std::abs(result.density(x) - std::exp(-2.0 * std::abs(x)));
    EXPECT_LT(error, 0.8 * before) << degree;
    EXPECT_NEAR(result.covariance(), 0.5, error);
    before = error;
  }
}

std::string failure_of(const Problem& problem) {
  return Projection(problem, project(problem, {.degree = 8})).failure;
}

TEST(Projection, FailsWithACauseAndKeepsWhatItReached) {
  const Problem exploding = posed(scalar("x^2", "0.1"), "point = [1]", "end = 2");
  const Projection result(exploding, project(exploding, {.degree = 4}));
  EXPECT_PRED2(mentions, result.failure, "explode");
  EXPECT_GE(result.summaries.size(), 5);
  EXPECT_LT(result.summaries.back().time, 1.0);

  EXPECT_PRED2(mentions,
               failure_of(posed(scalar("-x", "sqrt(3 + x^2)"), "point = [0]", "end = 10")),
               "tails");
  EXPECT_PRED2(mentions, failure_of(posed(scalar("0", "1"), "point = [0]", "end = inf")), "settle");
  EXPECT_PRED2(mentions, failure_of(posed(scalar("-x", "0"), "point = [1]", "end = 1")),
               "no density");
}

TEST(Projection, RefusesWhatItCannotTreat) {
  for (const Problem& problem : {posed(scalar("1 - x", "x"), "point = [0]", "end = 1"),
                                 posed(scalar("0", "1 + step(x)"), "point = [0.2]", "end = 1")}) {
    EXPECT_THROW(static_cast<void>(describe_projection(problem, {})), InputError);
    EXPECT_THROW(failure_of(problem), InputError);
  }
  EXPECT_THROW(failure_of(posed(scalar("sqrt(x) - 3", "1"), "point = [2]", "end = 2")), InputError);
}

}  // namespace
}  // namespace fisherflow
