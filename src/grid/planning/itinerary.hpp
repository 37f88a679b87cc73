#pragma once

#include <vector>

#include "grid/planning/planner.hpp"

namespace fisherflow {

/// Whether masses can be interpolated to and from the plan at full order.
[[nodiscard]] bool can_regrid(const GridPlan& plan);

/// One stage of a solve, as it is foreseen.
struct Leg {
  double from = 0.0;
  double to = 0.0;
  std::vector<double> velocity{};  ///< At which its grid slides along each state.
  double claim = 1.0;              ///< Its share of the tolerance, relative to the other legs'.
};

/// The stages in which to follow a density that travels or spreads over many of its own widths.
/// Empty if one fixed grid is about as cheap.
[[nodiscard]] std::vector<Leg> itinerary(const Problem& problem, const Planner& planner,
                                         double tolerance);

/// The part of the problem that falls to a leg, in the coordinates y = x - velocity (t - from).
[[nodiscard]] Problem problem_on(Problem problem, const Leg& leg);

/// One grid that is everywhere about as fine as the finest of the given ones.
/// @param grids  the axes of each
[[nodiscard]] GridPlan covering_plan(const Model& model,
                                     const std::vector<std::vector<Axis>>& grids, double tolerance);

}  // namespace fisherflow
