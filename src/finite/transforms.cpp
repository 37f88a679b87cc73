// Fast transforms of a function of bits. Each applies a 2 by 2 matrix along every bit.
#include <algorithm>
#include <array>
#include <bit>

#include "finite/octet.hpp"
#include "fisherflow/finite/spins.hpp"

namespace fisherflow {
namespace {

/// The value where the bit is b becomes own[b] times itself, plus other[b] times its partner.
struct Butterfly {
  std::array<double, 2> own;
  std::array<double, 2> other;

  template <class Value>
  void apply(Value& clear, Value& set) const {
    const Value first = own[0] * clear + other[0] * set;
    set = own[1] * set + other[1] * clear;
    clear = first;
  }
};

using Butterflies = std::array<Butterfly, 32>;

/// Fits the fastest cache.
constexpr std::size_t cached_bits = 12;

void mix_lanes(double* values, std::size_t size, const Butterflies& butterflies) {
  std::array<Octet, Octet::bits> own;
  std::array<Octet, Octet::bits> other;
  for (std::size_t bit = 0; bit < Octet::bits; ++bit) {
    for (std::size_t lane = 0; lane < Octet::size; ++lane) {
      own[bit].lanes[lane] = butterflies[bit].own[lane >> bit & 1U];
      other[bit].lanes[lane] = butterflies[bit].other[lane >> bit & 1U];
    }
  }
  for (std::size_t n = 0; n < size; n += Octet::size) {
    Octet x(values + n);
    x.lanes = own[0].lanes * x.lanes + other[0].lanes * x.flipped<0>().lanes;
    x.lanes = own[1].lanes * x.lanes + other[1].lanes * x.flipped<1>().lanes;
    x.lanes = own[2].lanes * x.lanes + other[2].lanes * x.flipped<2>().lanes;
    x.store(values + n);
  }
}

/// Along `count` bits from `first`, in one pass over memory.
template <std::size_t count>
void mix_bits(double* values, std::size_t size, std::size_t first, const Butterflies& butterflies) {
  constexpr std::size_t parts = 1U << count;
  const std::size_t stride = std::size_t{1} << first;
  std::array<Butterfly, count> used{};
  std::copy_n(butterflies.begin() + first, count, used.begin());
  for (std::size_t start = 0; start < size; start += parts * stride) {
    for (std::size_t n = start; n < start + stride; n += Octet::size) {
      std::array<Octet, parts> x;
#pragma GCC unroll 8
      for (std::size_t k = 0; k < parts; ++k) x[k] = Octet(values + n + k * stride);
#pragma GCC unroll 24
      for (std::size_t step = 0; step < count * parts; ++step) {
        const std::size_t k = step % parts;
        const std::size_t partner = k | 1U << step / parts;
        if (k != partner) used[step / parts].apply(x[k].lanes, x[partner].lanes);
      }
#pragma GCC unroll 8
      for (std::size_t k = 0; k < parts; ++k) x[k].store(values + n + k * stride);
    }
  }
}

/// Depth first, so that all but the top passes run in cache.
// NOLINTNEXTLINE(misc-no-recursion): a level for every three bits.
void mix(double* values, std::size_t bits, const Butterflies& butterflies) {
  const std::size_t size = std::size_t{1} << bits;
  std::size_t done = Octet::bits;
  if (bits > cached_bits) {
    done = bits - 1 - (bits - 1) % 3;
    for (std::size_t n = 0; n < size; n += std::size_t{1} << done)
      mix(values + n, done, butterflies);
  } else {
    mix_lanes(values, size, butterflies);
  }
  for (; done + 3 <= bits; done += 3) mix_bits<3>(values, size, done, butterflies);
  if (bits - done == 2) mix_bits<2>(values, size, done, butterflies);
  if (bits - done == 1) mix_bits<1>(values, size, done, butterflies);
}

void transform(std::span<double> values, const Butterflies& butterflies) {
  if (values.size() >= Octet::size)
    return mix(values.data(), std::countr_zero(values.size()), butterflies);
  for (std::size_t bit = 0; 1U << bit < values.size(); ++bit) {
    for (std::size_t n = 0; n < values.size(); ++n) {
      if ((n >> bit & 1U) == 0) butterflies[bit].apply(values[n], values[n | 1U << bit]);
    }
  }
}

}  // namespace

void walsh_hadamard(std::span<double> values) {
  Butterflies butterflies{};
  butterflies.fill({{1.0, -1.0}, {1.0, 1.0}});
  transform(values, butterflies);
}

void sum_departures(std::span<double> values, Mask anchor) {
  Butterflies butterflies{};
  for (std::size_t bit = 0; bit < butterflies.size(); ++bit) {
    butterflies[bit].own = {1.0, 1.0};
    butterflies[bit].other[anchor >> bit & 1U] = 1.0;
  }
  transform(values, butterflies);
}

}  // namespace fisherflow
