#pragma once

#include <functional>
#include <vector>

#include "fisherflow/grid/plan.hpp"

namespace fisherflow {

/// The length of cell that is wanted at each value of an axis's coordinate. It must vary slowly.
using Spacing = std::function<double(double)>;

/// An axis from `lower` to `upper`, cut to the range, whose cells follow `spacing`.
[[nodiscard]] AxisPlan lay_axis(const Range& range, double lower, double upper,
                                const Spacing& spacing, double tolerance);

/// The largest spacing that keeps below `lengths` at the increasing `places`, and grows slowly
/// enough for a map of order 8.
[[nodiscard]] Spacing graded_spacing(const Range& range, std::vector<double> places,
                                     std::vector<double> lengths, double tolerance);

}  // namespace fisherflow
