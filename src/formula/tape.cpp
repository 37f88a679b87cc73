#include "formula/tape.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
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
    for (std::size_t i = 0, n = count; i < n; i += Batch::size) {
      const Batch value =
          operation(Batch::load_unaligned(first + i), Batch::load_unaligned(second + i));
      value.store_unaligned(out + i);
    }
  }
};

/// sin(x + quarter_turns pi/2). xsimd picks its range reduction by looking at all lanes, which
/// would let neighbours change the rounding; so reduce here, with pi/2 in three parts.
Batch turned_sine(const Batch& x, double quarter_turns) {
  const Batch k = xsimd::nearbyint(x * (2.0 * std::numbers::inv_pi));
  Batch r = xsimd::fnma(k, Batch(1.57079632673412561417), x);
  r = xsimd::fnma(k, Batch(6.07710050630396597660e-11), r);
  r = xsimd::fnma(k, Batch(2.02226624879595063154e-21), r);
  const Batch limit(std::numbers::pi / 4.0);
  const Batch inside = xsimd::select(xsimd::abs(r) <= limit, r, xsimd::copysign(limit, r));
  const auto [sine, cosine] = xsimd::sincos(inside);
  const Batch quadrant = k + quarter_turns - 4.0 * xsimd::floor((k + quarter_turns) * 0.25);
  const Batch value = xsimd::select(quadrant == Batch(1.0) || quadrant == Batch(3.0), cosine, sine);
  return xsimd::select(quadrant >= Batch(2.0), -value, value) + 0.0 * r;
}

Batch keeping_nan(const Batch& source, const Batch& value) {
  return xsimd::select(xsimd::isnan(source), source, value);
}

Batch indicator(const xsimd::batch_bool<double>& condition) {
  return xsimd::select(condition, Batch(1.0), Batch(0.0));
}

void call_function(Function function, const Slots& slots) {
  const auto unary = [&](auto operation) {
    slots.map([&](Batch x, Batch /*y*/) { return keeping_nan(x, operation(x)); });
  };
  const Batch zero(0.0);
  // clang-format off
  switch (function) {
    case Function::exp: return unary([](Batch x) { return xsimd::exp(x); });
    case Function::expm1: return unary([](Batch x) { return xsimd::expm1(x); });
    case Function::log: return unary([](Batch x) { return xsimd::log(x); });
    case Function::log1p: return unary([](Batch x) { return xsimd::log1p(x); });
    case Function::sin: return unary([](Batch x) { return turned_sine(x, 0.0); });
    case Function::cos: return unary([](Batch x) { return turned_sine(x, 1.0); });
    case Function::tan: return unary([](Batch x) { return turned_sine(x, 0.0) / turned_sine(x, 1.0); });
    case Function::tanh: return unary([](Batch x) { return xsimd::tanh(x); });
    case Function::atan: return unary([](Batch x) { return xsimd::atan(x); });
    case Function::abs: return unary([](Batch x) { return xsimd::abs(x); });
    case Function::floor: return unary([](Batch x) { return xsimd::floor(x); });
    case Function::step: return unary([&](Batch x) { return indicator(x >= zero); });
    case Function::sign: return unary([&](Batch x) { return indicator(x > zero) - indicator(x < zero); });
    case Function::min: return slots.map([](Batch x, Batch y) { return keeping_nan(x, xsimd::select(x < y, x, y)); });
    case Function::max: return slots.map([](Batch x, Batch y) { return keeping_nan(x, xsimd::select(x > y, x, y)); });
    default: break;
  }
  // clang-format on
  for (std::size_t i = 0; i < slots.count; ++i) {
    slots.result[i] = evaluate(function, slots.x[i], slots.y[i]);
  }
}

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter): `result` is written through `slots`.
void execute(const Instruction& step, double t, const double* x, const double* y,
             const double* middle, double* result, std::size_t count) {
  using Code = Instruction::Code;
  const Slots slots{x, y, result, count};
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
    case Code::divide:
      return slots.map([](Batch u, Batch v) { return u / v; });
    case Code::square_root:
      return slots.map([](Batch u, Batch /*v*/) { return xsimd::sqrt(u); });
    case Code::power:
      return slots.map([=](Batch u, Batch /*v*/) {
        const Batch exponent = a * xsimd::log(u);
        return keeping_nan(u, keeping_nan(exponent, xsimd::exp(exponent)));
      });
    case Code::call:
      return call_function(step.function, slots);
    case Code::table:
      const std::array arguments{x, step.table->arity() == 3 ? middle : y, y};
      return step.table->evaluate(std::span(arguments).first(step.table->arity()), {result, count});
  }
}

}  // namespace fisherflow
