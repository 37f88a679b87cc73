#pragma once

#include <span>
#include <tuple>
#include <vector>

#include "fisherflow/finance/price.hpp"
#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// Neighbouring maturities that one pass on one grid serves.
struct Band {
  std::size_t first = 0;  ///< Among the market's expiries.
  std::size_t count = 0;
  GridPlan plan{};
  TimeBudget budget{};
  double ceiling = 0.0;  ///< See `under_ceiling`.

  /// For each of its quotes, expiry by expiry: whether the put gives its price in any case.
  std::vector<char> by_put{};

  [[nodiscard]] std::span<const Expiry> expiries(const Market& market) const {
    return std::span(market.expiries()).subspan(first, count);
  }
};

inline auto members_of(AxisPlan& axis) {
  return std::tie(axis.knots, axis.ends, axis.points, axis.damped);
}
inline auto members_of(Band& band) {
  return std::tie(band.first, band.count, band.plan, band.budget, band.ceiling, band.by_put);
}

/// What all the work on a grid shares.
struct PricingTask {
  const Communicator& comm;
  const Market& market;
  const AssetModel& asset;
  const PriceOptions& options;
  const Progress& progress;

  /// If not, only the grids are wanted: thin tails are not followed, and no density is tabulated.
  bool is_final = true;
  bool is_sheared = false;
};

/// Finds a grid on which the band's quotes meet the tolerance, leaves it in `band`, and puts their
/// prices in `prices`. If none does, it keeps what it can vouch for and sets the failure.
/// Collective.
/// @throws InputError
void refine_band(const PricingTask& task, Band& band, Prices& prices);

/// Prices, and the grids that gave them, for an optimiser to freeze.
struct GridPrices {
  Prices prices;
  std::vector<Band> bands{};
  std::vector<double> shear{};  ///< The grids are for the model under these slopes.
};

inline auto members_of(GridPrices& result) {
  return std::tie(result.prices, result.bands, result.shear);
}

/// Collective.
[[nodiscard]] GridPrices refine_bands(const PricingTask& task, const Checkpoint& checkpoint);

}  // namespace fisherflow
