#pragma once

#include <memory>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// The projection filter that predicts with CVODE on the projected equation, in any kind of family.
/// @throws InputError if the family cannot be used on the model.
[[nodiscard]] std::unique_ptr<Filter> make_flow_filter(const FilterProblem& problem,
                                                       const FamilyOptions& family);

}  // namespace fisherflow
