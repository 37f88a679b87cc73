#pragma once

#include <vector>

#include "fisherflow/filter/filter.hpp"

// What the formulas of a problem say about its posteriors.
namespace fisherflow {

/// Whether the drift is affine, and the noise free of the state.
[[nodiscard]] bool is_linear(const Model& model);

/// Whether it is, and the domain is the whole space.
[[nodiscard]] bool keeps_gaussians(const Model& model);

/// Whether every posterior is Gaussian, so that Kalman's filter is exact.
[[nodiscard]] bool stays_gaussian(const FilterProblem& problem);

/// Whether the method is then Kalman's filter: every member of the tamed family is that Gaussian.
[[nodiscard]] bool reduces_to_kalman(const FilterProblem& problem, const FilterMethod& method);

/// Whether the drift, the noise or the likelihood jumps with the state.
[[nodiscard]] bool has_jumps(const FilterProblem& problem);

/// Whether some state has no noise of its own, as an oscillator's position has none.
[[nodiscard]] bool has_noiseless_state(const Model& model);

/// Whether noise reaches each state, directly or through the drift.
[[nodiscard]] std::vector<bool> stirred_states(const std::vector<Expr>& drift,
                                               const ExprMatrix& diffusion);

}  // namespace fisherflow
