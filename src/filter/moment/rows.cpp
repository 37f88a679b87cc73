#include "filter/moment/rows.hpp"

namespace fisherflow::moment {
namespace {

template <std::size_t D>
MeanAndCovariance moments_about(const Rows& points, const double* weights, std::size_t count,
                                const Point& centre) {
  Lanes mass(0.0);
  auto first = zeros<D>();
  auto second = zeros<D * D>();
  for (std::size_t n = 0; n < count; n += width) {
    const Lanes w = load(weights + n);
    LanePoints<D> x = load_points<D>(points, n);
    mass += w;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < D; ++i) {
      x[i] -= centre[i];
      const Lanes wx = w * x[i];
      first[i] += wx;
#pragma GCC unroll 4
      for (std::size_t j = 0; j <= i; ++j)
        second[i * D + j] = xsimd::fma(wx, x[j], second[i * D + j]);
    }
  }
  const double scale = 1.0 / total(mass);
  MeanAndCovariance law;
  Point offset{};
#pragma GCC unroll 4
  for (std::size_t i = 0; i < D; ++i) {
    offset[i] = scale * total(first[i]);
    law.mean[i] = centre[i] + offset[i];
#pragma GCC unroll 4
    for (std::size_t j = 0; j <= i; ++j) {
      law.covariance[j][i] = law.covariance[i][j] =
          scale * total(second[i * D + j]) - offset[i] * offset[j];
    }
  }
  return law;
}

/// Adds the square of the Gram matrix that starts at (j, k), over the nodes from `begin` to `end`.
void add_gram_square(const double* weights, const Rows& rows, std::size_t j, std::size_t k,
                     std::size_t begin, std::size_t end, Rows& out) {
  auto sums = zeros<unroll * unroll>();
  for (std::size_t n = begin; n < end; n += width) {
    const Lanes w = load(weights + n);
#pragma GCC unroll 4
    for (std::size_t a = 0; a < unroll; ++a) {
      const Lanes left = w * load(rows[j + a] + n);
#pragma GCC unroll 4
      for (std::size_t b = 0; b < unroll; ++b) {
        sums[a * unroll + b] = xsimd::fma(left, load(rows[k + b] + n), sums[a * unroll + b]);
      }
    }
  }
#pragma GCC unroll 4
  for (std::size_t a = 0; a < unroll; ++a) {
#pragma GCC unroll 4
    for (std::size_t b = 0; b < unroll; ++b) {
      if (j == k && b > a) continue;
      const double earlier = begin == 0 ? 0.0 : out[j + a][k + b];
      out[k + b][j + a] = out[j + a][k + b] = earlier + total(sums[a * unroll + b]);
    }
  }
}

}  // namespace

void map_points(std::size_t d, const SmallMatrix& a, const Point& b, const Rows& x,
                std::size_t count, Rows& y) {
  with_dimension(d, [&](auto states) {
    // Copies: a SIMD store may alias the arguments.
    const SmallMatrix matrix = a;
    const Point shift = b;
    const double* const from = x[0];
    double* const to = y[0];
    const std::size_t from_stride = x.stride();
    const std::size_t to_stride = y.stride();
    constexpr std::size_t rows = decltype(states)::value;
    for (std::size_t n = 0, end = count; n < end; n += width) {
      LanePoints<rows> point;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < rows; ++i) point[i] = load(from + i * from_stride + n);
      const auto image = mapped(matrix, point, shift);
#pragma GCC unroll 4
      for (std::size_t i = 0; i < rows; ++i) store(to + i * to_stride + n, image[i]);
    }
  });
}

MeanAndCovariance weighted_moments(std::size_t d, const Rows& points, const double* weights,
                                   std::size_t count, const Point& centre) {
  return with_dimension(
      d, [&](auto states) { return moments_about<states>(points, weights, count, centre); });
}

void combine(const double* factors, const Rows& rows, std::size_t terms, std::size_t count,
             double* out) {
  for (std::size_t n = 0; n < count; n += unroll * width) {
    auto sums = zeros<unroll>();
    for (std::size_t k = 0; k < terms; ++k) {
#pragma GCC unroll 4
      for (std::size_t a = 0; a < unroll; ++a) {
        sums[a] = xsimd::fma(Lanes(factors[k]), load(rows[k] + n + a * width), sums[a]);
      }
    }
#pragma GCC unroll 4
    for (std::size_t a = 0; a < unroll; ++a) store(out + n + a * width, sums[a]);
  }
}

void dot_rows(const double* weights, const Rows& rows, std::size_t terms, std::size_t count,
              double* out) {
  for (std::size_t k = 0; k < terms; k += unroll) {
    auto sums = zeros<unroll>();
    for (std::size_t n = 0; n < count; n += width) {
      const Lanes w = load(weights + n);
#pragma GCC unroll 4
      for (std::size_t a = 0; a < unroll; ++a)
        sums[a] = xsimd::fma(w, load(rows[k + a] + n), sums[a]);
    }
#pragma GCC unroll 4
    for (std::size_t a = 0; a < unroll; ++a) out[k + a] = total(sums[a]);
  }
}

bool invert(Rows& a, std::size_t size) {
  for (std::size_t p = 0; p < size; ++p) {
    const double pivot = a[p][p];
    if (!(pivot > 0.0)) return false;
    const double inverse = 1.0 / pivot;
    double* const source = a[p];
    source[p] = 1.0;
    for (std::size_t k = 0; k < size; k += width) store(source + k, inverse * load(source + k));
    for (std::size_t j = 0; j < size; ++j) {
      if (j == p) continue;
      double* const row = a[j];
      const double factor = row[p];
      for (std::size_t k = 0; k < size; k += width) {
        store(row + k, xsimd::fnma(Lanes(factor), load(source + k), load(row + k)));
      }
      row[p] = -factor * inverse;
    }
  }
  return true;
}

void gram_rows(const double* weights, const Rows& rows, std::size_t terms, std::size_t count,
               Rows& out) {
  constexpr std::size_t chunk = 512;  // So many nodes of all the rows stay in the cache.
  for (std::size_t begin = 0; begin < count; begin += chunk) {
    for (std::size_t j = 0; j < terms; j += unroll) {
      for (std::size_t k = 0; k <= j; k += unroll) {
        add_gram_square(weights, rows, j, k, begin, std::min(begin + chunk, count), out);
      }
    }
  }
}

}  // namespace fisherflow::moment
