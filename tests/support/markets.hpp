#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "fisherflow/finance/heston.hpp"
#include "fisherflow/io/market_case.hpp"
#include "support/cases.hpp"

namespace fisherflow {

/// A case with a [market], which a test may change before it prices.
struct MarketTrial {
  explicit MarketTrial(const std::string& text, const std::vector<std::string>& overrides = {})
      : input(parse_case(text, shipped_case_path("trial"), overrides)),
        given(read_market_case(input)) {}

  [[nodiscard]] Market market() const {
    return {input.model, given.market, input.parameters, input.times.front()};
  }

  [[nodiscard]] Prices on_grid(const Communicator& comm = Communicator::self()) const {
    const Market bound = market();
    return price_on_grid(comm, bound, bound.at(input.parameters), given.options);
  }

  Case input;
  MarketCase given;
};

/// Heston's model from the spot 100, with one option. Its parameters are in the order of `Heston`.
[[nodiscard]] inline std::string heston_text(const Heston& model, double rate = 0.025) {
  return fmt::format(R"toml(
    parameters = {{ v0 = {:e}, kappa = {:e}, theta = {:e}, eta = {:.16e}, rho = {:e} }}
    initial.point = ["log(100)", "v0"]
    [model]
    state = ["x", "v"]
    drift = ["market_rate - market_dividend - v/2", "kappa*(theta - v)"]
    noise = [["sqrt(v)", 0], [0, "eta*sqrt(v)"]]
    correlation = [[1, "rho"], ["rho", 1]]
    [market]
    asset = "exp(x)"
    strikes = [100]
    maturities = [1]
    rate = {:e}
  )toml",
                     model.initial_variance, model.kappa, model.theta, model.eta, model.rho, rate);
}

[[nodiscard]] inline BlackOption option_of(const Quote& quote, double rate = 0.025) {
  const double discount = std::exp(-rate * quote.maturity);
  return {100.0 / discount, quote.strike, quote.maturity, discount};
}

/// At each maturity, 13 strikes out to `reach` standard deviations of the expected variance, each
/// quoted at its Fourier volatility.
[[nodiscard]] inline std::vector<Quote> heston_quotes(const Heston& model,
                                                      const std::vector<double>& maturities,
                                                      double reach = 3.0) {
  std::vector<Quote> quotes;
  for (const double t : maturities) {
    const double variance = model.theta * t - (model.initial_variance - model.theta) *
                                                  std::expm1(-model.kappa * t) / model.kappa;
    for (int k = -6; k <= 6; ++k) {
      Quote quote{t, 100.0 * std::exp(0.025 * t + reach * std::sqrt(variance) * k / 6.0)};
      quote.implied_vol = model.implied_volatility(option_of(quote));
      quotes.push_back(quote);
    }
  }
  return quotes;
}

/// The largest distance from the quotes' own volatilities, in basis points; NaN if one is missing.
/// Options worth less than 1e-10 of the spot, six of their own deviations out, are left aside.
[[nodiscard]] inline double worst_basis_points(const Prices& prices,
                                               const std::vector<Quote>& quotes) {
  double worst = 0.0;
  for (std::size_t q = 0; q < quotes.size() && !std::isnan(worst); ++q) {
    const Quote& quote = quotes[q];
    const double distance = std::abs(std::log(quote.strike / option_of(quote).forward));
    if (distance > 6.0 * quote.implied_vol * std::sqrt(quote.maturity)) continue;
    worst = std::max(1e4 * std::abs(prices.quotes[q].implied_vol - quote.implied_vol), worst);
  }
  return worst;
}

/// The grid's worst error against the Fourier price, at the default tolerance.
[[nodiscard]] inline double heston_grid_error(const Heston& model,
                                              const std::vector<double>& maturities) {
  MarketTrial trial(heston_text(model));
  trial.given.market.quotes = heston_quotes(model, maturities);
  const Prices prices = trial.on_grid();
  return prices.failure.empty() ? worst_basis_points(prices, trial.given.market.quotes) : not_given;
}

}  // namespace fisherflow
