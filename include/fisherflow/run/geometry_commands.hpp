#pragma once

#include <string>

#include "fisherflow/run/command.hpp"

// The commands whose case has no [model]. They are collective, and ignore the context's problem.
namespace fisherflow {

/// Follows a flow on a finite space, or describes a graphical model. Writes /flow or /graph.
[[nodiscard]] Outcome run_flow(const Context& context);

/// Writes /geodesic.
[[nodiscard]] Outcome run_geodesic(const Context& context);

/// Fits a family to samples, and writes /fit.
[[nodiscard]] Outcome run_fit(const Context& context);

/// Solves a master equation and its projections, and writes /grid, /projection and /study.
[[nodiscard]] Outcome run_master_study(const Context& context);

}  // namespace fisherflow
