#pragma once

#include "fisherflow/geometry/parametric.hpp"
#include "numerics/dense.hpp"

// Fisher-Rao geodesics that need no differential equation.
namespace fisherflow {

/// Between two pairs (location, scale), under the metric (A dm^2 + B ds^2) / s^2.
[[nodiscard]] ExactGeodesic hyperbolic_geodesic(double location_weight, double scale_weight,
                                                const Ends& ends);

/// The symmetric matrix whose lower triangle follows `size` other entries, by rows.
[[nodiscard]] MatrixXd unpack_covariance(std::span<const double> theta, long size);
void pack_normal(const VectorXd& mean, const MatrixXd& covariance, std::span<double> theta);

/// Between two normal laws in `size` variables.
/// @throws NumericalError if rounding hides the shortest one.
[[nodiscard]] ExactGeodesic normal_geodesic(long size, const Ends& ends);

}  // namespace fisherflow
