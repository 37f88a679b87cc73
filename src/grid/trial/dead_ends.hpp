#pragma once

#include <string>

#include "fisherflow/grid/solver.hpp"

// Causes for which no finer grid would find the limit. Each is empty where it does not hold.
namespace fisherflow {

/// For a model without absorption: a state that nothing holds back.
[[nodiscard]] std::string describe_wandering(const GridSolver& solver);

/// In two or three states: a `rate` of exit, or of passage between wells, that is too low to find.
/// Collective.
/// @param error  this grid's estimate
[[nodiscard]] std::string describe_slowness(GridSolver& solver, double rate, double error,
                                            double tolerance);

}  // namespace fisherflow
