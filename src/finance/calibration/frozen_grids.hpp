#pragma once

#include <vector>

#include "finance/band.hpp"

namespace fisherflow {

/// Grids that were planned for one model, and give volatilities that are smooth in the models near
/// it. They keep that model's coordinates, which would otherwise change with a power of the noise.
class FrozenGrids {
 public:
  /// Collective.
  /// @throws NumericalError if no grid can be found.
  FrozenGrids(const PricingTask& task, const Checkpoint& checkpoint);

  /// Whether a model has about the same bounds, and about as much noise in each state.
  [[nodiscard]] bool suit(const AssetModel& asset) const;

  /// Each quote's volatility from one pass on each band's grid, unchecked. Collective.
  /// @param floor  a price that is lost in the grid's error levels off at this part of the market's
  /// @throws NumericalError
  [[nodiscard]] std::vector<double> vols(const Communicator& comm, const Market& market,
                                         AssetModel asset, double floor) const;

 private:
  [[nodiscard]] bool suit_range(const Model& model, std::size_t state) const;

  GridPrices grids_;
  std::vector<Range> domain_;
  std::vector<double> noises_;
};

}  // namespace fisherflow
