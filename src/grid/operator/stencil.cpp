#include "grid/operator/stencil.hpp"

#include <numeric>
#include <xsimd/xsimd.hpp>

#include "grid/mesh/closure.hpp"

namespace fisherflow {
namespace {

using Batch = xsimd::batch<double>;
constexpr int lanes = Batch::size;

Batch load(const double* from) { return Batch::load_unaligned(from); }

/// Asks for what the next plane will need, so that memory works while this one is computed.
void fetch_ahead(const double* from, std::ptrdiff_t plane) {
  __builtin_prefetch(from + plane, 0, 2);
}

/// The lanes of a row's last, partial batch.
xsimd::batch_bool<double> tail_lanes(int length) {
  constexpr std::array<double, 8> numbers{0, 1, 2, 3, 4, 5, 6, 7};
  return load(numbers.data()) < Batch(static_cast<double>(length % lanes));
}

/// Replaces the batch at out[i] by `change(i, batch)`, and leaves the values past the row's end
/// alone.
template <class Change>
[[gnu::always_inline]] inline void change_batch(double* out, int i, int length, Change change) {
  const Batch old = load(out + i);
  Batch value = change(i, old);
  if (i + lanes > length) value = xsimd::select(tail_lanes(length), value, old);
  value.store_unaligned(out + i);
}

template <class Change>
[[gnu::always_inline]] inline void change_row(double* out, int length, Change change) {
  for (int i = 0; i < length; i += lanes) change_batch(out, i, length, change);
}

std::ptrdiff_t stride_along(const Addressing& address, const Direction& direction) {
  return address(direction) - address.origin;
}

/// Along the rows, where the products are formed once and then shifted.
void add_along_rows(const Box& box, const Operands& fields, double scale, const AxisTerms& terms) {
  const int length = box.extent(2);
  const int padded = (length + 8 + 2 * lanes) / lanes * lanes;
  // Two rows' products: one row's are stored while the last one's are used, since an unaligned
  // load must wait for a recent store to finish.
  thread_local std::vector<double, xsimd::aligned_allocator<double>> buffer;
  buffer.resize(4 * static_cast<std::size_t>(padded));
  double* filling = buffer.data();
  double* ready = filling + 2 * static_cast<std::ptrdiff_t>(padded);
  double* waiting = nullptr;
  const std::ptrdiff_t plane = box.extent(0) * fields.address.strides[0];
  const std::ptrdiff_t v_plane = box.extent(0) * terms.velocity.address.strides[0];
  const auto finish_row = [&] {
    const double* const a = ready + 4;
    const double* const v = a + padded;
    double* const row_out = waiting;
    change_row(row_out, length, [=](int i, Batch old) {
      fetch_ahead(row_out + i, plane);
      Batch second = Batch(second_difference[0]) * load(a + i);
      Batch first(0.0);
#pragma GCC unroll 4
      for (int k = 1; k <= 4; ++k) {
        second = xsimd::fma(Batch(second_difference[k]), load(a + i + k) + load(a + i - k), second);
        first = xsimd::fma(Batch(first_difference[k]), load(v + i - k) - load(v + i + k), first);
      }
      return xsimd::fma(Batch(scale), second + first, old);
    });
  };
  box.for_each_row([&](const Index& row) {
    const double* const m = fields.in + fields.address(row) - 4;
    const double* const a = terms.diffusion.at(row) - 4;
    const double* const v = terms.velocity.at(row) - 4;
    double* const products = filling;
    for (int i = 0, end = length + 8, gap = padded; i < end; i += lanes) {
      const Batch mass = load(m + i);
      fetch_ahead(v + i, v_plane);
      (load(a + i) * mass).store_aligned(products + i);
      (load(v + i) * mass).store_aligned(products + gap + i);
    }
    if (waiting != nullptr) finish_row();
    waiting = fields.out + fields.address(row);
    std::swap(filling, ready);
  });
  if (waiting != nullptr) finish_row();
}

/// One array of a stencil across the rows. A coefficient that is the same along a row is read from
/// one place, which leaves the cache to the others.
struct Stream {
  const double* first;  ///< Four rows before the first result.
  std::ptrdiff_t step;
  int advance;
};

Stream stream_of(const Coefficient& coefficient, const Box& box, Index row, int slot) {
  if (!coefficient.varies_in_row) row[2] = (box.lower[2] + box.upper[2]) / 2 - lanes / 2;
  const std::ptrdiff_t step = coefficient.address.strides[slot];
  return {coefficient.at(row) - 4 * step, step, coefficient.varies_in_row ? 1 : 0};
}

/// Across the rows, for `count` consecutive results at once. Each product is formed once and
/// scattered to the sums that it belongs to, which stay in registers.
template <int count>
void add_across_rows(double* out, int length, double scale, Stream m, Stream a, Stream v,
                     const std::array<const double*, 2>& ahead) {
  for (int i = 0; i < length; i += lanes) {
    std::array<Batch, count> sums{};
    sums.fill(Batch(0.0));
    const double* mass = m.first + i;
    const double* diffusion = a.first + i * a.advance;
    const double* velocity = v.first + i * v.advance;
#pragma GCC unroll 12
    for (int row = -4; row < count + 4; ++row) {
      const Batch spread = load(diffusion) * load(mass);
      const Batch carried = load(velocity) * load(mass);
#pragma GCC unroll 4
      for (int j = 0; j < count; ++j) {
        const int k = std::abs(row - j);
        if (k > 4) continue;
        sums[j] = xsimd::fma(Batch(second_difference[k]), spread, sums[j]);
        if (row < j) sums[j] = xsimd::fma(Batch(first_difference[k]), carried, sums[j]);
        if (row > j) sums[j] = xsimd::fnma(Batch(first_difference[k]), carried, sums[j]);
      }
      mass += m.step;
      diffusion += a.step;
      velocity += v.step;
      // Stops the compiler from keeping 36 addresses, which would not fit in the registers.
      asm("" : "+r"(mass), "+r"(diffusion), "+r"(velocity));
    }
#pragma GCC unroll 4
    for (int j = 0; j < count; ++j) {
      fetch_ahead(ahead[0] + i, j * m.step);
      fetch_ahead(ahead[1] + i, j * v.step);
      change_batch(out + j * m.step, i, length,
                   [&](int /*i*/, Batch old) { return xsimd::fma(Batch(scale), sums[j], old); });
    }
  }
}

template <std::size_t count>
void add_fixed_taps(const Box& box, const Operands& fields, double scale, const Taps& taps) {
  const std::ptrdiff_t step = fields.address.strides[taps.slot];
  std::array<Batch, count> weights{};
  for (std::size_t k = 0; k < count; ++k) weights[k] = Batch(scale * taps.weights[k]);
  const bool overwrite = taps.overwrite;
  box.for_each_row([&](const Index& row) {
    const double* const in = fields.in + fields.address(row) + taps.first * step;
    const double* const factor = taps.coefficient != nullptr ? taps.coefficient->at(row) : nullptr;
    change_row(fields.out + fields.address(row), box.extent(2), [=](int i, Batch old) {
      Batch sum = weights[0] * load(in + i);
#pragma GCC unroll 9
      for (int k = 1; k < static_cast<int>(count); ++k)
        sum = xsimd::fma(weights[k], load(in + i + k * step), sum);
      if (factor != nullptr) sum *= load(factor + i);
      return overwrite ? sum : sum + old;
    });
  });
}

}  // namespace

double start_update(const Box& box, const Operands& fields, const Update& update) {
  const Batch shift(update.shift);
  const Batch keep(update.keep);
  const Batch weight(update.weight);
  const int length = box.extent(2);
  Batch norm(0.0);
  box.for_each_row([&](const Index& row) {
    const double* const in = fields.in + fields.address(row);
    double* const out = fields.out + fields.address(row);
    if (update.keep == 0.0) std::fill_n(out, length, 0.0);
    Batch row_norm(0.0);
    change_row(out, length, [&, in](int i, Batch old) {
      const Batch size = xsimd::abs(load(in + i));
      row_norm += i + lanes > length ? xsimd::select(tail_lanes(length), size, Batch(0.0)) : size;
      return xsimd::fma(shift, load(in + i), keep * old);
    });
    norm += row_norm;
    if (update.sum == nullptr) return;
    change_row(update.sum->data() + fields.address(row), length,
               [=](int i, Batch old) { return xsimd::fma(weight, load(in + i), old); });
  });
  std::array<double, lanes> parts{};
  norm.store_unaligned(parts.data());
  return std::reduce(parts.begin(), parts.end());
}

void add_axis_terms(const Box& box, const Operands& fields, double scale, int slot,
                    const AxisTerms& terms) {
  if (slot == 2) return add_along_rows(box, fields, scale, terms);
  const std::ptrdiff_t step = fields.address.strides[slot];
  for (int first = box.lower[slot]; first < box.upper[slot];) {
    const int count = box.upper[slot] - first >= rows_at_once ? rows_at_once : 1;
    box.with(slot, first, first + 1).for_each_row([&](const Index& row) {
      const std::ptrdiff_t at = fields.address(row);
      const Index next{row[0] + box.extent(0) + (slot == 0 ? 4 : 0), row[1], row[2]};
      const auto add = count == 1 ? add_across_rows<1> : add_across_rows<rows_at_once>;
      add(fields.out + at, box.extent(2), scale, {fields.in + at - 4 * step, step, 1},
          stream_of(terms.diffusion, box, row, slot), stream_of(terms.velocity, box, row, slot),
          {(slot == 0 ? fields.in : fields.later) + fields.address(next), terms.velocity.at(next)});
    });
    first += count;
  }
}

void add_diagonal_term(const Box& box, const Operands& fields, double scale,
                       const Direction& direction, const Coefficient& coefficient) {
  const std::ptrdiff_t step = stride_along(fields.address, direction);
  const std::ptrdiff_t c_step = stride_along(coefficient.address, direction);
  box.for_each_row([&](const Index& row) {
    const double* const m = fields.in + fields.address(row);
    const double* const c = coefficient.at(row);
    change_row(fields.out + fields.address(row), box.extent(2), [=](int i, Batch old) {
      Batch sum = Batch(second_difference[0]) * (load(c + i) * load(m + i));
      std::array<const double*, 4> at{m + i, m + i, c + i, c + i};
#pragma GCC unroll 4
      for (int k = 1; k <= 4; ++k) {
        at = {at[0] + step, at[1] - step, at[2] + c_step, at[3] - c_step};
        asm("" : "+r"(at[0]), "+r"(at[1]), "+r"(at[2]), "+r"(at[3]));
        const Batch pair = xsimd::fma(load(at[0]), load(at[2]), load(at[1]) * load(at[3]));
        sum = xsimd::fma(Batch(second_difference[k]), pair, sum);
      }
      return xsimd::fma(Batch(scale), sum, old);
    });
  });
}

void add_taps(const Box& box, const Operands& fields, double scale, const Taps& taps) {
  switch (taps.weights.size()) {
    case 1:
      return add_fixed_taps<1>(box, fields, scale, taps);
    case 6:
      return add_fixed_taps<6>(box, fields, scale, taps);
    default:
      return add_fixed_taps<9>(box, fields, scale, taps);
  }
}

#ifdef __SSE2__
FlushDenormals::FlushDenormals() : previous_(_mm_getcsr()) { _mm_setcsr(previous_ | 0x8040U); }
FlushDenormals::~FlushDenormals() { _mm_setcsr(previous_); }
#else
FlushDenormals::FlushDenormals() = default;
FlushDenormals::~FlushDenormals() = default;
#endif

}  // namespace fisherflow
