#pragma once

#include <memory>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

// What `make_filter` chooses from. Each throws InputError if it cannot take the problem.

[[nodiscard]] std::unique_ptr<Filter> make_projection_filter(const FilterProblem& problem,
                                                             const FilterMethod& method);
[[nodiscard]] std::unique_ptr<Filter> make_grid_filter(const FilterProblem& problem,
                                                       const FilterMethod& method);
[[nodiscard]] std::unique_ptr<Filter> make_particle_filter(const FilterProblem& problem,
                                                           const FilterMethod& method);

/// The extended or the unscented Kalman filter.
[[nodiscard]] std::unique_ptr<Filter> make_kalman_filter(const FilterProblem& problem,
                                                         const FilterMethod& method);

}  // namespace fisherflow
