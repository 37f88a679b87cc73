#pragma once

#include <vector>

#include "numerics/dense.hpp"

namespace fisherflow {

/// Of samples that have a row for each variable.
struct SampleMoments {
  explicit SampleMoments(const Matrix& samples);

  /// The mean, then a lower triangle by rows.
  [[nodiscard]] std::vector<double> with(const MatrixXd& matrix) const;

  VectorXd mean;
  MatrixXd covariance;
  MatrixXd factor;  ///< Lower triangular; empty if one variable is a linear function of others.
};

/// At most `count` of the samples, from all over the file.
[[nodiscard]] Matrix thinned(const Matrix& samples, std::size_t count);

/// The samples without those far out in a tail, which may have no moments.
[[nodiscard]] Matrix central_samples(const Matrix& samples);

/// Whether Mardia's kurtosis is no more than a normal law's.
[[nodiscard]] bool has_light_tails(const Matrix& samples, const SampleMoments& moments);

/// With a row for each sample.
[[nodiscard]] inline Eigen::Map<const MatrixXd> by_sample(const Matrix& samples) {
  return {samples.values().data(), static_cast<long>(samples.columns()),
          static_cast<long>(samples.rows())};
}

}  // namespace fisherflow
