#pragma once

#include <span>
#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// A set that the drift alone leads to: a well, or a cycle. Mass collects there in the long run,
/// however high a barrier lies before it.
struct Attractor {
  std::vector<double> point;  ///< One of its points.
  std::vector<double> lower;  ///< The box around it.
  std::vector<double> upper;
};

struct AttractorSearch {
  double t = 0.0;  ///< The drift is frozen at this time.
  std::span<const double> centre;
  std::span<const double> widths;  ///< Of the density; a tenth of one counts as no distance.
  double duration = 0.0;           ///< How long the drift is followed.
};

/// Follows the drift from points up to 1000 widths from the centre, along each axis. An attractor
/// is listed for each point that reaches it.
[[nodiscard]] std::vector<Attractor> find_attractors(const Model& model,
                                                     const AttractorSearch& search);

}  // namespace fisherflow
