#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// The cells of one axis of a mesh, in its state's `Coordinate`. They are equal, or else graded:
/// equal in u, where the coordinate is a centre plus a multiple of sinh(u).
struct Extent {
  double lower = 0.0;
  double upper = 0.0;
  std::uint32_t points = 0;

  /// |u| at each end, in 1024ths. Checkpoints up to 0.2 have zeros here, from a longer `points`.
  std::array<std::uint16_t, 2> flare{};

  [[nodiscard]] bool is_graded() const { return flare[0] + flare[1] > 0; }

  /// The shortest.
  [[nodiscard]] double cell() const;

  /// The coordinate at a place, which counts cells from `lower`, and the inverse. Both go on
  /// beyond the ends.
  [[nodiscard]] double at(double place) const;
  [[nodiscard]] double place_of(double y) const;

  /// As `AxisPlan::knots`.
  [[nodiscard]] std::vector<double> knots() const;

  /// The same grading between two places, on `share` times as many cells.
  [[nodiscard]] Extent part(double first, double last, double share) const;

  friend auto operator<=>(const Extent&, const Extent&) = default;
};

/// One for each state.
using Extents = std::vector<Extent>;

/// Where nearly all of a density lies on an axis, and so where its cells must be short.
struct Core {
  double centre = 0.0;
  double half_width = 0.0;

  /// Widens it to hold another too.
  void cover(const Core& other);
};

/// Whether an extent stops inside the domain on a side.
[[nodiscard]] bool is_far(const Range& range, const Extent& extent, int side);

/// The smallest extent, of a few that recur, that holds an interval with cells of about `cell`.
/// @param block  its ends are multiples of so many cells
[[nodiscard]] Extent lay_extent(const Range& range, double lower, double upper, double cell,
                                double block = 4.0);

/// For a state without bounds: cells of `cell` in the core, which grow with the distance beyond it.
[[nodiscard]] Extent lay_graded_extent(const Core& core, double lower, double upper, double cell);

}  // namespace fisherflow
