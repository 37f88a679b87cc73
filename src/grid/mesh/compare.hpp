#pragma once

#include "grid/mesh/profiles.hpp"
#include "grid/mesh/transfer.hpp"

namespace fisherflow {

/// The L1 distance between the densities of two grids on the same box and maps. The finer one is
/// interpolated to the nodes of the coarser. Both layouts must outlive it. Collective.
class Comparison {
 public:
  Comparison(const Layout& fine, const Layout& coarse);

  [[nodiscard]] double distance(Field& fine, const Field& coarse) const;

 private:
  const Layout& coarse_;
  Transfer transfer_;
};

/// For each state, the magnitude of the density's eighth difference along its axis, summed over the
/// others. The local error is proportional to it. Collective.
[[nodiscard]] Profiles roughness(const Layout& layout, Field& masses);

}  // namespace fisherflow
