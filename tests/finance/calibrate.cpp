#include "fisherflow/finance/calibrate.hpp"

#include <gmock/gmock.h>

#include <random>

#include "support/markets.hpp"

namespace fisherflow {
namespace {

constexpr Heston truth{0.06, 2.5, 0.045, 0.7, -0.65};

Calibration fit(const MarketTrial& trial, const Communicator& comm = Communicator::self()) {
  const CalibrationCase wanted = read_calibration_case(trial.input);
  return calibrate({comm, trial.given.options, wanted.iterations}, trial.market(),
                   trial.input.parameters, wanted.free);
}

MarketTrial heston_fit(std::vector<std::string> overrides = {}) {
  overrides.emplace_back(R"(calibration.parameters=["v0", "kappa", "theta", "eta", "rho"])");
  MarketTrial trial(heston_text({0.1, 1.0, 0.1, 0.3, 0.0}), overrides);
  trial.given.market.quotes = heston_quotes(truth, {0.25, 0.75, 1.5}, 1.5);
  return trial;
}

TEST(ParallelCalibration, RecoversTheParametersOfExactQuotes) {
  const Calibration result = fit(heston_fit(), Communicator::world());
  EXPECT_EQ(result.fit.shortfall, "");
  const std::array exact{truth.initial_variance, truth.kappa, truth.theta, truth.eta, truth.rho};
  for (std::size_t i = 0; i < exact.size(); ++i)
    EXPECT_NEAR(result.parameters[i] / exact.at(i), 1.0, 1e-3) << i;
}

TEST(Calibration, LeavesAStartWithTheWrongSkewAndAlmostNoNoiseInTheVariance) {
  for (const char* rho : {"parameters.rho=0.5", "parameters.rho=0.8"}) {
    const Calibration result = fit(heston_fit({"parameters.eta=0.05", rho, "parameters.v0=0.02"}));
    EXPECT_EQ(result.fit.shortfall, "");
    // Turning the signs of both leaves the model as it is.
    EXPECT_NEAR(result.parameters[3] * result.parameters[4], truth.eta * truth.rho, 1e-3) << rho;
    EXPECT_LT(result.fit.iterations, 40) << rho;
  }
}

TEST(Calibration, StopsOnABound) {
  const Calibration result = fit(heston_fit({"calibration.bounds={ rho = [-0.5, 0.5] }"}));
  EXPECT_EQ(result.fit.shortfall, "");
  EXPECT_EQ(result.parameters[4], -0.5);
  EXPECT_THAT(result.on_bound, testing::ElementsAre(false, false, false, false, true));
}

TEST(Calibration, KeepsItsBestPointWhenItStopsShort) {
  const MarketTrial trial = heston_fit({"calibration.iterations=2"});
  const Calibration result = fit(trial);
  EXPECT_THAT(result.fit.shortfall, testing::HasSubstr("calibration.iterations = 2"));
  EXPECT_LT(squared_error(trial.market(), result.fit.prices),
            0.5 * squared_error(trial.market(), trial.on_grid()));
}

TEST(Calibration, GivesTheWeightedMeanAndItsStandardErrorUnderBlackScholes) {
  MarketTrial trial(R"toml(
    parameters.sigma = 0.5
    model = { state = ["S"], drift = [0], noise = [["sigma*S"]] }
    initial.point = [100]
    market = { asset = "S", strikes = [80, 90, 100, 110, 120], maturities = [0.5, 1] }
    calibration.parameters = ["sigma"]
  )toml");
  std::mt19937 random(3);
  std::uniform_real_distribution<double> unit;
  std::array<double, 3> sums{};
  for (Quote& quote : trial.given.market.quotes) {
    quote.implied_vol = 0.2 + 0.02 * unit(random);
    quote.weight = 0.5 + unit(random);
    for (const int power : {0, 1, 2})
      sums.at(power) += quote.weight * std::pow(quote.implied_vol, power);
  }
  const double mean = sums[1] / sums[0];
  const double squares = sums[2] - mean * sums[1];
  const Calibration result = fit(trial);
  EXPECT_NEAR(result.parameters[0], mean, 1e-5);
  EXPECT_NEAR(result.covariance(0, 0) / (squares / 9.0 / sums[0]), 1.0, 5e-3);
  EXPECT_NEAR(squared_error(trial.market(), result.fit.prices) / (1e4 * squares), 1.0, 1e-3);
}

/// Fits a model of the price alone, from its case's values, to its own volatilities at `exact`.
void expect_recovery(const std::string& noise, const std::string& start,
                     const std::vector<double>& exact) {
  MarketTrial trial(fmt::format(R"toml(
    parameters = {{ {} }}
    model = {{ state = ["S"], drift = [0], noise = [["{}"]] }}
    initial.point = [100]
    market = {{ asset = "S", strikes = [70, 85, 100, 115, 130], maturities = [0.5, 1] }}
    calibration.parameters = ["a", "b"]
  )toml",
                                start, noise));
  const Market market = trial.market();
  const Prices prices =
      price_on_grid(Communicator::self(), market, market.at(exact), {.tolerance = 1e-7});
  for (std::size_t q = 0; q < prices.quotes.size(); ++q)
    trial.given.market.quotes[q].implied_vol = prices.quotes[q].implied_vol;
  const Calibration result = fit(trial);
  EXPECT_EQ(result.fit.shortfall, "") << noise;
  for (const std::size_t i : {0U, 1U})
    EXPECT_NEAR(result.parameters[i] / exact[i], 1.0, 3e-3) << noise;
}

TEST(Calibration, FitsParametersThatChangeTheEdgeOfTheDomain) {
  expect_recovery("100*a*(S/100)^b", "a = 0.3, b = 0.6", {0.24, 0.35});
  expect_recovery("100*a*(S/100)^b", "a = 0.3, b = 0.5", {0.2, 1.0});
  expect_recovery("a*S^b", "a = 0.3, b = 1", {2.0, 0.5});
  expect_recovery("a*(S + b)", "a = 0.3, b = 0", {0.12, 100.0});
}

TEST(Leverage, MakesALocalVolatilityOfThePriceMatchAHestonSurface) {
  // The table's arguments are in the other order, and it scales the variance.
  MarketTrial trial(R"toml(
    inputs.L = { file = "leverage_flat.csv", axes = ["x", "t"], column = "leverage" }
    model = { state = ["S"], drift = ["market_rate*S"], noise = [["0.25*sqrt(L(S, t))*S"]] }
    initial.point = [100]
    market = { asset = "S", strikes = [100], maturities = [1], rate = 0.025 }
  )toml");
  trial.given.market.quotes = heston_quotes({}, {0.25, 0.5, 1.0}, 1.8);
  const Communicator comm = Communicator::self();
  const Leverage leverage = fit_leverage({comm}, trial.market(), {}, "L", "here");
  EXPECT_EQ(leverage.fit.shortfall, "");
  const Market fitted = with_leverage(trial.market(), {}, "L", leverage);
  const Prices again = price_on_grid(comm, fitted, fitted.at({}), {.tolerance = 2e-6});
  EXPECT_LT(worst_basis_points(again, fitted.quotes()), 2.0);
}

}  // namespace
}  // namespace fisherflow
