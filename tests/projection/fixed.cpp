// Polynomial and custom families, and those of eigenfunctions.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "projection/flows.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;
using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

const std::string heat = scalar("0", "sqrt(2)");
const std::string ornstein_uhlenbeck = scalar("-x", "sqrt(2)");
const std::string double_well = scalar("x - x^3", "0.7");
const std::string standard = "mean = [0]\ncovariance = [[1]]";
const std::string off_centre = "mean = [0.3]\ncovariance = [[0.09]]";
const std::string two_bumps = "density = 'exp(-2*(x + 1)^2) + exp(-2*(x - 1.5)^2)'";
const std::string quartic = "kind = 'polynomial'\ndegree = 4\n";
const std::string unit_box = "[domain.x]\nlower = 0\nupper = 1\nboundary = 'reflecting'";

std::string custom(const std::string& statistics) {
  return "kind = 'custom'\nstatistics = [" + statistics + "]\n";
}

Projected projected(const Flowing& flowing) {
  return {flowing.problem, project(flowing.problem, flowing.family)};
}

std::string failure_of(const Flowing& flowing) {
  return Projection(flowing.problem, project(flowing.problem, flowing.family)).failure;
}

double time_in(const std::string& message) {
  return std::stod(message.substr(message.find("t = ") + 4));
}

TEST(Fixed, HeatEquationAgainstANormalBackground) {
  Flowing flowing(heat, standard,
                  custom("'x', 'x^2'") + "background = 'exp(-x^2/2)'\ntheta = [0.4, -0.3]");
  const FlowState start = flowing.at(0.0);
  // The score is the rate of theta times the centred statistics.
  for (const double x : {-1.0, 0.5, 2.0}) {
    EXPECT_NEAR(start.score(Matrix(1, 1, x))[0],
                2.0 * 0.4 * -1.6 * (x - start.eta[0]) + 1.6 * 1.6 * (x * x - start.eta[1]), 1e-10);
  }
  const FlowState end = flowing.at(1.0);
  EXPECT_NEAR(end.density->moments().covariance(0, 0), 1.0 / 1.6 + 2.0, 1e-8);
  EXPECT_LT(end.residual, 1e-10);
}

TEST(Fixed, QuarticFamilyHasTheKnownRateInTheDoubleWell) {
  const Numbers rate{-0.771669423959, 1.53673067164, 0.612997914398, -0.112519767366};
  for (const std::string& kind : {quartic, custom("'x', 'x^2', 'x^3', 'x^4'")}) {
    Flowing flowing(scalar("x - x^3", "1"), standard, kind + "theta = [0.2, 0.3, -0.1, -0.4]");
    const FlowState start = flowing.at(0.0);
    EXPECT_NEAR(start.residual * start.residual, 0.0739396291612, 1e-11);
    EXPECT_NEAR(projected(flowing).dataset("log_normaliser")[0], 1.00439655642, 1e-10);
    for (const double x : {-2.0, -0.5, 0.3, 1.0, 2.5}) {
      double score = 0.0;
      for (int k = 0; k < 4; ++k) score += rate[k] * (std::pow(x, k + 1) - start.eta[k]);
      EXPECT_NEAR(start.score(Matrix(1, 1, x))[0], score, 1e-9);
    }
  }
}

TEST(Fixed, QuarticFamilyKeepsTheMomentsOfOrnsteinUhlenbeck) {
  Flowing flowing(ornstein_uhlenbeck, two_bumps, quartic);
  EXPECT_THAT(flowing.at(0.0).theta,
              Pointwise(DoubleNear(1e-9),
                        {-0.520868413467, 0.980305367157, 0.245725839107, -0.245725839107}));
  EXPECT_THAT(flowing.at(0.5).theta,
              Pointwise(DoubleNear(2e-8),
                        {0.0818421937687, -0.271442463229, 0.0103706666090, -0.0170983386297}));
}

TEST(Fixed, GaussianFitSplitsTheDivergence) {
  const auto member = [](const std::string& start) {
    return Flowing(heat, two_bumps, "kind = 'polynomial'\ndegree = 2\n" + start).at(0.0).density;
  };
  const Rule law = initial_rule(Flowing(heat, two_bumps, "").problem.model.initial, 24);
  Matrix heights;
  Program({Flowing(heat, two_bumps, "").problem.model.initial.density})
      .evaluate(0.0, law.nodes, heights);
  const auto divergence_to = [&](const Density& q) {
    const Numbers logs = q.log_density(law.nodes);
    double sum = 0.0;
    for (std::size_t n = 0; n < logs.size(); ++n) {
      if (law.weights[n] > 1e-20) sum += law.weights[n] * (std::log(heights(0, n)) - logs[n]);
    }
    return sum;
  };
  EXPECT_NEAR(divergence_to(*member("")), 0.314558157052, 1e-10);
  EXPECT_NEAR(divergence_to(*member("theta = [0, -0.5]")), 0.314558157052 + 0.140146446127, 1e-10);
}

