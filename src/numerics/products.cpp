// Products of matrices that fit in the cache. Eigen first copies both factors into blocks, which at
// these sizes costs as much as multiplying them. Here a tile of the result stays in registers, and
// the factors are read where they lie.
#include <algorithm>
#include <array>
#include <xsimd/xsimd.hpp>

#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;
using Batch = xsimd::batch<double>;

constexpr auto lanes = static_cast<Index>(Batch::size);

/// The side of a tile. Its sums and their factors fill the 32 registers of AVX-512, or else 16.
constexpr int side = lanes == 8 ? 4 : 3;

/// Beyond so many entries a factor leaves the second-level cache, and Eigen's blocks pay.
constexpr Index most_entries = 100'000;

/// Adding zero keeps the batch in a register. GCC would otherwise load it again for each use.
Batch hold(const double* from) { return Batch::load_unaligned(from) + 0.0; }

/// A right factor, by the steps between its entries.
struct Strided {
  const double* data;
  Index down;
  Index across;
};

// Tiles at an edge repeat some of their own rows and columns, so that all are whole.
template <int batches>
void multiply_rows(const MatrixView& a, const Strided& b, Index top, MatrixXd& result) {
  std::array<Index, batches> rows{};
  for (int i = 0; i < batches; ++i) rows[i] = std::min(top + i * lanes, a.rows() - lanes);
  for (Index first = 0; first < result.cols(); first += side) {
    std::array<Index, side> columns{};
    std::array<std::array<Batch, batches>, side> sums;
#pragma GCC unroll 4
    for (int j = 0; j < side; ++j) {
      columns[j] = std::min(first + j, result.cols() - 1);
#pragma GCC unroll 4
      for (int i = 0; i < batches; ++i) sums[j][i] = 0.0;
    }
    for (Index k = 0; k < a.cols(); ++k) {
      std::array<Batch, batches> left;
#pragma GCC unroll 4
      for (int i = 0; i < batches; ++i) left[i] = hold(a.data() + k * a.outerStride() + rows[i]);
#pragma GCC unroll 4
      for (int j = 0; j < side; ++j) {
        const Batch right(b.data[k * b.down + columns[j] * b.across]);
#pragma GCC unroll 4
        for (int i = 0; i < batches; ++i) sums[j][i] = fma(left[i], right, sums[j][i]);
      }
    }
    double* const out = result.data();
#pragma GCC unroll 4
    for (int j = 0; j < side; ++j) {
#pragma GCC unroll 4
      for (int i = 0; i < batches; ++i)
        sums[j][i].store_unaligned(out + columns[j] * a.rows() + rows[i]);
    }
  }
}

MatrixXd multiply(const MatrixView& a, const Strided& b, Index columns) {
  constexpr std::array by_batches{multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                                  multiply_rows<side>};
  MatrixXd result(a.rows(), columns);
  for (Index top = 0; top < a.rows(); top += side * lanes) {
    const Index batches = std::min<Index>(side, (a.rows() - top + lanes - 1) / lanes);
    by_batches.at(batches - 1)(a, b, top, result);
  }
  return result;
}

bool suits_tiles(const MatrixView& a, const MatrixView& b, Index columns) {
  return a.rows() >= lanes && columns > 1 && std::max(a.size(), b.size()) <= most_entries;
}

/// The left columns of a tile of dot products. With its sums they take 28 of 32 registers, or 15
/// of 16.
constexpr int height = lanes == 8 ? 6 : 4;

/// Column after column, and then as many zeros as fill the last batch.
using Tile = std::array<double, (height * side + lanes - 1) / lanes * lanes>;

/// @param b  `count` rows of `side` columns, with a batch of each in turn
Tile dots(const std::array<const double*, height>& a, const double* b, Index count) {
  std::array<Batch, Tile().size()> sums;
#pragma GCC unroll 24
  for (Batch& sum : sums) sum = 0.0;
  for (Index n = 0; n < count; n += lanes) {
    std::array<Batch, side> right;
#pragma GCC unroll 4
    for (int j = 0; j < side; ++j) right[j] = hold(b + side * n + j * lanes);
#pragma GCC unroll 6
    for (int i = 0; i < height; ++i) {
      const Batch left = hold(a[i] + n);
#pragma GCC unroll 4
      for (int j = 0; j < side; ++j)
        sums[height * j + i] = fma(left, right[j], sums[height * j + i]);
    }
  }
  Tile tile{};
#pragma GCC unroll 8
  for (std::size_t k = 0; k < tile.size(); k += lanes)
    xsimd::haddp(&sums[k]).store_unaligned(&tile[k]);
  return tile;
}

const double* column_or_last(const MatrixView& matrix, Index column) {
  return matrix.data() + std::min(column, matrix.cols() - 1) * matrix.outerStride();
}

/// `weighted_product` of factors that fit in the cache together.
MatrixXd weighted_block(const MatrixView& a, std::span<const double> weights, const MatrixView& b) {
  const bool is_symmetric = a.data() == b.data() && a.cols() == b.cols();
  const Index whole = a.rows() / lanes * lanes;
  MatrixXd result(a.cols(), b.cols());
  VectorXd weighted(side * whole);
  for (Index left = 0; left < b.cols(); left += side) {
    for (Index j = 0; j < side; ++j) {
      const double* const column = column_or_last(b, left + j);
      for (Index n = 0; n < whole; n += lanes) {
        (Batch::load_unaligned(&weights[n]) * Batch::load_unaligned(column + n))
            .store_unaligned(&weighted[side * n + j * lanes]);
      }
    }
    for (Index top = is_symmetric ? left : 0; top < a.cols(); top += height) {
      std::array<const double*, height> columns{};
      for (int i = 0; i < height; ++i) columns[i] = column_or_last(a, top + i);
      const Tile tile = dots(columns, weighted.data(), whole);
      for (Index j = 0; j < std::min<Index>(side, b.cols() - left); ++j)
        std::copy_n(&tile[height * j], std::min<Index>(height, a.cols() - top),
                    &result(top, left + j));
    }
  }
  for (Index n = whole; n < a.rows(); ++n)
    result.noalias() += a.row(n).transpose() * (weights[n] * b.row(n));
  if (is_symmetric) result.triangularView<Eigen::StrictlyUpper>() = result.transpose();
  return result;
}

}  // namespace

MatrixXd product(const MatrixView& a, const MatrixView& b) {
  if (!suits_tiles(a, b, b.cols())) return a * b;
  return multiply(a, {b.data(), 1, b.outerStride()}, b.cols());
}

MatrixXd outer(const MatrixView& a, const MatrixView& b) {
  if (!suits_tiles(a, b, b.rows())) return a * b.transpose();
  return multiply(a, {b.data(), b.outerStride(), 1}, b.rows());
}

MatrixXd weighted_product(const MatrixView& a, std::span<const double> weights,
                          const MatrixView& b) {
  const Index rows = std::max<Index>(most_entries / (a.cols() + b.cols() + 1) / lanes, 1) * lanes;
  MatrixXd result = MatrixXd::Zero(a.cols(), b.cols());
  for (Index first = 0; first < a.rows(); first += rows) {
    const Index count = std::min(rows, a.rows() - first);
    result += weighted_block(a.middleRows(first, count), weights.subspan(first),
                             b.middleRows(first, count));
  }
  return result;
}

}  // namespace fisherflow
