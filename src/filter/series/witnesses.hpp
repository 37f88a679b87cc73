#pragma once

#include <vector>

#include "filter/series/run.hpp"

namespace fisherflow {

/// The filters that a member is compared with, in the order in which to try them. Empty if it is
/// exact, or is not to be checked.
[[nodiscard]] std::vector<FilterMethod> witnesses_of(const Series& series,
                                                     const FilterMethod& method);

}  // namespace fisherflow
