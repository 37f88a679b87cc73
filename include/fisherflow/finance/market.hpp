#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/finance/black.hpp"
#include "fisherflow/model/spec.hpp"

namespace fisherflow {

inline constexpr double not_given = std::numeric_limits<double>::quiet_NaN();

/// One European option, and what the market says of it: a volatility, a price, or nothing.
struct Quote {
  double maturity = 0.0;
  double strike = 0.0;
  double implied_vol = not_given;
  double price = not_given;
  bool is_put = false;  ///< Matters only for `price`.
  double weight = 1.0;
  std::string place{};  ///< As in "quotes.csv:7".
};

/// A market as the user gave it. The curves are instantaneous rates, as formulas in t alone.
struct MarketSpec {
  Formula asset{};                      ///< Its parameters are still free.
  std::optional<Formula> short_rate{};  ///< Likewise.
  std::optional<Expr> rate{};           ///< Unset if the short rate alone discounts.
  Expr dividend{};
  std::vector<Quote> quotes{};
};

/// The quotes of one maturity.
struct Expiry {
  double time = 0.0;
  double life = 0.0;            ///< From the model's start.
  double discount = not_given;  ///< The market's, if it has a rate.
  double carry = 1.0;           ///< What dividends leave of the asset's value.
  std::vector<std::size_t> quotes{};
};

/// A model and an asset at given parameters, in the form in which they are solved.
struct AssetModel {
  /// A short rate is its killing rate. A state without noise is a formula in t in place of a state.
  Model model;
  Expr asset;
  double spot = 0.0;
  std::size_t leading_state = 0;  ///< The state that moves the asset most.

  /// Whether the asset's drift is the market's at every point. The forward is then known exactly.
  bool is_fair = false;

  bool has_barrier = false;  ///< Whether a bound stops or reflects the asset at a price above zero.
};

/// A model with its parameters free, and a market in which every price has become a volatility.
class Market {
 public:
  /// @param parameters  give the spot at which prices become volatilities
  /// @throws InputError naming the quote or the formula to blame.
  Market(ModelSpec model, MarketSpec spec, std::span<const double> parameters, double start);

  [[nodiscard]] const ModelSpec& model() const { return model_; }
  [[nodiscard]] const MarketSpec& spec() const { return spec_; }
  [[nodiscard]] const std::vector<Quote>& quotes() const { return spec_.quotes; }
  [[nodiscard]] const std::vector<Expiry>& expiries() const { return expiries_; }  ///< Increasing.
  [[nodiscard]] double start() const { return start_; }

  /// @throws InputError naming the formula to blame.
  [[nodiscard]] AssetModel at(std::span<const double> parameters) const;

 private:
  void convert_prices(double spot);

  ModelSpec model_;
  MarketSpec spec_;
  double start_;
  std::vector<Expiry> expiries_;
};

}  // namespace fisherflow