TEST(Fixed, PolynomialsFollowANarrowDensityFarFromZero) {
  const FlowState end =
      Flowing(scalar("1000 - x", "0.1"), "point = [990]", "kind = 'polynomial'\ndegree = 6")
          .at(1.0);
  const Moments moments = end.density->moments();
  EXPECT_NEAR(moments.mean[0], 1000.0 - 10.0 * std::exp(-1.0), 1e-7);
  EXPECT_NEAR(moments.covariance(0, 0), -0.005 * std::expm1(-2.0), 1e-9);
}

TEST(Fixed, GammaAndVonMisesLawsAreFoundInTheLongRun) {
  EXPECT_THAT(Flowing(scalar("40*(1 - x)", "4*sqrt(x)"), "point = [2]", custom("'x', 'log(x)'"))
                  .at(1.0)
                  .theta,
              Pointwise(DoubleNear(1e-6), {-5.0, 4.0}));
  EXPECT_THAT(Flowing(scalar("-40*sin(x - 1)", "4"), "mean = [3]\ncovariance = [[0.2]]",
                      custom("'cos(x)', 'sin(x)'"),
                      "[domain.x]\nlower = 0\nupper = '2*pi'\nboundary = 'periodic'")
                  .at(1.0)
                  .theta,
              Pointwise(DoubleNear(1e-6), {5.0 * std::cos(1.0), 5.0 * std::sin(1.0)}));
}

TEST(Fixed, PolynomialsKeepTheMomentsOfASquareRootProcess) {
  for (const double level : {0.4, 3.0}) {  // Feller's ratio too.
    const Moments moments =
        Flowing(scalar(fmt::format("{} - x", level), "sqrt(2*x)"),
                fmt::format("density = 'x^{}*exp(-x^2)'", std::min(level - 1.0, 0.0)),
                "kind = 'polynomial'\ndegree = 1", "[domain.x]\nlower = 0\nboundary = 'reflecting'")
            .at(1.0)
            .density->moments();
    const double shape = std::min(level, 1.0);
    const double first = std::tgamma((shape + 1.0) / 2.0) / std::tgamma(shape / 2.0);
    EXPECT_NEAR(moments.mean[0], level + (first - level) * std::exp(-1.0), 1e-6);
  }
}

TEST(Fixed, PolynomialsLoseMassAtAbsorbingWalls) {
  const Projected result = projected(
      Flowing(scalar("0", "1"), "density = 'sin(pi*x)'", "kind = 'polynomial'\ndegree = 8",
              "[domain.x]\nlower = 0\nupper = 1\nboundary = 'absorbing'"));
  const double mass = std::exp(-std::numbers::pi * std::numbers::pi / 2.0);
  EXPECT_NEAR(result.summaries.back().mass, mass, 1e-6);
  EXPECT_NEAR(result.density(0.5), mass * std::numbers::pi / 2.0, 1e-6);
  EXPECT_NEAR(result.dataset("absorbed").back(), (1.0 - mass) / 2.0, 1e-6);
}

// With noise sqrt(1 + x^2 / 4) the even moments obey a closed linear system. A symmetric quartic
// exponent ends where their kurtosis reaches 3.
TEST(Fixed, LeavingTheFamilyIsReportedWithItsTime) {
  const Flowing flowing(scalar("0", "sqrt(1 + x^2/4)"), standard, quartic + "eta = [0, 1, 0, 2.6]");
  const auto excess = [](double t) {
    const double second = 5.0 * std::exp(t / 4.0) - 4.0;
    const double fourth = 10.6 * std::exp(1.5 * t) - 24.0 * std::exp(t / 4.0) + 16.0;
    return fourth / (second * second) - 3.0;
  };
  const std::string failure = failure_of(flowing);
  ASSERT_THAT(failure, HasSubstr("leaves the family"));
  EXPECT_NEAR(excess(time_in(failure)), 0.0, 1e-4);
}

