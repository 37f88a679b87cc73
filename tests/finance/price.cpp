#include <gmock/gmock.h>

#include <boost/math/special_functions/gamma.hpp>
#include <random>

#include "fisherflow/core/errors.hpp"
#include "support/markets.hpp"

namespace fisherflow {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr double week = 7.0 / 365.0;
constexpr Heston violated{0.04, 1.15, 0.0348, 0.39, -0.64};
const std::string thirteen_strikes =
    "market.strikes=[70, 75, 80, 85, 90, 95, 100, 105, 110, 115, 120, 125, 130]";

/// Checks each volatility against that of an exact call, to the default tolerance.
void expect_calls(const MarketTrial& trial, const std::function<BlackOption(const Quote&)>& option,
                  const std::function<double(const Quote&)>& exact) {
  const Prices prices = trial.on_grid();
  ASSERT_EQ(prices.failure, "");
  for (std::size_t q = 0; q < prices.quotes.size(); ++q) {
    const Quote& quote = trial.given.market.quotes[q];
    const BlackOption black = option(quote);
    const double volatility = black.implied_volatility(exact(quote) - black.intrinsic_call());
    SCOPED_TRACE(fmt::format("strike {} at {}", quote.strike, quote.maturity));
    EXPECT_NEAR(prices.quotes[q].implied_vol, volatility, 1e-5);
    EXPECT_NEAR(prices.quotes[q].call, exact(quote),
                1e-5 * black.vega(volatility) + 1e-6 * black.forward);
    EXPECT_NEAR(prices.quotes[q].call - prices.quotes[q].put,
                black.discount * (black.forward - black.strike), 1e-6 * black.forward);
  }
}

double black_call(const BlackOption& option, double volatility) {
  return option.intrinsic_call() + option.time_value(volatility);
}

TEST(Black, InvertsItsOwnPricesFarIntoTheTails) {
  std::mt19937 random(7);
  std::uniform_real_distribution<double> unit(-1.0, 1.0);
  for (int k = 0; k < 2000; ++k) {
    const double volatility = 0.1 * std::exp(3.0 * unit(random));
    const double life = 0.3 * std::exp(3.0 * unit(random));
    const BlackOption option{
        3.0, 3.0 * std::exp(12.0 * unit(random) * volatility * std::sqrt(life)), life, 0.9};
    ASSERT_NEAR(option.implied_volatility(option.time_value(volatility)) / volatility, 1.0, 1e-8)
        << k;
  }
  EXPECT_TRUE(std::isnan(BlackOption{}.implied_volatility(1.0)));
  EXPECT_TRUE(std::isnan(BlackOption{}.implied_volatility(-1e-9)));
}

TEST(Fourier, GivesKnownPrices) {
  const auto call = [](const Heston& model, const BlackOption& option) {
    return option.intrinsic_call() + model.time_value(option);
  };
  EXPECT_NEAR(call({}, option_of({1.0, 70.0})), 32.272876, 1e-6);
  EXPECT_NEAR(call(violated, option_of({1.0, 130.0})), 0.340074, 1e-6);
  EXPECT_NEAR(call({.eta = 0.0}, option_of({1.0, 100.0})), 9.16291, 1e-5);
  EXPECT_NEAR(Heston{.eta = 0.0}.implied_volatility(option_of({week, 130.0})), 0.2, 1e-10);
}

TEST(GridPrices, MatchFourierAcrossTheRange) {
  EXPECT_LT(heston_grid_error({}, {week, 0.25, 1.0, 10.0}), 0.1);
  EXPECT_LT(heston_grid_error(violated, {0.5, 1.0}), 0.1);
  const double harsh = std::sqrt(2.0 * 1.5 * 0.04 / 0.1);
  for (const double rho : {-0.95, 0.0, 0.95})
    EXPECT_LT(heston_grid_error({.eta = harsh, .rho = rho}, {week, 1.0}), 0.1) << rho;
}

TEST(GridPrices, TakeThePriceItselfAsAState) {
  const Heston model{.eta = 1.0, .rho = -0.95};
  MarketTrial trial(heston_text(model), {R"x(model.drift=["market_rate*x", "kappa*(theta - v)"])x",
                                         R"x(model.noise=[["x*sqrt(v)", 0], [0, "eta*sqrt(v)"]])x",
                                         "initial.point=[100, 0.04]", "market.asset=x"});
  trial.given.market.quotes = heston_quotes(model, {0.5});
  EXPECT_LT(worst_basis_points(trial.on_grid(), trial.given.market.quotes), 0.1);
}

/// With beta = 1 and no correlation, the smile is symmetric in the log-strike.
TEST(GridPrices, KeepSabrsSymmetryUnderALargeVolatilityOfVolatility) {
  const MarketTrial trial(R"toml(
    model = { state = ["F", "a"], drift = [0, 0], noise = [["a*F", 0], [0, "0.8*a"]] }
    initial.point = [1, 0.3]
    market = { asset = "F", strikes = [0.25, 4], maturities = [3] }
  )toml");
  const Prices prices = trial.on_grid();
  EXPECT_EQ(prices.failure, "");
  EXPECT_NEAR(prices.quotes[0].implied_vol, prices.quotes[1].implied_vol, 2e-5);
}

// The exact values are from an integral of McKean's heat kernel.
TEST(GridPrices, HoldTheToleranceUnderNormalSabrsLongTails) {
  const Prices prices = MarketTrial(R"toml(
    model = { state = ["F", "a"], drift = [0, 0], noise = [["a", 0], [0, "0.4*a"]] }
    initial.point = [0.04, 0.006]
    market = { asset = "F", strikes = [0.02, 0.04, 0.06], maturities = [2] }
  )toml")
                            .on_grid();
  const std::array exact{0.25790352, 0.15421646, 0.15031729};
  for (std::size_t q = 0; q < exact.size(); ++q)
    EXPECT_NEAR(prices.quotes[q].implied_vol, exact.at(q), 1e-5) << q;
}

TEST(GridPrices, FollowTheTolerance) {
  MarketTrial trial(heston_text({}));
  const std::vector<Quote>& quotes = trial.given.market.quotes = heston_quotes({}, {1.0}, 2.0);
  std::size_t points = 0;
  for (const double tolerance : {1e-3, 1e-5, 1e-7}) {
    trial.given.options.tolerance = tolerance;
    const Prices prices = trial.on_grid();
    EXPECT_LT(worst_basis_points(prices, quotes), 1e4 * tolerance);
    EXPECT_GT(prices.size, std::exchange(points, prices.size));
  }
}

TEST(GridPrices, BecomeBlackScholesWithoutVolatilityOfVariance) {
  for (const double eta : {0.0, 1e-10})
    EXPECT_NEAR(MarketTrial(heston_text({.eta = eta})).on_grid().quotes[0].call, 9.16291, 1e-4)
        << eta;
  for (const double eta : {0.0, 1e-10, 1e-6, 1e-3, 0.02})
    EXPECT_LT(heston_grid_error({.initial_variance = 0.09, .eta = eta}, {1.0}), 0.1) << eta;
}

TEST(GridPrices, AreRightAtAShortMaturity) {
  const Prices prices =
      MarketTrial(heston_text({}, 0.05), {"market.maturities=[0.02, 1]"}).on_grid();
  EXPECT_NEAR(prices.quotes[0].call, 1.1775, 1e-4);
  EXPECT_NEAR(prices.quotes[1].call, 10.3619, 2e-4);
}

TEST(GridPrices, GiveNoVolatilityForAPriceThatRoundingHides) {
  const Prices prices =
      MarketTrial(heston_text({}), {"market.maturities=[0.02]", "market.strikes=[1, 100, 200]"})
          .on_grid();
  EXPECT_EQ(prices.failure, "");
  EXPECT_NEAR(prices.quotes[0].call, 100.0 - std::exp(-0.025 * 0.02), 1e-8);
  EXPECT_NEAR(prices.quotes[2].call, 0.0, 1e-8);
  EXPECT_TRUE(std::isnan(prices.quotes[0].implied_vol) && std::isnan(prices.quotes[2].implied_vol));
}

TEST(GridPrices, HaveDigitalsAndADensityThatAreTheCallsDerivatives) {
  for (const Heston& model : {Heston{}, Heston{.rho = -0.9}}) {
    const MarketTrial trial(heston_text(model), {thirteen_strikes});
    const Prices prices = trial.on_grid();
    const auto call = [&](double strike) {
      return option_of({1.0, strike}).intrinsic_call() + model.time_value(option_of({1.0, strike}));
    };
    for (std::size_t q = 0; q < prices.quotes.size(); ++q) {
      const double strike = trial.given.market.quotes[q].strike;
      EXPECT_NEAR(prices.quotes[q].digital, (call(strike - 0.01) - call(strike + 0.01)) / 0.02,
                  1e-5);
    }
    const ExpiryLaw& law = prices.expiries[0];
    for (std::size_t k = 0; k < law.levels.size(); k += 5) {
      const double level = law.levels[k];
      const double bend = (call(level - 0.05) - 2.0 * call(level) + call(level + 0.05)) / 0.0025;
      EXPECT_NEAR(law.density[k], bend / law.discount, 1e-5) << level;
    }
    EXPECT_NEAR(law.forward, 100.0 * std::exp(0.025), 1e-4);
  }
}

TEST(GridPrices, FollowCurvesOfRatesAndDividends) {
  const MarketTrial trial(heston_text({}), {thirteen_strikes, "market.maturities=[2, 0.5]",
                                            "market.rate=[0.04, -0.01]", "market.dividend=0.03*t"});
  const auto option = [](const Quote& quote) {
    const double t = quote.maturity;
    const double discount = std::exp(-t * (t > 1.0 ? 0.04 : -0.01));
    return BlackOption{100.0 * std::exp(-0.015 * t * t) / discount, quote.strike, t, discount};
  };
  expect_calls(trial, option, [&](const Quote& quote) {
    return option(quote).intrinsic_call() + Heston{}.time_value(option(quote));
  });
}

TEST(GridPrices, TakeAnAssetThatDependsOnTwoStatesAndOnTime) {
  const MarketTrial trial(R"toml(
    model = { state = ["a", "b"], drift = [0, 0], noise = [[0.3, 0], [0, 0.4]] }
    initial.point = [0, 0]
    market = { asset = "100*exp(a - b + (0.025 - 0.125)*t)", strikes = [40, 100, 250], maturities = [1], rate = 0.025 }
  )toml");
  const auto option = [](const Quote& quote) { return option_of(quote); };
  expect_calls(trial, option, [](const Quote& quote) { return black_call(option_of(quote), 0.5); });
}

const std::string absorbed_text = R"toml(
  parameters.beta = 0.5
  model = { state = ["S"], drift = [0], noise = [["S^beta"]] }
  domain.S = { lower = 0, boundary = "absorbing" }
  initial.point = [1]
  market = { asset = "S", strikes = [0.05, 0.5, 1, 3], maturities = [2] }
)toml";

