#pragma once

#include <cstddef>
#include <cstring>

namespace fisherflow {

/// The values at eight consecutive states, which differ in their lowest three bits. The compiler
/// fits it to the machine's registers. Passing it by value would depend on those.
struct Octet {
  static constexpr std::size_t size = 8;
  static constexpr std::size_t bits = 3;
  using Lanes = double __attribute__((vector_size(size * sizeof(double))));

  Octet() = default;
  explicit Octet(const double* values) { std::memcpy(&lanes, values, sizeof lanes); }
  void store(double* values) const { std::memcpy(values, &lanes, sizeof lanes); }

  /// The values at the states with one of those bits flipped.
  template <std::size_t bit>
  [[nodiscard]] Octet flipped() const {
    constexpr int m = 1 << bit;
    Octet result;
    result.lanes =
        __builtin_shufflevector(lanes, lanes, m, 1 ^ m, 2 ^ m, 3 ^ m, 4 ^ m, 5 ^ m, 6 ^ m, 7 ^ m);
    return result;
  }

  Lanes lanes{};
};

}  // namespace fisherflow
