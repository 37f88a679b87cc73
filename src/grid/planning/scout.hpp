#pragma once

#include <vector>

#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// Roughly where some of the mass is at one time, along one state's `Coordinate`.
struct Sighting {
  double centre = 0.0;
  double previous = 0.0;  ///< The centre at the sighting before: mass has passed in between.
  double spread = 0.0;    ///< The standard deviation.
  double detail = 0.0;    ///< The length that the grid must resolve there.

  /// |drift| / diffusion, which times a cell's length is its Peclet number.
  double steepness = 0.0;

  /// How many times paths have crossed the spread by then, and so had a chance to leave the box.
  double turnover = 0.0;
};

/// A cheap forecast of the solution, for planning the first grid: the mean and covariance of each
/// bump of the start, under a Gaussian closure. One list for each state.
[[nodiscard]] std::vector<std::vector<Sighting>> scout(const Problem& problem);

}  // namespace fisherflow