TEST(GridPrices, PayPutsOnTheMassAbsorbedAtZero) {
  const auto option = [](const Quote& quote) { return BlackOption{1.0, quote.strike, 2.0}; };
  // Under square-root noise, S at t = 2 is a Poisson(1) number of standard exponentials.
  expect_calls(MarketTrial(absorbed_text), option, [](const Quote& quote) {
    double call = 0.0;
    for (int n = 1; n < 30; ++n) {
      call += std::exp(-1.0 - std::lgamma(n + 1.0)) *
              (n * boost::math::gamma_q(n + 1.0, quote.strike) -
               quote.strike * boost::math::gamma_q(1.0 * n, quote.strike));
    }
    return call;
  });
  // Under constant noise it is Bachelier's call, less that of the start's image.
  expect_calls(MarketTrial(absorbed_text, {"parameters.beta=0"}), option, [](const Quote& quote) {
    const auto bachelier = [](double gain) {
      return gain * std::erfc(-gain / 2.0) / 2.0 +
             std::exp(-gain * gain / 4.0) * std::numbers::inv_sqrtpi;
    };
    return bachelier(1.0 - quote.strike) - bachelier(-1.0 - quote.strike);
  });
}

// The forward may end at -0.02, which puts the first put above its strike.
TEST(GridPrices, ServeAPutThatNoVolatilityOfBlacksReaches) {
  const Prices prices = MarketTrial(R"toml(
    model = { state = ["F"], drift = [0], noise = [["0.2*(F + 0.02)"]] }
    initial.point = [0.01]
    market = { asset = "F", strikes = [0.002, 0.01], maturities = [10] }
  )toml")
                            .on_grid();
  EXPECT_EQ(prices.failure, "");
  EXPECT_TRUE(std::isnan(prices.quotes[0].implied_vol));
  EXPECT_NEAR(prices.quotes[0].call, black_call({0.03, 0.022, 10.0}, 0.2), 1e-7);
  EXPECT_NEAR(prices.quotes[1].call, black_call({0.03, 0.03, 10.0}, 0.2), 1e-7);
}

