#pragma once

#include "fisherflow/geometry/parametric.hpp"

namespace fisherflow {

struct CollocatedGeodesic {
  ExactGeodesic curve;  ///< It refers to the family.
  double change = 0.0;  ///< Under the last refinement.
};

/// The geodesic between two ends, by Chebyshev collocation and Newton's method, while the far end
/// moves out from the near one in steps as long as converge.
///
/// @param needs_points  false if only the length will be read
/// @throws NumericalError if none is found.
[[nodiscard]] CollocatedGeodesic collocate(const ParametricFamily& family, const Ends& ends,
                                           Connection connection, double tolerance,
                                           bool needs_points);

}  // namespace fisherflow
