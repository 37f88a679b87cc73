#pragma once

#include <functional>
#include <vector>

#include "numerics/dense.hpp"

namespace fisherflow {

/// A log-density at the columns of z, which are two or three coordinates in which its main peak is
/// near 0 and about 1 wide. It is minus infinity where it is not defined.
using LogHeights = std::function<VectorXd(const MatrixXd& z)>;

struct FarPeak {
  VectorXd z;
  double height = 0.0;
};

/// Other peaks, up to 1e8 widths away. Even one that is far too narrow to be hit makes the
/// logarithm rise along the rays that pass near it, and it is climbed from there.
[[nodiscard]] std::vector<FarPeak> far_peaks(const LogHeights& heights, Eigen::Index variables);

}  // namespace fisherflow
