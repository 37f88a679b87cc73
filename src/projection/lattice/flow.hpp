#pragma once

#include <memory>

#include "fisherflow/model/chart.hpp"
#include "fisherflow/projection/flow.hpp"

namespace fisherflow {

/// The coordinates of the tamed family in three or more states, in which each is unbounded.
[[nodiscard]] std::shared_ptr<const Chart> open_chart(const Problem& problem);

[[nodiscard]] std::unique_ptr<Flow> make_lattice_flow(const Problem& problem,
                                                      const FamilyOptions& family);

}  // namespace fisherflow