TEST(Fixed, MomentsThatCannotBeAttainedAreNamed) {
  EXPECT_THAT(failure_of(Flowing(heat, "density = 'exp(-x^2/2) + 0.1*exp(-x^2/4)'", quartic)),
              HasSubstr("cannot be attained"));
  for (const std::string eta : {"[0, 1, 0, 3.5]", "[0, 1, 0, 0.9]", "[1, 0.5, 0, 3]"}) {
    EXPECT_THAT([&] { Flowing(heat, standard, quartic + "eta = " + eta).at(0.0); },
                ThrowsMessage<InputError>(HasSubstr("cannot be attained")));
  }
}

TEST(Fixed, FamiliesThatCannotWorkAreRefusedWithTheCause) {
  const std::string circle = "[domain.x]\nlower = -3\nupper = 3\nboundary = 'periodic'";
  const std::string sink = "[domain.x]\nlower = -3\nboundary = 'absorbing'";
  for (const auto& [family, cause] : std::vector<std::pair<std::string, std::string>>{
           {custom("'x', 'x^2', '(x + 1)^2'"),
            "statistics[3]: the statistics are linearly dependent"},
           {custom("'x^2', 'sin(x)^2', 'cos(x)^2'"), "linearly dependent"},
           {custom("'2', 'x^2'"), "statistics[1]"},
           {custom("'x'"), "cannot be normalised"},
           {custom("'cos(x)', 'sin(x)'"), "cannot be normalised"},
           {custom("'x', 'x^3'"), "cannot be normalised"},
           {custom("'x^2', 'log(x)'"), "not finite"},
           {custom("'x^2', 'step(x)'"), "may not jump"},
           {custom("'x^2', 't*x'"), "may not depend on t"},
           {custom("'x'") + circle, "periodic"},
           {"kind = 'polynomial'\ndegree = 3", "cannot be normalised"},
           {"kind = 'polynomial'\ndegree = 26", "from 1 to 24"},
           {quartic + "theta = [0, -1, 0, 0.1]", "cannot be normalised"},
           {quartic + "theta = [0, -1]", "needs 4 numbers"},
           {quartic + "background = 'x'", "must be positive"},
           {quartic + "background = 'exp(-x^2)'\n" + sink, "to the power 1"},
           {"kind = 'eigenfunctions'\n" + sink, "absorbs"},
           {"theta = [0, -1]", "does not take this key"}}) {
    const std::string& text = family;
    EXPECT_THAT([&] { Flowing(heat, off_centre, text).at(0.0); },
                ThrowsMessage<InputError>(HasSubstr(cause)))
        << text;
  }
}

TEST(Fixed, PenaltyLeavesAGaussianExactAndChangesOtherMembers) {
  const auto end = [](const std::string& model, const std::string& penalty) {
    return Flowing(model, off_centre, quartic + "penalty = " + penalty).at(1.0).theta;
  };
  EXPECT_THAT(end(ornstein_uhlenbeck, "1e-4"),
              Pointwise(DoubleNear(1e-8), end(ornstein_uhlenbeck, "0")));
  EXPECT_GT(std::abs(end(double_well, "1e-4")[3] - end(double_well, "0")[3]), 1e-2);
}

/// The truth is a tamed member of high degree, which is within 1e-9 of it in divergence.
double excess_divergence(const Density& truth, const Density& member) {
  const Rule law = truth.quadrature();
  Matrix values;
  member.statistics(law.nodes, values);
  Numbers integrals(values.rows());
  for (std::size_t k = 0; k < integrals.size(); ++k) {
    for (std::size_t n = 0; n < law.weights.size(); ++n)
      integrals[k] += law.weights[n] * values(k, n);
  }
  const Numbers best = member.best_fit(1.0, integrals)->log_density(law.nodes);
  const Numbers own = member.log_density(law.nodes);
  double sum = 0.0;
  for (std::size_t n = 0; n < own.size(); ++n) {
    if (std::isfinite(own[n])) sum += law.weights[n] * (best[n] - own[n]);
  }
  return sum;
}

TEST(Eigenfunctions, ProjectionIsTheBestMemberAtAllTimes) {
  for (const auto& [model, domain] :
       {std::pair{scalar("0", "0.3"), unit_box}, std::pair{double_well, std::string()}}) {
    const Projected truth = projected(Flowing(model, off_centre, "degree = 32", domain));
    for (const int degree : {1, 3, 6}) {
      const Projected member = projected(Flowing(
          model, off_centre, fmt::format("kind = 'eigenfunctions'\ndegree = {}", degree), domain));
      for (std::size_t k = 0; k < truth.densities.size(); ++k) {
        EXPECT_NEAR(excess_divergence(*truth.densities[k], *member.densities[k]), 0.0, 1e-8)
            << degree;
      }
    }
  }
}

