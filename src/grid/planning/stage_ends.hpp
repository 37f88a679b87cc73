#pragma once

#include <vector>

#include "grid/planning/planner.hpp"

namespace fisherflow {

/// Whether masses can be interpolated to and from the plan at full order.
[[nodiscard]] bool can_regrid(const GridPlan& plan);

/// The increasing times at which a solve should change its grid, and then its end. A density that
/// travels or spreads over many of its own widths is far cheaper on several grids than on one.
[[nodiscard]] std::vector<double> stage_ends(const Problem& problem, const Planner& planner,
                                             double tolerance);

/// One grid that is everywhere about as fine as the finest of the given ones.
/// @param grids  the axes of each
[[nodiscard]] GridPlan covering_plan(const Model& model,
                                     const std::vector<std::vector<Axis>>& grids, double tolerance);

}  // namespace fisherflow
