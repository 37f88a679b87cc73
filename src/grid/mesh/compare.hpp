#pragma once

#include <optional>
#include <vector>

#include "grid/trial/measure.hpp"

namespace fisherflow {

/// The L1 distance between the densities of two grids on the same box and maps. The finer one is
/// interpolated to the nodes of the coarser. Both layouts must outlive it. Collective.
class Comparison {
 public:
  Comparison(const Layout& fine, const Layout& coarse);

  [[nodiscard]] double distance(Field& fine, const Field& coarse) const;

 private:
  const Layout& fine_;
  const Layout& coarse_;
  std::vector<std::vector<NodeWeights>> weights_;  ///< For each state and owned coarse node.
  Box source_;                                     ///< The fine nodes that they read.
  std::optional<Gather> gather_;
};

/// For each state, the magnitude of the density's eighth difference along its axis, summed over the
/// others. The local error is proportional to it. Collective.
[[nodiscard]] Profiles roughness(const Layout& layout, Field& masses);

}  // namespace fisherflow
