#pragma once

#include <vector>

#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// The mass that has reached nodes where a coefficient is undefined. It stays there.
struct StrandedMass {
  double mass = 0.0;

  // The node that holds the most of it, and when its coefficient was first undefined.
  std::vector<double> point{};
  double time = 0.0;

  /// Whether another grid finds about as much, so that it is the model's doing and no ripple.
  [[nodiscard]] bool agrees_with(const StrandedMass& other) const;
};

/// Collective, and the same on every rank.
[[nodiscard]] StrandedMass stranded_mass(const GridSolver& solver);

}  // namespace fisherflow
