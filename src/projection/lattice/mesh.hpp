#pragma once

#include <cstddef>
#include <optional>

#include "fisherflow/family/lattice.hpp"

namespace fisherflow {

/// The nodes and statistics of a flow in three or more states: all that a remedy may change.
struct LatticeMesh {
  LatticeShape shape;
  double taming = 0.0;
  int guesses = 0;  ///< The failures so far that no guard has explained.
};

[[nodiscard]] LatticeMesh first_mesh(std::size_t states, std::size_t degree);

/// These are unset if the lattice would be too large.
[[nodiscard]] std::optional<LatticeMesh> widened(LatticeMesh mesh, std::size_t states);
[[nodiscard]] std::optional<LatticeMesh> refined(LatticeMesh mesh, std::size_t states);

}  // namespace fisherflow
