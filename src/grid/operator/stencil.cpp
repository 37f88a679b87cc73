#include "grid/operator/stencil.hpp"

#include <numeric>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "grid/mesh/closure.hpp"

namespace fisherflow {
namespace {

using Batch = xsimd::batch<double>;
constexpr int lanes = Batch::size;

[[maybe_unused]] thread_local int flush_depth = 0;

Batch load(const double* from) { return Batch::load_unaligned(from); }

/// Asks for what the next tile will need, so that memory works while this one is computed.
void fetch_ahead(const double* from, std::ptrdiff_t ahead) {
  __builtin_prefetch(from + ahead, 0, 2);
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

double sum_of_lanes(Batch batch) {
  std::array<double, lanes> parts{};
  batch.store_unaligned(parts.data());
  return std::reduce(parts.begin(), parts.end());
}

// Each of these takes a function that gives the values at a distance from the node.

template <class At>
[[gnu::always_inline]] inline Batch add_second_difference(Batch sum, At at) {
  sum = xsimd::fma(Batch(second_difference[0]), at(0), sum);
#pragma GCC unroll 4
  for (int k = 1; k <= 4; ++k) sum = xsimd::fma(Batch(second_difference[k]), at(k) + at(-k), sum);
  return sum;
}

template <class At>
[[gnu::always_inline]] inline Batch subtract_first_difference(Batch sum, At at) {
#pragma GCC unroll 4
  for (int k = 1; k <= 4; ++k) sum = xsimd::fma(Batch(first_difference[k]), at(-k) - at(k), sum);
  return sum;
}

/// On the nodes from -2 to 3.
template <class At>
[[gnu::always_inline]] inline Batch fifth_difference_of(At at) {
  return xsimd::fma(Batch(10.0), at(1) - at(0),
                    xsimd::fma(Batch(5.0), at(-1) - at(2), at(3) - at(-2)));
}

/// The lanes of `low` from `first` on, and then those of `high`.
template <int first, int... lane>
[[gnu::always_inline]] inline Batch joined(Batch low, Batch high,
                                           std::integer_sequence<int, lane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(low.data, high.data, (first + lane)...);
#else
  return __builtin_shuffle(low.data, high.data, decltype(low.data < high.data){(first + lane)...});
#endif
}

/// A row's values from 4 nodes before a batch to 4 after it. Shifting them in registers is much
/// faster than loads that straddle cache lines.
class Window {
 public:
  static constexpr int lead = 4;  ///< The last batch that has come in starts this far ahead.

  [[gnu::always_inline]] void push(Batch next) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k + 1 < batches_.size(); ++k) batches_[k] = batches_[k + 1];
    batches_.back() = next;
  }

  /// The distance must be a constant, so that all but one branch is compiled away.
  template <int shift = 0>
  [[nodiscard, gnu::always_inline]] Batch at(int distance) const {
    const int place = distance + lead;
    if (place % lanes == 0) return batches_[place / lanes];
    if constexpr (shift + 1 < lanes) {
      if (place % lanes != shift) return at<shift + 1>(distance);
    }
    return joined<shift>(batches_[place / lanes], batches_[place / lanes + 1],
                         std::make_integer_sequence<int, lanes>());
  }

 private:
  std::array<Batch, 2 * lead / lanes + 1> batches_{};
};

/// Applies an `Update` to rows, and sums the sizes of their masses.
class RowUpdater {
 public:
  RowUpdater(const Box& box, const Operands& fields, const Update& update)
      : fields_(fields), update_(update), length_(box.extent(2)) {}

  /// @param terms  gives the operator's batch at each index in turn
  template <class Terms>
  [[gnu::always_inline]] void operator()(const Index& row, Terms terms) {
    const std::ptrdiff_t at = fields_.address(row);
    const double* const in = fields_.in + at;
    double* const out = fields_.out + at;
    double* const sum = update_.sum != nullptr ? update_.sum->data() + at : nullptr;
    // Copies, since a store might change a member for all that the compiler knows.
    const Update update = update_;
    const int length = length_;
    Batch norm(0.0);
    for (int i = 0; i < length; i += lanes) {
      Batch mass = load(in + i);
      if (i + lanes > length) mass = xsimd::select(tail_lanes(length), mass, Batch(0.0));
      norm += xsimd::abs(mass);
      const Batch value = xsimd::fma(Batch(update.scale), terms(i), update.shift * mass);
      change_batch(out, i, length, [&](int /*i*/, Batch old) {
        return update.keep == 0.0 ? value : xsimd::fma(Batch(update.keep), old, value);
      });
      if (sum != nullptr)
        xsimd::fma(Batch(update.weight), mass, load(sum + i)).store_unaligned(sum + i);
    }
    norm_ += norm;
  }

  [[nodiscard]] double norm() const { return sum_of_lanes(norm_); }

