#pragma once

#include "fisherflow/projection/flow.hpp"

// A family does not see where its density is below about 1e-9 of the peak. So it never crosses a
// high barrier, which the true density does in the long run.
namespace fisherflow {

[[nodiscard]] inline FlowState reach(Flow& flow, double t) {
  flow.advance_to(t);
  return flow.state();
}

/// Whether the limit of a model in one or two states owes nothing to the way there: no mass is
/// lost, no coefficient changes, and noise reaches every direction, by itself or through the drift.
[[nodiscard]] bool forgets_its_past(const Model& model);

/// The state at an infinite time.
/// @throws NumericalError if there is none, or if it may lie beyond a barrier and cannot be found.
[[nodiscard]] FlowState limit(const Model& model, Flow& flow);

/// @throws NumericalError if the run is so long that mass may have crossed to a well of the drift
///         which the density leaves empty.
void require_one_basin(const Model& model, const FlowState& state);

}  // namespace fisherflow
