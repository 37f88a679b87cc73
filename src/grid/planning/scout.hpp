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

  double time = 0.0;
};

/// One list for each state.
using Sightings = std::vector<std::vector<Sighting>>;

/// A cheap forecast of the solution, for planning the first grid: the mean and covariance of each
/// bump of the start, under a Gaussian closure.
/// @param times  at which to look, beside some of the outputs
[[nodiscard]] Sightings scout(const Problem& problem, std::vector<double> times = {});

/// Lets the detail be coarser before the first output: what is too fine for the grid has faded by
/// then.
[[nodiscard]] Sightings faded(Sightings sightings, double first_output);

}  // namespace fisherflow
