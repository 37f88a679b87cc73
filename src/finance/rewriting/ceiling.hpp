#pragma once

#include "fisherflow/finance/market.hpp"

namespace fisherflow {

/// The model with the asset's noise bent under a `ceiling`, and the asset's drift as it was.
///
/// A lognormal volatility, as in SABR, reaches thousands of times its start with a probability that
/// still counts, and its square sets the cost of a step. Any other model is unchanged.
///
/// A price that cannot go below zero has long gone there on such paths, however much more noise it
/// gets, so the ceiling is on the variance rate of its logarithm at the spot. Any other price has
/// gone far from the strikes, where cells are large, so its ceiling rises with the distance.
[[nodiscard]] Model under_ceiling(const AssetModel& asset, double ceiling, double life);

}  // namespace fisherflow
