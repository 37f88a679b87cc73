#pragma once

#include <memory>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// Whether the method matches moments on a mesh: for one state with a wall, a circle or a
/// square-root edge that the moving nodes of `make_moment_filter` cannot follow.
[[nodiscard]] bool matches_on_mesh(const FilterProblem& problem, const FilterMethod& method);

/// That projection filter. docs/moment-filter.md describes it.
[[nodiscard]] std::unique_ptr<Filter> make_bounded_filter(const FilterProblem& problem,
                                                          std::size_t degree);

}  // namespace fisherflow
