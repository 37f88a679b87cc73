// Edges where the noise vanishes, and which paths reach.
#include <fmt/format.h>

#include <boost/math/distributions/non_central_chi_squared.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <cmath>

#include "projection/exact.hpp"

namespace fisherflow {
namespace {

// A Cox-Ingersoll-Ross state is a multiple of a non-central chi-squared one.
TEST(Edges, SquareRootProcessHasItsKnownLawAtAnyFellerRatioAndScale) {
  for (const auto& [ratio, unit] :
       {std::pair{0.1, 1.0}, std::pair{0.5, 1e-6}, std::pair{0.9, -1e3}}) {
    const Projected result(
        posed(scalar(fmt::format("{} - x", ratio * unit), fmt::format("sqrt({}*x)", 2.0 * unit)),
              fmt::format("point = [{}]", unit), "end = 0.5\noutputs = 2",
              fmt::format("[expectations]\nlow = 'step(0.05 - x/{})'", unit)),
        20);
    const double scale = -std::expm1(-0.5) / 2.0;
    const boost::math::non_central_chi_squared law(2.0 * ratio, std::exp(-0.5) / scale);
    EXPECT_NEAR(result.expectation(), cdf(law, 0.05 / scale), 2e-6) << ratio;
    for (const double x : {1e-8, 0.1, 2.0}) {
      EXPECT_NEAR(result.density(x * unit) * std::abs(unit) * scale / pdf(law, x / scale), 1.0,
                  2e-4)
          << ratio;
    }
  }
}

TEST(Edges, StartOnTheEdgeTendsToTheGammaLaw) {
  const Projected result(posed(scalar("2.5*(0.2 - x)", "2*sqrt(x)"), "point = [0]", "end = inf"),
                         4);
  EXPECT_NEAR(result.density(0.3), boost::math::gamma_p_derivative(0.25, 0.3 / 0.8) / 0.8, 1e-6);
}

TEST(Edges, PowerFollowsFellersRatioInTime) {
  const Projected result(
      posed(scalar("0.02 + 0.06*step(t - 0.5) - x", "0.5*sqrt(x)"), "point = [0.04]", "end = 20"),
      6);
  EXPECT_NEAR(result.summaries[1].moments.mean[0],
              0.08 - (0.06 - 0.02 * std::exp(-0.5)) * std::exp(-0.5), 1e-5);
  EXPECT_NEAR(result.density(0.01), 8.0 * boost::math::gamma_p_derivative(0.64, 0.08), 1e-4);
}

TEST(Edges, WrightFisherTendsToTheBetaLaw) {
  const Projected result(
      posed(scalar("0.1*(1 - x) - 0.2*x", "sqrt(x*(1 - x))"), "point = [0.5]", "end = inf"), 6);
  EXPECT_NEAR(result.density(0.3), std::pow(0.3, -0.8) * std::pow(0.7, -0.6) / std::beta(0.2, 0.4),
              1e-6);
}

TEST(Edges, NeutralAlleleIsFixedWithItsFrequency) {
  const Projected result(posed(scalar("0", "sqrt(x*(1 - x))"), "point = [0.3]", "end = inf"), 10);
  EXPECT_NEAR(result.dataset("absorbed").back(), 0.3, 1e-6);
  EXPECT_NEAR(result.dataset("mean_exit_time")[0],
              -2.0 * (0.3 * std::log(0.3) + 0.7 * std::log(0.7)), 1e-5);
}

TEST(Edges, ConstantElasticityLosesTheKnownMassAndKeepsItsForward) {
  for (const double beta : {0.3, 0.5, 0.7}) {
    const Projected result(
        posed(scalar("0", fmt::format("x^{}", beta)), "point = [1]", "end = 2\noutputs = 2"), 12);
    const double mass = result.summaries.back().mass;
    EXPECT_NEAR(mass, boost::math::gamma_p(0.5 / (1.0 - beta), 0.25 / std::pow(1.0 - beta, 2)),
                1e-6);
    EXPECT_NEAR(mass * result.mean(), 1.0, 1e-6);
  }
}

// The calls are Fourier prices. Each is held to less than a basis point of volatility.
TEST(Edges, HestonIsPricedWhenFellersConditionFails) {
  const Projected result(shipped_problem("heston_feller_violated", {"time.outputs=1"}), 10);
  EXPECT_NEAR(result.expectation(0), 32.344254, 5e-4);
  EXPECT_NEAR(result.expectation(1), 8.444011, 2e-3);
  EXPECT_NEAR(result.expectation(2), 0.340074, 1e-3);
}

// With a zero price to be absorbed at, the forward is the mean over all paths.
TEST(Edges, SabrKeepsItsForward) {
  const Projected result(
      posed("state = ['f', 'a']\ndrift = [0, 0]\nnoise = [['a*sqrt(f)', 0], ['-0.12*a', '0.38*a']]",
            "point = [0.03, 0.1]", "end = 2\noutputs = 1"),
      8);
  EXPECT_LT(result.summaries.back().mass, 0.99);
  EXPECT_NEAR(result.summaries.back().mass * result.mean(), 0.03, 3e-6);
}

}  // namespace
}  // namespace fisherflow
