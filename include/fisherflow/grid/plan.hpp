#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "fisherflow/grid/coordinate.hpp"

namespace fisherflow {

/// How an axis of the grid ends.
enum class End {
  far,  ///< The box stops inside the domain. Mass that crosses is lost, and counted.
  periodic,
  wall,             ///< Reflecting, with a node on the wall.
  absorbing_wall,   ///< The node on the wall is a sink: it collects mass and gives none back.
  mirror,           ///< Reflecting where the noise vanishes, half a cell from the first node.
  absorbing_mirror  ///< The same, with a sink node beyond the edge.
};

[[nodiscard]] inline bool is_wall(End end) {
  return end == End::wall || end == End::absorbing_wall;
}
[[nodiscard]] inline bool is_mirror(End end) {
  return end == End::mirror || end == End::absorbing_mirror;
}
[[nodiscard]] inline bool has_sink(End end) {
  return end == End::absorbing_wall || end == End::absorbing_mirror;
}

struct AxisPlan {
  /// Increasing values of the axis's `Coordinate`, from one end of the box to the other. Equal
  /// numbers of cells lie between neighbours, after smoothing.
  std::vector<double> knots;
  std::array<End, 2> ends{};
  std::size_t points = 0;

  /// Whether to damp the shortest waves, which drift excites where diffusion is too weak.
  bool damped = false;

  /// The fewest points that the closures at its ends need.
  [[nodiscard]] std::size_t least_points() const;

  /// The fewest that leave room for a coarser grid to check against.
  [[nodiscard]] std::size_t least_checked_points() const { return least_points() * 4 / 3; }
};

/// Box, maps and points: all that is chosen before a grid is solved. An optimiser can freeze one.
using GridPlan = std::vector<AxisPlan>;

[[nodiscard]] double count_points(const GridPlan& plan);

/// The same box and maps with `factor` times the points on each axis.
[[nodiscard]] GridPlan rescaled(GridPlan plan, double factor);

}  // namespace fisherflow
