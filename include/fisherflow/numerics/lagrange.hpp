#pragma once

#include <cstddef>
#include <span>

namespace fisherflow {

/// The polynomial that is 1 at `nodes[j]` and 0 at the other nodes, at x.
[[nodiscard]] inline double lagrange_weight(std::span<const double> nodes, std::size_t j,
                                            double x) {
  double weight = 1.0;
  for (std::size_t k = 0; k < nodes.size(); ++k) {
    if (k != j) weight *= (x - nodes[k]) / (nodes[j] - nodes[k]);
  }
  return weight;
}

}  // namespace fisherflow
