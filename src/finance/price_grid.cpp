#include <algorithm>
#include <cmath>

#include "finance/band.hpp"

#include "finance/rewriting/shear.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/stopwatch.hpp"

namespace fisherflow {
namespace {

/// A grid that served lives further apart would carry the first one's small cells through the last
/// one's long run.
constexpr double widest_band = 8.0;

/// The fewest bands that cover the lives, about equal in their logarithm.
std::vector<Band> bands_of(const std::vector<Expiry>& expiries) {
  const double span = std::log(expiries.back().life / expiries.front().life) + 1e-9;
  const double width = span / std::ceil(span / std::log(widest_band));
  std::vector<Band> bands;
  for (std::size_t e = 0; e < expiries.size(); ++e) {
    if (e == 0 || std::log(expiries[e].life / expiries[bands.back().first].life) > width)
      bands.push_back({e});
    ++bands.back().count;
  }
  return bands;
}

}  // namespace

GridPrices refine_bands(const PricingTask& task, const Checkpoint& checkpoint) {
  const Market& market = task.market;
  GridPrices result{{"grid"}, bands_of(market.expiries()), helpful_shear(task.asset)};
  const AssetModel asset = sheared(task.asset, result.shear);
  result.prices.quotes.resize(market.quotes().size());
  result.prices.expiries.resize(market.expiries().size());
  for (Band& band : result.bands) {
    const auto work = [&] {
      const Stopwatch watch;
      refine_band({task.comm, market, asset, task.options, task.progress, task.is_final,
                   !result.shear.empty()},
                  band, result.prices);
      result.prices.seconds += watch.seconds();
      return pack_bytes(band, result.prices);
    };
    unpack_bytes(checkpoint.once(task.comm, std::to_string(band.first), work), band, result.prices);
  }
  return result;
}

Prices price_on_grid(const Communicator& comm, const Market& market, const AssetModel& asset,
                     const PriceOptions& options, const Progress& progress,
                     const Checkpoint& checkpoint) {
  return refine_bands({comm, market, asset, options, progress}, checkpoint).prices;
}

}  // namespace fisherflow