TEST(Eigenfunctions, ErrorInTheMomentsDecaysAtTheEigenvalues) {
  const std::string family = "kind = 'eigenfunctions'\ndegree = 3\n";
  const Projected best = projected(Flowing(scalar("0", "0.3"), off_centre, family, unit_box));
  const Projected other = projected(
      Flowing(scalar("0", "0.3"), off_centre, family + "theta = [0.5, 0.4, -0.3]", unit_box));
  const auto error = [&](std::size_t entry) {
    return best.dataset("eta")[entry] - other.dataset("eta")[entry];
  };
  for (std::size_t k = 0; k < 3; ++k) {
    const double rate = 0.045 * std::pow(std::numbers::pi * (static_cast<double>(k) + 1.0), 2);
    EXPECT_NEAR(best.dataset("decay_rate")[k], rate, 1e-7);
    EXPECT_GT(std::abs(error(k)), 0.1);
    EXPECT_NEAR(error(12 + k), error(k) * std::exp(-rate), 1e-7);
  }
}

// The modes of a linear model are polynomials, with sums of the drift's eigenvalues as their rates.
TEST(Eigenfunctions, OfALinearModelInThePlaneHaveItsRatesAndMoments) {
  const auto member = [](const std::string& drift) {
    return projected(Flowing("state = ['x', 'y']\nnoise = [[1, 0], [0, 1]]\ndrift = " + drift,
                             "mean = [0.5, 0]\ncovariance = [[0.2, 0], [0, 0.2]]",
                             "kind = 'eigenfunctions'\ndegree = 5"));
  };
  const Projected round = member("['-x', '-y']");
  EXPECT_THAT(round.dataset("decay_rate"), Pointwise(DoubleNear(1e-6), {1.0, 1.0, 2.0, 2.0, 2.0}));
  EXPECT_NEAR(round.summaries.back().moments.mean[0], 0.5 * std::exp(-1.0), 1e-6);
  EXPECT_NEAR(round.summaries.back().moments.covariance(1, 1), 0.5 - 0.3 * std::exp(-2.0), 1e-6);

  const Projected turning = member("['y - x', '-x - y']");
  EXPECT_THAT(turning.dataset("decay_rate"),
              Pointwise(DoubleNear(1e-6), {1.0, 1.0, 2.0, 2.0, 2.0}));
  EXPECT_NEAR(std::abs(turning.dataset("frequency")[0]), 1.0, 1e-6);
  EXPECT_NEAR(turning.summaries.back().moments.mean[1], -0.5 * std::exp(-1.0) * std::sin(1.0),
              1e-6);
}

TEST(Eigenfunctions, OfHighOrderHaveTheirRatesWhenTheStartIsFarOut) {
  const Projected member = projected(Flowing(
      "state = ['x', 'y']\nnoise = [[1, 0], [0, 1]]\ndrift = ['0.3*y - x', '0.3*x - 2*y']",
      "mean = [3, 1]\ncovariance = [[0.2, 0], [0, 0.2]]", "kind = 'eigenfunctions'\ndegree = 14"));
  std::vector<double> rates;
  for (double slow = 0.0; slow < 8.0; ++slow) {
    for (double fast = 0.0; fast < 4.0; ++fast)
      rates.push_back(1.5 * (slow + fast) + std::sqrt(0.34) * (fast - slow));
  }
  std::ranges::sort(rates);
  EXPECT_THAT(member.dataset("decay_rate"),
              Pointwise(DoubleNear(1e-5), std::vector(rates.begin() + 1, rates.begin() + 15)));
}

TEST(Eigenfunctions, ComeInPairsOnACircleWithDrift) {
  const Projected member = projected(Flowing(scalar("2", "1"), "mean = [1]\ncovariance = [[0.5]]",
                                             "kind = 'eigenfunctions'\ndegree = 4",
                                             "[domain.x]\nlower = 0\nupper = '2*pi'\nboundary = "
                                             "'periodic'\n[expectations]\nwave = 'cos(2*x)'"));
  EXPECT_THAT(member.dataset("decay_rate"), Pointwise(DoubleNear(1e-7), {0.5, 0.5, 2.0, 2.0}));
  EXPECT_NEAR(member.expectation(), std::cos(6.0) * std::exp(-3.0), 1e-7);
}

}  // namespace
}  // namespace fisherflow