 private:
  const Operands& fields_;
  const Update& update_;
  int length_;
  Batch norm_ = Batch(0.0);
};

template <bool damped>
[[gnu::flatten]] double update_rows(const Box& box, const Operands& fields, const Update& update,
                                    const AxisTerms& terms) {
  RowUpdater update_row(box, fields, update);
  const std::ptrdiff_t ahead = stride_along(fields.address, fields.next);
  const std::ptrdiff_t v_ahead = stride_along(terms.velocity.address, fields.next);
  box.for_each_row([&](const Index& row) {
    const double* const m = fields.in + fields.address(row);
    const double* const a = terms.diffusion.at(row);
    const double* const v = terms.velocity.at(row);
    const double* const d = damped ? terms.damping.at(row) : nullptr;
    const double* const out = fields.out + fields.address(row);
    Window spread;
    Window carried;
    Window ripples;
    const auto take_in = [&](int i) {
      const Batch mass = load(m + i);
      spread.push(load(a + i) * mass);
      carried.push(load(v + i) * mass);
      if constexpr (damped)
        ripples.push(load(d + i) * fifth_difference_of([&](int k) { return load(m + i + k); }));
    };
#pragma GCC unroll 4
    for (int i = -Window::lead; i < Window::lead; i += lanes) take_in(i);
    update_row(row, [&](int i) {
      take_in(i + Window::lead);
      fetch_ahead(out + i, ahead);
      fetch_ahead(v + i, v_ahead);
      const Batch damping =
          damped ? fifth_difference_of([&](int k) { return ripples.at(k - 1); }) : Batch(0.0);
      return add_second_difference(damping, [&](int k) { return spread.at(k); }) +
             subtract_first_difference(Batch(0.0), [&](int k) { return carried.at(k); });
    });
  });
  return update_row.norm();
}

/// One array of a stencil across the rows. A coefficient that is the same along a row is read from
/// one place, which leaves the cache to the others.
struct Stream {
  const double* first = nullptr;  ///< At the first result.
  std::ptrdiff_t step = 0;        ///< Along the stencil.
  std::ptrdiff_t line = 0;        ///< To the next row that is not along it.
  std::ptrdiff_t advance = 1;     ///< Along the row.

