#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <vector>
#include <xsimd/xsimd.hpp>

#include "filter/moment/small_matrix.hpp"

// Arrays over nodes, and the SIMD loops that run along them. All lanes belong to one path.
namespace fisherflow::moment {

using Lanes = xsimd::batch<double>;
inline constexpr std::size_t width = Lanes::size;

/// Loops take this many rows, or this many sets of lanes, at a time, to hide latency.
inline constexpr std::size_t unroll = 4;

/// Every count of nodes is a multiple of this, whatever the SIMD width.
inline constexpr std::size_t tile = 32;

[[nodiscard]] constexpr std::size_t round_up(std::size_t count, std::size_t multiple) {
  return (count + multiple - 1) / multiple * multiple;
}

[[nodiscard]] inline Lanes load(const double* from) { return Lanes::load_unaligned(from); }
inline void store(double* to, const Lanes& lanes) { lanes.store_unaligned(to); }

[[nodiscard]] inline double total(const Lanes& lanes) {
#if XSIMD_VERSION_MAJOR >= 9
  return xsimd::reduce_add(lanes);
#else
  return xsimd::hadd(lanes);
#endif
}

template <std::size_t Count>
[[nodiscard]] inline std::array<Lanes, Count> zeros() {
  std::array<Lanes, Count> sums;
#pragma GCC unroll 128
  for (std::size_t k = 0; k < Count; ++k) sums[k] = Lanes(0.0);
  return sums;
}

/// Writes factor times the total of each of `sums`, and zeros up to a whole number of lanes.
template <std::size_t Count>
inline void store_totals(double* out, const std::array<Lanes, Count>& sums, double factor = 1.0) {
#pragma GCC unroll 64
  for (std::size_t first = 0; first < Count; first += width) {
    std::array<Lanes, width> group;
#pragma GCC unroll 8
    for (std::size_t k = 0; k < width; ++k)
      group[k] = first + k < Count ? sums[first + k] : Lanes(0.0);
    store(out + first, factor * xsimd::haddp(group.data()));
  }
}

[[nodiscard]] inline double largest(const Lanes& lanes) {
  std::array<double, width> values;
  store(values.data(), lanes);
#pragma GCC unroll 4
  for (std::size_t half = width / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
    for (std::size_t i = 0; i < half; ++i) values[i] = std::max(values[i], values[i + half]);
  }
  return values[0];
}

/// exp x to a relative 1e-11, in half the time of the library's. x is held to [-230, 230], so that
/// no product of weights overflows or becomes subnormal.
[[nodiscard]] inline Lanes bounded_exp(const Lanes& argument) {
  const Lanes x = xsimd::min(xsimd::max(argument, Lanes(-230.0)), Lanes(230.0));
  // Adding this rounds to an integer k, and leaves the biased exponent of 2^k in the lowest bits.
  const Lanes rounder(0x1.8p52 + 1023.0);
  const Lanes biased = xsimd::fma(x, Lanes(std::numbers::log2e), rounder);
  const Lanes r = xsimd::fnma(biased - rounder, Lanes(std::numbers::ln2), x);
  const auto pair = [&](double a, double b) {
    return xsimd::fma(r, Lanes(1.0 / b), Lanes(1.0 / a));
  };
  const Lanes r2 = r * r;
  const Lanes r4 = r2 * r2;
  const Lanes low = xsimd::fma(r2, pair(2.0, 6.0), r + 1.0);
  const Lanes middle = xsimd::fma(r2, pair(720.0, 5040.0), pair(24.0, 120.0));
  const Lanes series = xsimd::fma(r4, xsimd::fma(r4, pair(40320.0, 362880.0), middle), low);
  return series * std::bit_cast<Lanes>(std::bit_cast<xsimd::batch<std::int64_t>>(biased) << 52);
}

/// Aligned rows of equal length. A loop may run on to a whole number of lanes, and read one set
/// of lanes past the end.
class Rows {
 public:
  Rows() = default;
  Rows(std::size_t rows, std::size_t columns) { reserve(rows, columns); }

  /// Makes room. The contents are lost, and become zero, only if it has to grow.
  void reserve(std::size_t rows, std::size_t columns) {
    if (rows <= rows_ && columns <= stride_) return;
    rows_ = std::max(rows, rows_);
    stride_ = std::max(round_up(columns, margin), stride_);
    values_.assign(rows_ * stride_ + 2 * margin, 0.0);
  }

  [[nodiscard]] std::size_t stride() const { return stride_; }
  [[nodiscard]] double* operator[](std::size_t row) { return &values_[margin + row * stride_]; }
  [[nodiscard]] const double* operator[](std::size_t row) const {
    return &values_[margin + row * stride_];
  }

 private:
  static constexpr std::size_t margin = 8;  // A cache line.

  std::size_t rows_ = 0;
  std::size_t stride_ = 0;
  std::vector<double, xsimd::aligned_allocator<double, margin * sizeof(double)>> values_;
};

/// One point for each lane.
template <std::size_t D>
using LanePoints = std::array<Lanes, D>;

template <std::size_t D>
[[nodiscard]] inline LanePoints<D> load_points(const Rows& rows, std::size_t first) {
  LanePoints<D> x;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < D; ++i) x[i] = load(rows[i] + first);
  return x;
}

/// a x + b.
template <std::size_t D>
[[nodiscard]] inline LanePoints<D> mapped(const SmallMatrix& a, const LanePoints<D>& x,
                                          const Point& b = {}) {
  LanePoints<D> y;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < D; ++i) {
    y[i] = Lanes(b[i]);
#pragma GCC unroll 4
    for (std::size_t j = 0; j < D; ++j) y[i] = xsimd::fma(Lanes(a[i][j]), x[j], y[i]);
  }
  return y;
}

template <std::size_t D>
[[nodiscard]] inline Lanes squared_norm(const LanePoints<D>& x) {
  Lanes sum = x[0] * x[0];
#pragma GCC unroll 4
  for (std::size_t i = 1; i < D; ++i) sum = xsimd::fma(x[i], x[i], sum);
  return sum;
}

/// y = a x + b for `count` points. `y` may be `x`.
void map_points(std::size_t d, const SmallMatrix& a, const Point& b, const Rows& x,
                std::size_t count, Rows& y);

/// The mean and covariance of points whose weights have any sum, from sums about `centre`.
[[nodiscard]] MeanAndCovariance weighted_moments(std::size_t d, const Rows& points,
                                                 const double* weights, std::size_t count,
                                                 const Point& centre = {});

/// out = the sum over k < terms of factors[k] rows[k]; `count` is a multiple of `tile`.
void combine(const double* factors, const Rows& rows, std::size_t terms, std::size_t count,
             double* out);

/// out[k] = weights . rows[k] for k < terms, a multiple of `unroll`.
void dot_rows(const double* weights, const Rows& rows, std::size_t terms, std::size_t count,
              double* out);

/// out[j][k] = the sum of weights rows[j] rows[k], for j, k < terms, a multiple of `unroll`.
void gram_rows(const double* weights, const Rows& rows, std::size_t terms, std::size_t count,
               Rows& out);

/// Gauss-Jordan elimination without pivoting, in place. False if `a` is not positive definite.
[[nodiscard]] bool invert(Rows& a, std::size_t size);

}  // namespace fisherflow::moment
