#pragma once

#include "fisherflow/projection/flow.hpp"

// The SDE that has the model's noise, and whose law is exactly the projected density. It takes one
// or two states, and a model that keeps its mass.
namespace fisherflow {

/// Its drift at the time of `state`, with a row for each state. Where the density has no mass it
/// is the model's drift.
/// @throws InputError if there is no such SDE for this model.
[[nodiscard]] Matrix designed_drift(const Model& model, const FlowState& state,
                                    const Matrix& points);

/// The problem with that drift and with the projected start, for sampling paths.
/// @throws InputError as above, or NumericalError if the projection fails.
[[nodiscard]] Problem designed_problem(const Problem& problem, const FamilyOptions& family);

}  // namespace fisherflow
