#pragma once

#include <cstddef>

#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// Gauss's rule on [-1, 1] for the weight (1 + u)^b (1 - u)^a, divided by that weight: it is exact
/// for the weight times a polynomial. Both powers exceed -1, and `count` is at least 2.
[[nodiscard]] Rule gauss_jacobi(std::size_t count, double b, double a);

}  // namespace fisherflow
