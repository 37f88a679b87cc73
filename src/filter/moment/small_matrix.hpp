#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <type_traits>

#include "fisherflow/filter/method.hpp"

// Vectors and matrices of up to four states. Each function reads only the first d rows and columns,
// so that inside `with_dimension` one state costs one multiplication.
namespace fisherflow::moment {

using Point = std::array<double, max_filter_dimension>;
using SmallMatrix = std::array<Point, max_filter_dimension>;

/// Calls `work` with d as a constant of the compiler's.
template <class Work>
decltype(auto) with_dimension(std::size_t d, const Work& work) {
  if (d == 1) return work(std::integral_constant<std::size_t, 1>{});
  if (d == 2) return work(std::integral_constant<std::size_t, 2>{});
  if (d == 3) return work(std::integral_constant<std::size_t, 3>{});
  return work(std::integral_constant<std::size_t, 4>{});
}

template <class Entry>
[[nodiscard]] inline SmallMatrix matrix_of(auto d, const Entry& entry) {
  SmallMatrix a{};
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) a[i][j] = entry(i, j);
  }
  return a;
}

[[nodiscard]] inline SmallMatrix identity(auto d) {
  return matrix_of(d, [](std::size_t i, std::size_t j) { return i == j ? 1.0 : 0.0; });
}

[[nodiscard]] inline double dot(auto d, const Point& a, const Point& b) {
  double sum = a[0] * b[0];
  for (std::size_t i = 1; i < d; ++i) sum += a[i] * b[i];
  return sum;
}

/// a x + b.
[[nodiscard]] inline Point times(auto d, const SmallMatrix& a, const Point& x, Point b = {}) {
  for (std::size_t i = 0; i < d; ++i) b[i] += dot(d, a[i], x);
  return b;
}

[[nodiscard]] inline SmallMatrix times(auto d, const SmallMatrix& a, const SmallMatrix& b) {
  return matrix_of(d, [&](std::size_t i, std::size_t j) {
    double sum = a[i][0] * b[0][j];
    for (std::size_t k = 1; k < d; ++k) sum += a[i][k] * b[k][j];
    return sum;
  });
}

/// a s a^T + q.
[[nodiscard]] inline SmallMatrix sandwich(auto d, const SmallMatrix& a, const SmallMatrix& s,
                                          const SmallMatrix& q = {}) {
  const SmallMatrix left = times(d, a, s);
  return matrix_of(d,
                   [&](std::size_t i, std::size_t j) { return q[i][j] + dot(d, left[i], a[j]); });
}

struct MeanAndCovariance {
  Point mean{};
  SmallMatrix covariance{};
};

/// y = origin + lower z, where `lower` is triangular and `inverse` is its inverse.
struct Frame {
  Point origin{};
  SmallMatrix lower{};
  SmallMatrix inverse{};

  /// In y, from those in z.
  [[nodiscard]] MeanAndCovariance carry(auto d, const MeanAndCovariance& z) const {
    return {times(d, lower, z.mean, origin), sandwich(d, lower, z.covariance)};
  }

  [[nodiscard]] double log_volume(std::size_t d) const {
    double sum = 0.0;
    for (std::size_t i = 0; i < d; ++i) sum += std::log(lower[i][i]);
    return sum;
  }

  [[nodiscard]] bool is_finite(auto d) const {
    double sum = 0.0;
    for (std::size_t i = 0; i < d; ++i) sum += origin[i] + lower[i][i] + inverse[i][i];
    return std::isfinite(sum);
  }
};

/// The frame in which a law has mean 0 and covariance I. A direction without variance gets the
/// least that rounding leaves visible.
[[nodiscard]] inline Frame frame_of(auto d, const MeanAndCovariance& law) {
  constexpr double least_share = 1e-13;     // Of a state's variance, given the earlier states.
  constexpr double least_relative = 1e-22;  // Of its squared mean.
  constexpr double least_variance = 1e-200;
  Frame frame{law.mean};
  SmallMatrix& l = frame.lower;
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      double rest = law.covariance[i][j];
      for (std::size_t k = 0; k < j; ++k) rest -= l[i][k] * l[j][k];
      if (j < i) {
        l[i][j] = rest * frame.inverse[j][j];
      } else {
        const double least = least_share * law.covariance[i][i] +
                             least_relative * law.mean[i] * law.mean[i] + least_variance;
        l[i][i] = std::sqrt(std::max(rest, least));
      }
    }
    frame.inverse[i][i] = 1.0 / l[i][i];
    for (std::size_t j = 0; j < i; ++j) {
      double sum = 0.0;
      for (std::size_t k = j; k < i; ++k) sum += l[i][k] * frame.inverse[k][j];
      frame.inverse[i][j] = -sum * frame.inverse[i][i];
    }
  }
  return frame;
}

}  // namespace fisherflow::moment
