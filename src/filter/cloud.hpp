#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/filter/filter.hpp"

// Summaries of weighted points.
namespace fisherflow {

/// For each of the increasing `levels`, the least value of a state at which the cloud's weights
/// add up to it.
[[nodiscard]] std::vector<double> cloud_quantiles(const Cloud& cloud, std::size_t state,
                                                  std::span<const double> levels);

[[nodiscard]] Moments cloud_moments(const Matrix& points, std::span<const double> weights);

/// By how far the entropy of a cloud with a density falls short of that of the Gaussian with its
/// covariance. Its exponential is about the Gaussian's volume over that of the peaks.
[[nodiscard]] double entropy_gap(const Cloud& cloud);

/// The lower factor of a covariance. A state that the earlier ones determine has a zero column.
/// @param room  storage to reuse
[[nodiscard]] Matrix covariance_root(const Matrix& covariance, Matrix room = {});

}  // namespace fisherflow
