#pragma once

#include <vector>

#include "fisherflow/grid/axis.hpp"

namespace fisherflow {

/// An estimate of how much of an integral would lie past one end of an axis, given the magnitude of
/// its part at each node. Zero unless that end is a far one.
[[nodiscard]] double beyond_end(const Axis& axis, const std::vector<double>& profile, int side);

}  // namespace fisherflow