  /// The batches at index i of line j, from `from` steps on.
  template <int count>
  [[nodiscard, gnu::always_inline]] std::array<Batch, count> read(int j, int i, int from) const {
    std::array<Batch, count> batches;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    const double* next = first + j * line + i * advance + from * step;
#pragma GCC unroll 14
    for (Batch& batch : batches) {
      batch = load(next);
      next += step;
      asm(""
          : "+r"(next));  // Stops the compiler from keeping more addresses than it has registers.
    }
    return batches;
  }
};

Stream stream_of(const Coefficient& coefficient, const Box& box, int slot) {
  if (coefficient.is_zero()) return {};
  Index row = box.lower;
  if (!coefficient.varies_in_row) row[2] = (box.lower[2] + box.upper[2]) / 2 - lanes / 2;
  const Strides& strides = coefficient.address.strides;
  return {coefficient.at(row), strides[slot], strides[1 - slot], coefficient.varies_in_row ? 1 : 0};
}

/// For a box that is `count` nodes long on the stencil's axis. Its results share their products.
template <int count, bool damped>
[[gnu::flatten]] void add_across(const Box& box, const Operands& fields, double scale,
                                 const AxisStencil& axis) {
  constexpr int reach = damped ? 5 : 4;
  const int slot = axis.slot;
  const int length = box.extent(2);
  const Strides& strides = fields.address.strides;
  const Stream m{fields.in + fields.address(box.lower), strides[slot], strides[1 - slot]};
  const Stream a = stream_of(axis.terms.diffusion, box, slot);
  const Stream v = stream_of(axis.terms.velocity, box, slot);
  const Stream d = stream_of(axis.terms.damping, box, slot);
  Index next{box.lower[0] + fields.next[0], box.lower[1] + fields.next[1], box.lower[2]};
  const double* const later = fields.later + fields.address(next);
  next[slot] += 4;  // The rest of its stencil has been read by then.
  const double* const ahead = slot == 0 ? fields.in + fields.address(next) : later;
  const double* const v_ahead = axis.terms.velocity.at(next);
  for (int j = 0, lines = box.extent(1 - slot); j < lines; ++j) {
    double* const out = fields.out + fields.address(box.lower) + j * m.line;
    for (int i = 0; i < length; i += lanes) {
      const auto masses = m.read<count + 2 * reach>(j, i, -reach);
      const auto products = [&](const Stream& coefficient) {
        auto values = coefficient.read<count + 8>(j, i, -4);
#pragma GCC unroll 12
        for (int k = 0; k < count + 8; ++k) values[k] *= masses[k + reach - 4];
        return values;
      };
      std::array<Batch, count> sums;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      const auto spread = products(a);
#pragma GCC unroll 4
      for (int n = 0; n < count; ++n)
        sums[n] = add_second_difference(Batch(0.0), [&](int k) { return spread[n + 4 + k]; });
      if constexpr (damped) {
        auto ripples = d.read<count + 5>(j, i, -3);
#pragma GCC unroll 9
        for (int n = 0; n < count + 5; ++n)
          ripples[n] *= fifth_difference_of([&](int k) { return masses[n + 2 + k]; });
#pragma GCC unroll 4
        for (int n = 0; n < count; ++n)
          sums[n] += fifth_difference_of([&](int k) { return ripples[n + 2 + k]; });
      }
      const auto carried = products(v);
#pragma GCC unroll 4
      for (int n = 0; n < count; ++n) {
        const Batch sum =
            subtract_first_difference(sums[n], [&](int k) { return carried[n + 4 + k]; });
        fetch_ahead(ahead + j * m.line + i, n * m.step);
        fetch_ahead(v_ahead + j * v.line + i, n * v.step);
        change_batch(out + n * m.step, i, length,
                     [&](int /*i*/, Batch old) { return xsimd::fma(Batch(scale), sum, old); });
      }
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

/// For a wall at an end of the rows, whose closure lies within one row.
void close_row(const double* in, const double* coefficient, std::ptrdiff_t step, double scale,
               const Matrix& matrix, double* out) {
  std::array<double, wall_width> values{};
  for (int k = 0; k < wall_width; ++k)
    values[k] = scale * in[k * step] * (coefficient != nullptr ? coefficient[k * step] : 1.0);
  for (int i = 0; i < wall_width; ++i) {
    const double* const weights = matrix.row(i).data();
    double sum = 0.0;
#pragma omp simd reduction(+ : sum)
    for (int k = 0; k < wall_width; ++k) sum += weights[k] * values[k];
    out[i * step] += sum;
  }
}

}  // namespace

double update_along_rows(const Box& box, const Operands& fields, const Update& update,
                         const AxisStencil& axis) {
  return (axis.damped ? update_rows<true> : update_rows<false>)(box, fields, update, axis.terms);
}

void add_across_rows(const Box& box, const Operands& fields, double scale,
                     const AxisStencil& axis) {
  const auto several =
      axis.damped ? add_across<rows_at_once, true> : add_across<rows_at_once, false>;
  const auto one = axis.damped ? add_across<1, true> : add_across<1, false>;
  for (int first = box.lower[axis.slot]; first < box.upper[axis.slot];) {
    const int count = box.upper[axis.slot] - first >= rows_at_once ? rows_at_once : 1;
    (count == 1 ? one : several)(box.with(axis.slot, first, first + count), fields, scale, axis);
    first += count;
  }
}

double blend(const Box& box, const Operands& fields, const Update& update) {
  RowUpdater update_row(box, fields, update);
  box.for_each_row(
      [&](const Index& row) { update_row(row, [](int /*i*/) { return Batch(0.0); }); });
  return update_row.norm();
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

void add_wall_term(const Box& wall, const Operands& fields, double scale, const WallTerm& term) {
  const std::ptrdiff_t step = stride_along(fields.address, term.inward);
  const Coefficient* const c = term.coefficient;
  const std::ptrdiff_t c_step = c != nullptr ? stride_along(c->address, term.inward) : 0;
  const int length = wall.extent(2);
  wall.for_each_row([&](const Index& row) {
    const double* const in = fields.in + fields.address(row);
    const double* const factor = c != nullptr ? c->at(row) : nullptr;
    double* const out = fields.out + fields.address(row);
    if (term.inward[2] != 0) return close_row(in, factor, step, scale, term.matrix, out);
    for (int i = 0; i < length; i += lanes) {
      std::array<Batch, wall_width> values;  // NOLINT(cppcoreguidelines-pro-type-member-init)
      for (int k = 0; k < wall_width; ++k) {
        values[k] = scale * load(in + i + k * step);
        if (factor != nullptr) values[k] *= load(factor + i + k * c_step);
      }
      for (int n = 0; n < wall_width; ++n) {
        const double* const weights = term.matrix.row(n).data();
        change_batch(out + n * step, i, length, [&](int /*i*/, Batch sum) {
#pragma GCC unroll 16
          for (int k = 0; k < wall_width; ++k) sum = xsimd::fma(Batch(weights[k]), values[k], sum);
          return sum;
        });
      }
    }
  });
}

#ifdef __SSE2__
// Setting the mode stalls the processor, so only the outermost does.
FlushDenormals::FlushDenormals() {
  if (flush_depth++ > 0) return;
  previous_ = _mm_getcsr();
  _mm_setcsr(previous_ | 0x8040U);
}

FlushDenormals::~FlushDenormals() {
  if (--flush_depth == 0) _mm_setcsr(previous_);
}
#else
FlushDenormals::FlushDenormals() = default;
FlushDenormals::~FlushDenormals() = default;
#endif

}  // namespace fisherflow