TEST(GridPrices, KnockACallOutAtABarrier) {
  const std::string text = R"toml(
    parameters.r = 0
    model = { state = ["S"], drift = ["r*S"], noise = [["0.2*S"]] }
    domain.S = { lower = 85, boundary = "absorbing" }
    initial.point = [100]
    market = { asset = "S", strikes = [90, 110], maturities = [1], rate = "r" }
  )toml";
  const auto option = [](const Quote& quote) { return option_of(quote, 0.0); };
  expect_calls(MarketTrial(text), option, [&](const Quote& quote) {
    return black_call(option(quote), 0.2) - black_call({72.25, quote.strike}, 0.2) / 0.85;
  });
  EXPECT_THAT([&] { static_cast<void>(MarketTrial(text, {"parameters.r=0.03"}).on_grid()); },
              ThrowsMessage<InputError>(HasSubstr("for a barrier option")));
}

const std::string vasicek_text = R"toml(
  initial.point = ["log(100)", 0.03]
  market = { asset = "exp(x)", short_rate = "r", strikes = [50, 100, 130, 250], maturities = [5] }
  [model]
  state = ["x", "r"]
  drift = ["r - 0.02", "0.2*(0.03 - r)"]
  noise = [[0.2, 0], [0, 0.03]]
  correlation = [[1, 0.5], [0.5, 1]]
)toml";

