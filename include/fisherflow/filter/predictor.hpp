#pragma once

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// The predictor that a projection filter will use: the one asked for, or else the cheaper of those
/// that can take the problem.
[[nodiscard]] PredictorKind chosen_predictor(const FilterProblem& problem,
                                             const FilterMethod& method);

}  // namespace fisherflow
