#include "filter/grid/band_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

using moment::Lanes;
using moment::width;

/// The rows of a block.
constexpr std::size_t height = 2 * width;

/// The numbers for one set of lanes of a block's columns: their largest sizes, and then their
/// entries.
constexpr std::size_t group = (1 + height) * width;

}  // namespace

BandMatrix::BandMatrix(const Matrix& dense, double least, Form form)
    : rows_(form == Form::plain ? dense.rows() : dense.columns()), least_(least) {
  const std::size_t columns = form == Form::plain ? dense.columns() : dense.rows();
  const auto entry = [&](std::size_t i, std::size_t j) {
    return form == Form::plain ? dense(i, j) : dense(j, i);
  };
  std::size_t count = 0;
  for (std::size_t top = 0; top < rows_; top += height) {
    const auto is_empty = [&](std::size_t j) {
      for (std::size_t i = top; i < std::min(top + height, rows_); ++i) {
        if (!(std::abs(entry(i, j)) <= least)) return false;
      }
      return true;
    };
    Columns kept{0, columns};
    while (kept.first < kept.end && is_empty(kept.first)) ++kept.first;
    while (kept.first < kept.end && is_empty(kept.end - 1)) --kept.end;
    const std::size_t length = moment::round_up(kept.end - kept.first, width);
    blocks_.push_back({kept.first, kept.first + length});
    count += (height + 1) * length;
  }
  values_.reserve(1, count);
  double* to = values_[0];
  for (std::size_t top = 0; top < rows_; top += height) {
    auto [first, end] = blocks_[top / height];
    for (; first < end; first += width, to += group) {
      // The last group is moved back inside the matrix, and is zero where that overlaps.
      const std::size_t start = std::min(first, columns - width);
      for (std::size_t j = first; j < start + width; ++j) {
        double& bound = to[j - start];
        for (std::size_t i = top; i < std::min(top + height, rows_); ++i) {
          const double value = to[width + (j - start) * height + i - top] = entry(i, j);
          bound = std::max(bound, std::abs(value));
        }
      }
    }
  }
}

void BandMatrix::apply(std::span<const double> in, std::span<double> out) const {
  constexpr std::size_t together = std::min<std::size_t>(4, width);  // To hide the sums' latency.
  const double* from = values_[0];
  const Lanes least(least_);
  for (std::size_t top = 0; top < rows_; top += height) {
    auto sums = moment::zeros<8>();
    for (auto [first, end] = blocks_[top / height]; first < end; first += width, from += group) {
      const double* const factors = &in[std::min(first, in.size() - width)];
      if (xsimd::all(xsimd::abs(moment::load(factors)) * moment::load(from) <= least)) continue;
#pragma GCC unroll 8
      for (std::size_t j = 0; j < width; ++j) {
        const Lanes factor(factors[j]);
        const double* const column = from + width + j * height;
        const std::size_t k = 2 * (j % together);
        sums[k] = xsimd::fma(factor, moment::load(column), sums[k]);
        sums[k + 1] = xsimd::fma(factor, moment::load(column + width), sums[k + 1]);
      }
    }
    std::array<double, height> last;
    double* const to = top + height <= rows_ ? &out[top] : last.data();
    moment::store(to, (sums[0] + sums[2]) + (sums[4] + sums[6]));
    moment::store(to + width, (sums[1] + sums[3]) + (sums[5] + sums[7]));
    if (top + height > rows_) std::copy_n(last.begin(), rows_ - top, &out[top]);
  }
}

}  // namespace fisherflow
