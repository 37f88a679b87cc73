#pragma once

#include <vector>

#include "fisherflow/finance/market.hpp"

// A strong correlation squeezes the density onto a ridge that runs across the grid's axes, and cuts
// one tail of the asset short. Measuring the leading state x as z = x - sum of slope_j y_j, with
// slope_j = a_xj / a_jj, takes that correlation away. In Heston's model z = x - rho v / eta.
namespace fisherflow {

/// One slope for each state; empty if the correlation is weak, or if no constant slope removes it.
[[nodiscard]] std::vector<double> helpful_shear(const AssetModel& asset);

/// The same model and asset with z in the place of the leading state. Any slopes are valid.
[[nodiscard]] AssetModel sheared(AssetModel asset, const std::vector<double>& slopes);

}  // namespace fisherflow
