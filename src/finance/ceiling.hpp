#pragma once

#include "fisherflow/finance/market.hpp"

namespace fisherflow {

/// The model with the variance rate of the asset's logarithm, taken at the spot, bent under a
/// `ceiling`. The asset's drift stays as it is.
///
/// A lognormal volatility, as in SABR, reaches thousands of times its start with a probability that
/// still counts, and its square sets the cost of a step. But a price that cannot go below zero has
/// long gone there on such paths, however much more noise it gets. Any other model is unchanged.
[[nodiscard]] Model under_ceiling(const AssetModel& asset, double ceiling);

}  // namespace fisherflow
