#pragma once

#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// Puts `variables` in the place of the states in each formula of the model, and in the asset's.
void substitute_states(Model& model, Expr& asset, const std::vector<Expr>& variables);

/// Rewrites a model that starts from a point, and the asset with it, for each state that moves on
/// its own with little noise, as a variance does under a small volatility of variance. If the noise
/// cannot show in any price, the state becomes a formula in t. If the state travels many times its
/// spread, it is measured from its own path, so that a grid need not cover that distance.
void follow_quiet_states(Model& model, Expr& asset, double end);

}  // namespace fisherflow
