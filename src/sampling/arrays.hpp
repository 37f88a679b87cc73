#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// y += a x.
inline void add_scaled(std::span<double> y, double a, std::span<const double> x) {
#pragma omp simd
  for (std::size_t k = 0; k < y.size(); ++k) y[k] += a * x[k];
}

/// y += a x, with an `a` for each entry.
inline void add_product(std::span<double> y, std::span<const double> a, std::span<const double> x) {
#pragma omp simd
  for (std::size_t k = 0; k < y.size(); ++k) y[k] += a[k] * x[k];
}

/// The places of the values that are not above zero. It has no branch to mispredict.
inline void find_nonpositive(std::span<const double> values, std::vector<std::size_t>& places) {
  places.resize(values.size());
  std::size_t count = 0;
  for (std::size_t k = 0; k < values.size(); ++k) {
    places[count] = k;
    count += values[k] <= 0.0 ? 1 : 0;
  }
  places.resize(count);
}

/// to[k] = from[places[k]].
inline void gather(std::span<const double> from, std::span<const std::size_t> places,
                   std::span<double> to) {
  for (std::size_t k = 0; k < places.size(); ++k) to[k] = from[places[k]];
}

inline void gather(const Matrix& from, std::span<const std::size_t> columns, Matrix& to) {
  to.reshape(from.rows(), columns.size());
  for (std::size_t i = 0; i < from.rows(); ++i) gather(from.row(i), columns, to.row(i));
}

/// to[places[k]] = from[k].
inline void scatter(std::span<const double> from, std::span<const std::size_t> places,
                    std::span<double> to) {
  for (std::size_t k = 0; k < places.size(); ++k) to[places[k]] = from[k];
}

inline void scatter(const Matrix& from, std::span<const std::size_t> columns, Matrix& to) {
  for (std::size_t i = 0; i < from.rows(); ++i) scatter(from.row(i), columns, to.row(i));
}

}  // namespace fisherflow
