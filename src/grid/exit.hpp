#pragma once

#include "grid/trial/measure.hpp"

namespace fisherflow {

/// What becomes of the initial law under absorption.
struct Exit {
  Field occupation;
  Field final_masses;
  Profiles time_spent{};  ///< The marginals of the occupation, as fractions of the mean time.
  double mean_time = 0.0;
  double lost = 0.0;  ///< The mass that leaves through far ends.
};

/// Overwrites the solver's masses. Collective.
[[nodiscard]] Exit find_exit(GridSolver& solver, Gauge& gauge);

}  // namespace fisherflow
