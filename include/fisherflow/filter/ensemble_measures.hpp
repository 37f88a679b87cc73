#pragma once

#include <cstddef>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// The probability that a state is below `x`, in one pass over a cloud whose values of that state
/// are either scattered or the nodes of a smoothly mapped rule.
[[nodiscard]] double probability_below(const Cloud& cloud, std::size_t state, double x);

/// The direction of the mean of a periodic state on its circle, as a value within its range.
[[nodiscard]] double circular_mean(const Cloud& cloud, std::size_t state, const Range& range);

/// sqrt(1 - integral of sqrt(p q)), where `truth` has the weights and the logarithms of p, and
/// `log_density` holds log q at the same points.
[[nodiscard]] double hellinger_distance(const Cloud& truth, std::span<const double> log_density);

/// The same between two normal laws. 1 if only the truth's covariance is regular, and NaN if it is
/// not.
[[nodiscard]] double normal_hellinger_distance(const Moments& truth, const Moments& other);

/// The mean square of the differences of two covariances, each entry in units of the truth's two
/// standard deviations.
[[nodiscard]] double squared_covariance_error(const Matrix& truth, const Matrix& other);

}  // namespace fisherflow
