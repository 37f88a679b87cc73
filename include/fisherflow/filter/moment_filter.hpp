#pragma once

#include <memory>
#include <optional>
#include <string>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// Settings of the moment-matching filter. Zero stands for the default of the degree.
struct MomentFilterOptions {
  double taming = 0.0;     ///< The z beyond which the statistics grow no faster than z^2.
  double reach = 0.0;      ///< The radius, in z, of the ball that holds the nodes.
  double tolerance = 0.0;  ///< Of a substep, relative to the variance that its noise adds.
};

/// The default tolerance of a substep: well below the error of the family.
[[nodiscard]] double moment_step_tolerance(std::size_t degree);

/// Why `make_moment_filter` cannot take the problem or the method's family; nothing if it can.
[[nodiscard]] std::optional<std::string> moment_filter_obstacle(const FilterProblem& problem,
                                                                const FilterMethod& method);

/// About how many substeps the filter takes from one datum to the next, judged near the start.
[[nodiscard]] double moment_substeps(const FilterProblem& problem);

/// The projection filter on the tamed family, which predicts by moving its nodes and matching
/// their moments. docs/moment-filter.md describes the method.
/// @throws InputError with the cause if the problem or the family does not suit it.
[[nodiscard]] std::unique_ptr<Filter> make_moment_filter(const FilterProblem& problem,
                                                         const FilterMethod& method,
                                                         const MomentFilterOptions& options = {});

}  // namespace fisherflow
