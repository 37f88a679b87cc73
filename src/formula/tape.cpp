#include "formula/tape.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <utility>
#include <xsimd/xsimd.hpp>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"

namespace fisherflow {
namespace {

using Batch = xsimd::batch<double>;

struct Slots {
  const double* x;
  const double* y;
  double* result;
  std::size_t count;

  template <class Operation>
  void map(Operation operation) const {
    const double* const first = x;  // Copies: a SIMD store may alias the members.
    const double* const second = y;
    double* const out = result;
    const std::size_t n = count;
#pragma GCC unroll 4
    for (std::size_t i = 0; i < n; i += Batch::size) {
      const Batch value =
          operation(Batch::load_unaligned(first + i), Batch::load_unaligned(second + i));
      value.store_unaligned(out + i);
    }
  }
};

/// 1/first! - z/(first + 2)! + z^2/(first + 4)! - ..., to rounding for z up to (pi/4)^2.
template <int first>
Batch alternating_series(const Batch& z) {
  static constexpr auto coefficients = [] {
    std::array<double, 8> inverse{};
    double factorial = first == 2 ? 2.0 : 6.0;
    for (int k = 0; k < 8; ++k) {
      inverse.at(7 - k) = 1.0 / factorial;
      factorial *= (first + 2 * k + 1) * (first + 2 * k + 2);
    }
    return inverse;
  }();
  Batch sum(coefficients[0]);
#pragma GCC unroll 8
  for (std::size_t k = 1; k < coefficients.size(); ++k)
    sum = xsimd::fnma(z, sum, Batch(coefficients[k]));
  return sum;
}

/// sin(x + quarter_turns pi/2). xsimd picks its range reduction by looking at all lanes, which
/// would let neighbours change the rounding; so reduce here, with pi/2 in three parts.
[[gnu::always_inline]] inline Batch turned_sine(const Batch& x, std::uint64_t quarter_turns) {
  using Bits = xsimd::batch<std::uint64_t>;
  // Adding this rounds to an integer, and leaves it in the lowest bits.
  const Batch rounder(0x1.8p52);
  const Batch rounded = xsimd::fma(x, Batch(2.0 * std::numbers::inv_pi), rounder);
  const Batch k = rounded - rounder;
  Batch r = xsimd::fnma(k, Batch(1.57079632673412561417), x);
  r = xsimd::fnma(k, Batch(6.07710050630396597660e-11), r);
  r = xsimd::fnma(k, Batch(2.02226624879595063154e-21), r);
  const Batch limit(std::numbers::pi / 4.0);
  const Batch inside = xsimd::min(xsimd::max(r, -limit), limit);
  const Batch square = inside * inside;
  const Batch sine = xsimd::fnma(inside * square, alternating_series<3>(square), inside);
  const Batch cosine = xsimd::fnma(square, alternating_series<2>(square), Batch(1.0));
  const Bits quadrant = std::bit_cast<Bits>(rounded) + Bits(quarter_turns);
  const Bits value = xsimd::select((quadrant & Bits(1)) == Bits(0), std::bit_cast<Bits>(sine),
                                   std::bit_cast<Bits>(cosine));
  return std::bit_cast<Batch>(value ^ ((quadrant >> 1) << 63)) + 0.0 * r;
}

Batch keeping_nan(const Batch& source, const Batch& value) {
  return xsimd::select(xsimd::isnan(source), source, value);
}

/// xsimd's exponentials convert their argument to an integer, which is undefined for a huge one or
/// NaN. Beyond this bound their values no longer change.
Batch bounded(const Batch& x) {
  const Batch bound(750.0);
  return xsimd::select(xsimd::abs(x) < bound, x, xsimd::copysign(bound, x));
}

Batch indicator(const xsimd::batch_bool<double>& condition) {
  return xsimd::select(condition, Batch(1.0), Batch(0.0));
}

// The next five forms hold for nearly all arguments, and give no finite value where they do not
// hold.

Batch hyperbolic_sine(const Batch& x) {
  const Batch rise = xsimd::expm1(bounded(xsimd::abs(x)));
  return xsimd::copysign(0.5 * (rise + rise / (rise + 1.0)), x);
}

Batch hyperbolic_cosine(const Batch& x) {
  const Batch large = xsimd::exp(bounded(xsimd::abs(x)));
  return 0.5 * large + 0.5 / large;
}

Batch inverse_hyperbolic_sine(const Batch& x) {
  const Batch rise = xsimd::abs(x) + x * x / (1.0 + xsimd::sqrt(1.0 + x * x));
  return xsimd::copysign(keeping_nan(rise, xsimd::log1p(rise)), x);
}

Batch angle(const Batch& y, const Batch& x) {
  const Batch slope = xsimd::abs(y / x);
  const Batch acute = keeping_nan(slope, xsimd::atan(slope));
  return xsimd::copysign(xsimd::select(x < Batch(0.0), std::numbers::pi - acute, acute), y);
}

Batch positive_power(const Batch& base, const Batch& exponent) {
  const Batch logarithm = exponent * xsimd::log(base);
  return keeping_nan(base, keeping_nan(logarithm, xsimd::exp(bounded(logarithm))));
}

/// Leaves to the C library the points where `operation` gives no finite value.
template <class Operation>
void map_where_finite(Function function, const Slots& slots, Operation operation) {
  Batch zero_if_finite(0.0);
  slots.map([&](Batch x, Batch y) {
    const Batch value = keeping_nan(x, operation(x, y));
    zero_if_finite += 0.0 * value;
    return value;
  });
  if (xsimd::all(zero_if_finite == Batch(0.0))) return;
  for (std::size_t i = 0; i < slots.count; ++i) {
    if (!std::isfinite(slots.result[i]))
      slots.result[i] = evaluate(function, slots.x[i], slots.y[i]);
  }
}

void call_function(Function function, const Slots& slots) {
  const auto unary = [&](auto operation) {
    slots.map([&](Batch x, Batch /*y*/) { return keeping_nan(x, operation(x)); });
  };
  const Batch zero(0.0);
  // clang-format off
  switch (function) {
    case Function::exp: return unary([](Batch x) { return xsimd::exp(bounded(x)); });
    case Function::expm1: return unary([](Batch x) { return xsimd::expm1(bounded(x)); });
    case Function::log: return unary([](Batch x) { return xsimd::log(x); });
    case Function::log1p: return unary([](Batch x) { return xsimd::log1p(x); });
    case Function::sin: return unary([](Batch x) { return turned_sine(x, 0); });
    case Function::cos: return unary([](Batch x) { return turned_sine(x, 1); });
    case Function::tan: return unary([](Batch x) { return turned_sine(x, 0) / turned_sine(x, 1); });
    case Function::tanh: return unary([](Batch x) { return xsimd::tanh(bounded(x)); });
    case Function::atan: return unary([](Batch x) { return xsimd::atan(x); });
    case Function::abs: return unary([](Batch x) { return xsimd::abs(x); });
    case Function::floor: return unary([](Batch x) { return xsimd::floor(x); });
    case Function::step: return unary([&](Batch x) { return indicator(x >= zero); });
    case Function::sign: return unary([&](Batch x) { return indicator(x > zero) - indicator(x < zero); });
    case Function::min: return slots.map([](Batch x, Batch y) { return keeping_nan(x, xsimd::select(x < y, x, y)); });
    case Function::max: return slots.map([](Batch x, Batch y) { return keeping_nan(x, xsimd::select(x > y, x, y)); });
    case Function::sinh: return map_where_finite(function, slots, [](Batch x, Batch /*y*/) { return hyperbolic_sine(x); });
    case Function::cosh: return map_where_finite(function, slots, [](Batch x, Batch /*y*/) { return hyperbolic_cosine(x); });
    case Function::asinh: return map_where_finite(function, slots, [](Batch x, Batch /*y*/) { return inverse_hyperbolic_sine(x); });
    case Function::atan2: return map_where_finite(function, slots, angle);
    case Function::pow: return map_where_finite(function, slots, positive_power);
    default: break;
  }
  // clang-format on
  // Padding repeats a point, and these functions are dear.
  const auto repeats = [](const double* values, std::size_t i) {
    return std::bit_cast<std::uint64_t>(values[i]) == std::bit_cast<std::uint64_t>(values[i - 1]);
  };
  for (std::size_t i = 0; i < slots.count; ++i) {
    slots.result[i] = i > 0 && repeats(slots.x, i) && repeats(slots.y, i)
                          ? slots.result[i - 1]
                          : evaluate(function, slots.x[i], slots.y[i]);
  }
}

void add_product(const Batch& a, const Slots& slots, const double* middle) {
  slots.map([&](Batch u, Batch v) {
    const Batch factor = Batch::load_unaligned(std::exchange(middle, middle + Batch::size));
    return xsimd::fma(a, u * factor, v);
  });
}

void run_step(const Instruction& step, double t, const Slots& slots, const double* middle) {
  using Code = Instruction::Code;
  const auto [x, y, result, count] = slots;
  const Batch a(step.a);
  const Batch b(step.b);
  switch (step.code) {
    case Code::constant:
    case Code::time:
      std::fill_n(result, count, step.code == Code::time ? t : step.b);
      return;
    case Code::affine:
      return slots.map([=](Batch u, Batch /*v*/) { return xsimd::fma(a, u, b); });
    case Code::add_scaled:
      return slots.map([=](Batch u, Batch v) { return xsimd::fma(a, u, v); });
    case Code::multiply:
      return slots.map([](Batch u, Batch v) { return u * v; });
    case Code::add_product:
      return add_product(a, slots, middle);
    case Code::divide:
      return slots.map([](Batch u, Batch v) { return u / v; });
    case Code::square_root:
      return slots.map([](Batch u, Batch /*v*/) { return xsimd::sqrt(u); });
    case Code::power:
      return slots.map([=](Batch u, Batch /*v*/) { return positive_power(u, a); });
    case Code::call:
      return call_function(step.function, slots);
    case Code::table:
      const std::array arguments{x, step.table->arity() == 3 ? middle : y, y};
      return step.table->evaluate(std::span(arguments).first(step.table->arity()), {result, count});
  }
}

}  // namespace

void execute(std::span<const Instruction> steps, double t, double* slots, std::size_t count) {
  const auto slot = [slots](std::size_t index) { return slots + index * tape_block; };
  for (const Instruction& step : steps) {
    run_step(step, t, {slot(step.x), slot(step.y), slot(step.result), count}, slot(step.middle));
  }
}

}  // namespace fisherflow
