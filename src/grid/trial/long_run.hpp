#pragma once

#include "grid/trial/inspector.hpp"
#include "grid/trial/trial.hpp"

// The part of a trial that concerns infinite time. Both calls overwrite the grids' masses, and are
// collective.
namespace fisherflow {

/// The stationary density or, under absorption, where the mass ends. The modes and the mean exit
/// time go to `trial`.
[[nodiscard]] Finding inspect_limit(GridPair& grids, Inspector& inspector,
                                    const TrialSettings& settings, Trial& trial);

/// The mean exit time for a run with a finite end. It takes a factorisation, so it is NaN on all
/// but small grids.
[[nodiscard]] double cheap_exit_time(GridPair& grids, const Survey& survey, double tolerance);

}  // namespace fisherflow
