#pragma once

#include <array>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// A function's value and its first two derivatives.
using Jet = std::array<double, 3>;

/// The increasing map x = g(y) that makes a state's noise regular at the edges of its range.
///
/// Where the squared noise goes as s^p at distance s from an edge, s = y^(2 / (2 - p)) for p < 2.
/// The backward equation is then even in y, so the edge acts as a mirror. For p >= 2, s = exp(y),
/// and the edge lies at infinity. At walls and open sides the map is the identity.
class Coordinate {
 public:
  explicit Coordinate(const Range& range);

  [[nodiscard]] Jet state(double y) const;

  /// The inverse map. Beyond the range it gives the nearer end.
  [[nodiscard]] double of_state(double x) const;

  /// The end of y's range on side 0 (lower) or 1 (upper); it may be infinite.
  [[nodiscard]] double end(int side) const { return ends_.at(side); }

  /// The exponent of y at a mirror; 0 if that side is none.
  [[nodiscard]] double mirror_power(int side) const { return power_.at(side); }

  [[nodiscard]] bool is_logarithmic() const { return logarithmic_[0] || logarithmic_[1]; }

 private:
  [[nodiscard]] bool is_mapped(int side) const;

  /// The logarithm of the distance to an edge or, with two edges, of the ratio of the distances.
  [[nodiscard]] Jet log_distance(double y) const;

  std::array<double, 2> bounds_;
  std::array<double, 2> ends_;
  std::array<double, 2> power_{};
  std::array<bool, 2> logarithmic_{};
};

[[nodiscard]] inline const Side& side_of(const Range& range, int side) {
  return side == 0 ? range.lower : range.upper;
}

}  // namespace fisherflow
