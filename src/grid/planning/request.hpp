#pragma once

#include <string>
#include <vector>

#include "fisherflow/grid/solve.hpp"
#include "grid/planning/planner.hpp"

// What a user's options ask of a grid, and whether it can be had.
namespace fisherflow {

/// @throws InputError if the problem or the options are beyond the grid.
void check_request(const Problem& problem, const GridOptions& options);

/// A logarithmic coordinate cannot hold a point on its edge. Drift alone carries that point in, as
/// it would from a wall.
[[nodiscard]] Problem with_walls_at_start(Problem problem);

/// The plan with the given points, if there are any.
/// @throws InputError if they are too few.
[[nodiscard]] GridPlan with_points(GridPlan plan, const Model& model,
                                   const std::vector<std::size_t>& points);

/// With fixed points, the box is made for the accuracy that they can give.
[[nodiscard]] double working_tolerance(const Planner& planner, const GridOptions& options);

/// The coarser grid that is solved beside a plan's, to estimate its error.
[[nodiscard]] GridPlan companion(const GridPlan& plan);

/// Whether the result will hold the full density.
[[nodiscard]] bool keeps_density(const Problem& problem, const GridOptions& options,
                                 const GridPlan& plan);

/// What the plan would take, if that is too much; otherwise empty. Collective.
[[nodiscard]] std::string shortage(const Communicator& comm, const Problem& problem,
                                   const GridOptions& options, const GridPlan& plan);

/// The grid that the forecast asks for.
/// @throws InputError if the problem or the options are beyond the grid.
[[nodiscard]] GridPlan first_plan(const Problem& problem, const GridOptions& options);

/// Bytes, over all ranks, that a trial of the plan takes.
[[nodiscard]] double memory_needed(const Problem& problem, const GridPlan& plan);

/// As in "48 x 32".
[[nodiscard]] std::string shape_text(const GridPlan& plan);

}  // namespace fisherflow
