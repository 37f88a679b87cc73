#pragma once

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// Whether the drift has two wells that a usual datum does not tell apart. Mass that crosses over
/// then stays, as a small bump far from the rest.
[[nodiscard]] bool has_confusable_wells(const FilterProblem& problem, const Observations& data);

}  // namespace fisherflow
