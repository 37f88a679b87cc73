#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "fisherflow/grid/axis.hpp"

namespace fisherflow {

/// The length of cell that is wanted at each value of an axis's coordinate. It must vary slowly.
using Spacing = std::function<double(double)>;

/// The nearest value of a coordinate that lies in its range, and whose state does not overflow.
[[nodiscard]] inline double within_range(const Coordinate& coordinate, double y) {
  const double limit = coordinate.is_logarithmic() ? 300.0 : INFINITY;
  return std::clamp(std::clamp(y, -limit, limit), coordinate.end(0), coordinate.end(1));
}

/// The length of the cell at a node, in the axis's coordinate.
[[nodiscard]] inline double cell_length(const Axis& axis, int node) {
  return (axis.coordinate_at(node + 0.25) - axis.coordinate_at(node - 0.25)) * 2.0;
}

/// An axis from `lower` to `upper`, cut to the range, whose cells follow `spacing`.
[[nodiscard]] AxisPlan lay_axis(const Range& range, double lower, double upper,
                                const Spacing& spacing, double tolerance);

/// The largest spacing that keeps below `lengths` at the increasing `places`, and grows slowly
/// enough for a map of order 8.
[[nodiscard]] Spacing graded_spacing(const Range& range, std::vector<double> places,
                                     std::vector<double> lengths, double tolerance);

}  // namespace fisherflow
