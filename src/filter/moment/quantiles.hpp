#pragma once

#include <optional>
#include <span>

#include "filter/moment/member/nodes.hpp"

namespace fisherflow::moment {

/// Writes the z of a smooth density in one state at each of the increasing `levels`, from the
/// masses of its nodes alone, to about 1e-4.
/// @return false if the nodes are too coarse for that, or a level lies too far out
[[nodiscard]] bool node_quantiles(const NodeSet& nodes, const NodeDensity& density,
                                  double roughness, std::span<const double> levels,
                                  std::span<double> z);

}  // namespace fisherflow::moment
