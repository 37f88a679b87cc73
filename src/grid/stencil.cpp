#include "grid/stencil.hpp"

#include <numeric>
#include <xsimd/xsimd.hpp>

#include "grid/closure.hpp"

namespace fisherflow {
namespace {

using Batch = xsimd::batch<double>;
constexpr int lanes = Batch::size;

Batch load(const double* from) { return Batch::load_unaligned(from); }

/// The lanes of a row's last, partial batch.
xsimd::batch_bool<double> tail_lanes(int length) {
  constexpr std::array<double, 8> numbers{0, 1, 2, 3, 4, 5, 6, 7};
  return load(numbers.data()) < Batch(static_cast<double>(length % lanes));
}

/// Replaces out[i] by `change(i, out[i])` along a row, and leaves the values past its end alone.
template <class Change>
[[gnu::always_inline]] inline void change_row(double* out, int length, Change change) {
  for (int i = 0; i < length; i += lanes) {
    const Batch old = load(out + i);
    Batch value = change(i, old);
    if (i + lanes > length) value = xsimd::select(tail_lanes(length), value, old);
    value.store_unaligned(out + i);
  }
}

std::ptrdiff_t stride_along(const Addressing& address, const Direction& direction) {
  return address(direction) - address.origin;
}

/// The general case. Returns the second difference of (a m) less the first difference of (v m).
template <bool with_velocity>
[[gnu::always_inline]] inline Batch differences(const double* m, std::ptrdiff_t step,
                                                const double* a, std::ptrdiff_t a_step,
                                                const double* v, std::ptrdiff_t v_step) {
  Batch second = Batch(second_difference[0]) * (load(a) * load(m));
  Batch first(0.0);
#pragma GCC unroll 4
  for (int k = 1; k <= 4; ++k) {
    const Batch above = load(m + k * step);
    const Batch below = load(m - k * step);
    const Batch even = xsimd::fma(load(a + k * a_step), above, load(a - k * a_step) * below);
    second = xsimd::fma(Batch(second_difference[k]), even, second);
    if constexpr (with_velocity) {
      const Batch odd = xsimd::fnma(load(v + k * v_step), above, load(v - k * v_step) * below);
      first = xsimd::fma(Batch(first_difference[k]), odd, first);
    }
  }
  return with_velocity ? second + first : second;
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
  const auto finish_row = [&] {
    const double* const a = ready + 4;
    const double* const v = a + padded;
    change_row(waiting, length, [=](int i, Batch old) {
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
      (load(a + i) * mass).store_aligned(products + i);
      (load(v + i) * mass).store_aligned(products + gap + i);
    }
    if (waiting != nullptr) finish_row();
    waiting = fields.out + fields.address(row);
    std::swap(filling, ready);
  });
  if (waiting != nullptr) finish_row();
}

/// Across the rows, when the diffusion is one number for each row, as it is for additive noise.
template <bool velocity_varies>
void add_with_row_diffusion(const Box& box, const Operands& fields, double scale, int slot,
                            const AxisTerms& terms) {
  const std::ptrdiff_t step = fields.address.strides[slot];
  const std::ptrdiff_t a_step = terms.diffusion.address.strides[slot];
  const std::ptrdiff_t v_step = terms.velocity.address.strides[slot];
  box.for_each_row([&](const Index& row) {
    const double* const m = fields.in + fields.address(row);
    const double* const v = terms.velocity.at(row);
    // The box may reach past the rows' ends, where no coefficient is stored.
    const Index inside{row[0], row[1], (box.lower[2] + box.upper[2]) / 2};
    std::array<Batch, 9> weights{};
#pragma GCC unroll 9
    for (int k = -4; k <= 4; ++k) {
      double weight = second_difference[std::abs(k)] * terms.diffusion.at(inside)[k * a_step];
      if constexpr (!velocity_varies) {
        weight -= (k < 0 ? -1 : 1) * first_difference[std::abs(k)] * terms.velocity.at(inside)[k * v_step];
      }
      weights[k + 4] = Batch(weight);
    }
    change_row(fields.out + fields.address(row), box.extent(2), [=](int i, Batch old) {
      Batch upper = weights[4] * load(m + i);
      Batch lower(0.0);
#pragma GCC unroll 4
      for (int k = 1; k <= 4; ++k) {
        Batch above = weights[4 + k];
        Batch below = weights[4 - k];
        if constexpr (velocity_varies) {
          above = xsimd::fnma(Batch(first_difference[k]), load(v + i + k * v_step), above);
          below = xsimd::fma(Batch(first_difference[k]), load(v + i - k * v_step), below);
        }
        upper = xsimd::fma(above, load(m + i + k * step), upper);
        lower = xsimd::fma(below, load(m + i - k * step), lower);
      }
      return xsimd::fma(Batch(scale), upper + lower, old);
    });
  });
}

template <bool with_velocity>
void add_across_rows(const Box& box, const Operands& fields, double scale,
                     const Direction& direction, const Coefficient& diffusion,
                     const Coefficient& velocity) {
  const std::ptrdiff_t step = stride_along(fields.address, direction);
  const std::ptrdiff_t a_step = stride_along(diffusion.address, direction);
  const std::ptrdiff_t v_step = stride_along(velocity.address, direction);
  // With one stride for all three arrays, the addresses fit in the registers.
  const auto run = [&](auto same_stride) {
    box.for_each_row([&](const Index& row) {
      const double* const m = fields.in + fields.address(row);
      const double* const a = diffusion.at(row);
      const double* const v = velocity.at(row);
      change_row(fields.out + fields.address(row), box.extent(2), [=](int i, Batch old) {
        const Batch change = differences<with_velocity>(
            m + i, step, a + i, same_stride ? step : a_step, v + i, same_stride ? step : v_step);
        return xsimd::fma(Batch(scale), change, old);
      });
    });
  };
  if (a_step == step && v_step == step) {
    run(std::true_type{});
  } else {
    run(std::false_type{});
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
      for (int k = 1; k < static_cast<int>(count); ++k) sum = xsimd::fma(weights[k], load(in + i + k * step), sum);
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
  Direction direction{};
  direction[slot] = 1;
  if (slot == 2) {
    add_along_rows(box, fields, scale, terms);
  } else if (terms.diffusion.varies_in_row) {
    add_across_rows<true>(box, fields, scale, direction, terms.diffusion, terms.velocity);
  } else if (terms.velocity.varies_in_row) {
    add_with_row_diffusion<true>(box, fields, scale, slot, terms);
  } else {
    add_with_row_diffusion<false>(box, fields, scale, slot, terms);
  }
}

void add_diagonal_term(const Box& box, const Operands& fields, double scale,
                       const Direction& direction, const Coefficient& coefficient) {
  add_across_rows<false>(box, fields, scale, direction, coefficient, coefficient);
}

void add_taps(const Box& box, const Operands& fields, double scale, const Taps& taps) {
  switch (taps.weights.size()) {
    case 1: return add_fixed_taps<1>(box, fields, scale, taps);
    case 6: return add_fixed_taps<6>(box, fields, scale, taps);
    default: return add_fixed_taps<9>(box, fields, scale, taps);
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