TEST(GridPrices, DiscountAlongThePath) {
  // The integrals over five years of B = (1 - exp(-0.2 s)) / 0.2, and of its square.
  const double first = (5.0 + std::expm1(-1.0) / 0.2) / 0.2;
  const double second = (5.0 + std::expm1(-1.0) / 0.1 - std::expm1(-2.0) / 0.4) / 0.04;
  const double bond = std::exp(-0.15 + 0.5 * 0.03 * 0.03 * second);
  const double variance = 0.2 * 0.2 * 5.0 + 2.0 * 0.5 * 0.2 * 0.03 * first + 0.03 * 0.03 * second;
  const auto option = [&](const Quote& quote) {
    return BlackOption{100.0 / bond, quote.strike, 5.0, bond};
  };
  expect_calls(MarketTrial(vasicek_text), option, [&](const Quote& quote) {
    return black_call(option(quote), std::sqrt(variance / 5.0));
  });

  const Prices unfitted = MarketTrial(vasicek_text, {"market.rate=0.03"}).on_grid();
  EXPECT_THAT(unfitted.failure, HasSubstr("their forwards differ"));
  EXPECT_NEAR(unfitted.expiries[0].discount, bond, 1e-6);
}

TEST(GridPrices, CatchAWrongDriftHoweverSmall) {
  const auto price = [](const std::string& drift) {
    return MarketTrial(heston_text({}), {"model.drift=[\"" + drift + "\", \"kappa*(theta - v)\"]"})
        .on_grid();
  };
  for (const char* drift : {"0.025", "-v/2", "0.0251 - v/2"})
    EXPECT_THAT([&] { price(drift); }, ThrowsMessage<InputError>(HasSubstr("the model's forward")))
        << drift;
  // This one is wrong at almost all times, and yet right at the maturity.
  EXPECT_NEAR(price("0.05*t - v/2").quotes[0].call, 8.909032, 4e-4);
}

TEST(GridPrices, BlameAFormulaThatIsUndefinedWhereMassGoes) {
  const auto price = [](const std::string& noise) {
    return MarketTrial(absorbed_text, {"model.noise=[[\"" + noise + "\"]]"}).on_grid();
  };
  for (const char* noise : {"S*(0.2 + 0.1*sqrt(1.2 - S))", "S*(0.2 + 0.01*sqrt(2.5 - S))", "S/t"})
    EXPECT_THAT([&] { price(noise); }, ThrowsMessage<InputError>(HasSubstr("model.noise")))
        << noise;
  EXPECT_EQ(price("S*(0.2 + 0.001*sqrt(9 - S))").failure, "");
}

double projection_error(const Heston& model, std::size_t degree) {
  MarketTrial trial(heston_text(model), {thirteen_strikes});
  for (Quote& quote : trial.given.market.quotes)
    quote.implied_vol = model.implied_volatility(option_of(quote));
  const Market market = trial.market();
  const Prices prices =
      price_by_projection(market, market.at(trial.input.parameters), {.degree = degree});
  EXPECT_EQ(prices.failure, "");
  return worst_basis_points(prices, market.quotes());
}

TEST(ProjectedPrices, ReachABasisPointWhetherFellersConditionHoldsOrNot) {
  EXPECT_LT(projection_error({}, 10), 1.0);
  EXPECT_LT(projection_error(violated, 10), 2.0);
  EXPECT_LT(projection_error(violated, 14), 2.0);
  EXPECT_LT(projection_error({.eta = 0.0}, 2), 0.01);
}

TEST(ParallelPrices, DoNotDependOnTheRanks) {
  const MarketTrial trial(heston_text({.rho = -0.9}), {thirteen_strikes, "grid.points=[161, 57]"});
  const Prices shared = trial.on_grid(Communicator::world());
  const Prices alone = trial.on_grid();
  for (std::size_t q = 0; q < alone.quotes.size(); ++q)
    EXPECT_NEAR(shared.quotes[q].call, alone.quotes[q].call, 1e-8);
}

}  // namespace
}  // namespace fisherflow
