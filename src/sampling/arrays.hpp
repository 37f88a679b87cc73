#pragma once

#include <cstddef>
#include <span>

namespace fisherflow {

/// y += a x.
inline void add_scaled(std::span<double> y, double a, std::span<const double> x) {
#pragma omp simd
  for (std::size_t k = 0; k < y.size(); ++k) y[k] += a * x[k];
}

}  // namespace fisherflow
