#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "grid/limit/modes.hpp"

namespace fisherflow {

/// Gives modes row-major on the product of two axes. They are not normalised.
using CollocatedModes =
    std::function<std::vector<Mode>(const std::vector<std::vector<double>>& axes)>;

/// The slowest modes of a model in the plane, without the constant, from a few hundred Chebyshev
/// nodes.
///
/// @param box   for each state, points from one end to the other. No condition is imposed there, so
///               paths must be unlikely to come near.
/// @param share  of each side, about its middle, on which the densities lie
/// @return empty unless each mode satisfies its equation well on that part
[[nodiscard]] CollocatedModes collocate_modes(const Model& model,
                                              const std::vector<std::vector<double>>& box,
                                              double share, std::size_t count);

}  // namespace fisherflow
