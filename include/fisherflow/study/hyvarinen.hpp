#pragma once

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/grid/solve.hpp"

namespace fisherflow {

/// The integral of p |grad log p - grad log q|^2, over the nodes where the truth p stands clear of
/// its own ripples and q has a density. Collective.
[[nodiscard]] double hyvarinen_divergence(const Communicator& comm, const DensityShare& truth,
                                          const Density& q);

}  // namespace fisherflow
