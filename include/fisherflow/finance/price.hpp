#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/family/options.hpp"
#include "fisherflow/finance/market.hpp"

namespace fisherflow {

struct PriceOptions {
  double tolerance = 1e-5;  ///< Bound on the grid's error in each implied volatility.

  /// Fixes the points on each axis. The error is then estimated, but not held to the tolerance.
  std::vector<std::size_t> points{};

  std::optional<double> memory{};  ///< Bytes that all ranks together may use.
};

/// One quote as a method prices it. What is not known is NaN.
struct QuotePrice {
  double call = not_given;
  double put = not_given;
  double digital = not_given;  ///< Pays 1 if the asset ends above the strike.
  double implied_vol = not_given;
  double error = not_given;  ///< An estimate, in implied volatility.
};

/// The asset's law at one maturity, under that maturity's forward measure.
struct ExpiryLaw {
  double discount = not_given;
  double forward = not_given;  ///< The mean of the method's own density.
  std::vector<double> levels{};
  std::vector<double> density{};
};

/// What one method gives for a market.
struct Prices {
  std::string method;
  std::vector<QuotePrice> quotes{};
  std::vector<ExpiryLaw> expiries{};
  std::size_t size = 0;   ///< The family's dimension, or the points of the largest grid.
  std::string failure{};  ///< Empty if every quote was priced and checked.
  double seconds = 0.0;
};

inline auto members_of(ExpiryLaw& law) {
  return std::tie(law.discount, law.forward, law.levels, law.density);
}
inline auto members_of(Prices& prices) {
  return std::tie(prices.method, prices.quotes, prices.expiries, prices.size, prices.failure,
                  prices.seconds);
}

/// Prices every quote on grids that are refined until the implied volatilities meet the tolerance.
/// Collective. A numerical failure does not throw: the maturities that succeeded are kept.
/// @throws InputError, on every rank, if the model's forward is not the market's.
[[nodiscard]] Prices price_on_grid(const Communicator& comm, const Market& market,
                                   const AssetModel& asset, const PriceOptions& options = {},
                                   const Progress& progress = ignore_progress,
                                   const Checkpoint& checkpoint = {});

/// Prices every quote with one member of a family, on this rank alone. It has no error estimate.
/// @throws InputError if the model cannot be projected.
[[nodiscard]] Prices price_by_projection(const Market& market, const AssetModel& asset,
                                         const FamilyOptions& family,
                                         const Progress& progress = ignore_progress);

/// Gives each quote of `prices`, as its error, the distance from a better method's volatility.
void compare_prices(Prices& prices, const Prices& better);

/// For prices that did not come from the grid. A short rate that misses the curve sets the failure.
/// @throws InputError if their forward is further from the market's than they can be wrong.
void check_forwards(const Market& market, const AssetModel& asset, Prices& prices);

/// The datasets that describe the quotes: maturity, strike, and the market's volatility.
[[nodiscard]] Record quotes_record(std::string name, const Market& market);

/// The group /price/METHOD that docs/finance.md describes.
[[nodiscard]] Record prices_record(const Market& market, const AssetModel& asset,
                                   const Prices& prices);

}  // namespace fisherflow
