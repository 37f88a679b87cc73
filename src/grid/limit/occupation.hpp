#pragma once

#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// The integral of the masses over all later time, under absorption. Its sum is the mean time left
/// until exit, and L of it is what each sink has yet to take. Collective.
[[nodiscard]] Field occupation(GridSolver& solver);

}  // namespace fisherflow
