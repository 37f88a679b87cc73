#include <gtest/gtest.h>

#include <random>

#include "fisherflow/numerics/quadrature.hpp"
#include "support/markets.hpp"

namespace fisherflow {
namespace {

constexpr double week = 7.0 / 365.0;

/// @return the error in basis points
double expect_accurate(Heston model, double feller, double maturity) {
  model.eta = std::sqrt(2.0 * model.kappa * model.theta / feller);
  const double error = heston_grid_error(model, {maturity});
  EXPECT_LT(error, 0.1) << fmt::format("T {} Feller {} rho {} v0 {} theta {} kappa {}", maturity,
                                       feller, model.rho, model.initial_variance, model.theta,
                                       model.kappa);
  return error;
}

TEST(HestonScan, EveryCornerIsWithinATenthOfABasisPoint) {
  double worst = 0.0;
  for (const double maturity : {week, 0.25, 2.0, 10.0}) {
    for (const double feller : {0.1, 0.5, 2.0}) {
      for (const double rho : {-0.95, -0.6, 0.0, 0.6, 0.95})
        worst = std::max(worst, expect_accurate({.rho = rho}, feller, maturity));
    }
  }
  fmt::print("worst error {:.3f} bp\n", worst);
}

TEST(HestonScan, SoAreRandomModelsBetweenThem) {
  std::mt19937 random(11);
  const auto between = [&](double low, double high) {
    return low * std::pow(high / low, static_cast<double>(random()) / std::mt19937::max());
  };
  double worst = 0.0;
  for (int k = 0; k < 120; ++k) {
    const Heston model{between(0.01, 0.25), between(0.3, 8.0), between(0.01, 0.16), 0.0,
                       0.95 * std::log2(between(0.5, 2.0))};
    const double feller = between(0.1, 5.0);
    worst = std::max(worst, expect_accurate(model, feller, between(week, 10.0)));
  }
  fmt::print("worst error {:.3f} bp\n", worst);
}

/// With no correlation between them, the rate adds a Gaussian to Heston's log-forward.
TEST(HullWhite, AgreesWithHestonsPriceUnderAnIndependentRate) {
  const MarketTrial trial(read_case_text(shipped_case_path("heston_hull_white")),
                          {"parameters.rho_rate=0", "market.maturities=[5]", "market.rate=0.025"});
  const Prices prices = trial.on_grid();
  ASSERT_EQ(prices.failure, "");
  const double variance =
      0.015 * 0.015 * (5.0 + std::expm1(-0.5) / 0.05 - std::expm1(-1.0) / 0.2) / 0.01;
  const Rule normal = gauss_hermite(20);
  for (std::size_t q = 0; q < prices.quotes.size(); ++q) {
    const BlackOption option = option_of(trial.given.market.quotes[q]);
    double call = 0.0;
    for (std::size_t n = 0; n < normal.weights.size(); ++n) {
      BlackOption moved = option;
      moved.forward *= std::exp(std::sqrt(variance) * normal.nodes(0, n) - variance / 2.0);
      call += normal.weights[n] * (moved.intrinsic_call() + Heston{}.time_value(moved));
    }
    EXPECT_NEAR(prices.quotes[q].implied_vol,
                option.implied_volatility(call - option.intrinsic_call()), 1e-5);
  }
}

}  // namespace
}  // namespace fisherflow
