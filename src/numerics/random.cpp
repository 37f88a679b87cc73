#include "fisherflow/numerics/random.hpp"

#include <numbers>
#include <xsimd/xsimd.hpp>

namespace fisherflow {
namespace {

using Floats = xsimd::batch<float>;
using Words = xsimd::batch<std::int32_t>;

std::uint32_t low(std::uint64_t bits) { return static_cast<std::uint32_t>(bits); }
std::uint32_t high(std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32U); }

/// The second word of the counter, which the purpose shares with the path's high bits.
std::uint32_t second_word(std::uint64_t path, std::uint32_t purpose) {
  return high(path) | (purpose << 16U);
}

/// Takes the words one by one, so that a loop over counters vectorises.
[[gnu::always_inline]] inline void philox_rounds(std::uint32_t& a, std::uint32_t& b,
                                                 std::uint32_t& c, std::uint32_t& d,
                                                 std::uint64_t key) {
#pragma GCC unroll 10
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53U} * a;
    const std::uint64_t second = std::uint64_t{0xCD9E8D57U} * c;
    a = high(second) ^ b ^ (low(key) + round * 0x9E3779B9U);
    b = low(second);
    c = high(first) ^ d ^ (high(key) + round * 0xBB67AE85U);
    d = low(first);
  }
}

Words load(const std::uint32_t* bits) {
  return Words::load_unaligned(reinterpret_cast<const std::int32_t*>(bits));
}

/// Box and Muller's two normal numbers. The angle lies in [-pi/4, pi/4], where sine and cosine are
/// cheapest, and two spare bits carry it to the other quarters of the circle.
void box_muller(Words radius_bits, Words angle_bits, float* first, float* second) {
  const Floats uniform = (xsimd::to_float(radius_bits & Words(0x7FFFFFFF)) + 0.5F) * 0x1p-31F;
  const Floats length = xsimd::sqrt(-2.0F * xsimd::log(uniform));
  const Floats radius = xsimd::select(xsimd::to_float(radius_bits) < Floats(0.0F), -length, length);
  const Floats angle = xsimd::to_float(angle_bits) * (0x1p-33F * std::numbers::pi_v<float>);
  const Floats square = angle * angle;
  // Taylor's series, to below the rounding of a float.
  const Floats sine =
      angle *
      (1.0F + square * (-1.0F / 6 + square * (1.0F / 120 +
                                              square * (-1.0F / 5040 + square * (1.0F / 362880)))));
  const Floats cosine = xsimd::sqrt(1.0F - sine * sine);
  const auto swap = xsimd::to_float(angle_bits & Words(1)) > Floats(0.0F);
  (radius * xsimd::select(swap, sine, cosine)).store_unaligned(first);
  (radius * xsimd::select(swap, cosine, sine)).store_unaligned(second);
}

}  // namespace

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter, std::uint64_t key) {
  philox_rounds(counter[0], counter[1], counter[2], counter[3], key);
  return counter;
}

RandomStream::RandomStream(const StreamName& name, std::uint32_t event)
    : key_(name.seed), counter_{low(name.path), second_word(name.path, name.purpose), event, 0} {}

RandomStream::result_type RandomStream::operator()() {
  if (used_ == words_.size()) {
    words_ = philox(counter_, key_);
    ++counter_[3];
    used_ = 0;
  }
  used_ += 2;
  return (std::uint64_t{words_[used_ - 2]} << 32U) | words_[used_ - 1];
}

double RandomStream::uniform() { return (static_cast<double>((*this)() >> 12U) + 0.5) * 0x1p-52; }

NormalStreams::NormalStreams(const StreamName& first, std::size_t count)
    : first_(first),
      stride_((count + Floats::size - 1) / Floats::size * Floats::size),
      bits_(4 * stride_),
      normals_(4 * stride_) {}

void NormalStreams::next(double scale, std::span<double> values) {
  if (drawn_ % 4 == 0) refill();
  const float* normals = &normals_[drawn_ % 4 * stride_];
  ++drawn_;
#pragma omp simd
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = scale * normals[k];
}

void NormalStreams::refill() {
  const std::size_t n = stride_;
  const StreamName first = first_;
  const std::uint64_t call = drawn_ / 4;
  std::uint32_t* bits = bits_.data();
#pragma omp simd
  for (std::size_t k = 0; k < n; ++k) {
    std::uint32_t a = low(first.path + k);
    std::uint32_t b = second_word(first.path + k, first.purpose);
    std::uint32_t c = low(call);
    std::uint32_t d = high(call);
    philox_rounds(a, b, c, d, first.seed);
    bits[k] = a;
    bits[n + k] = b;
    bits[2 * n + k] = c;
    bits[3 * n + k] = d;
  }
  for (std::size_t k = 0; k < 2 * n; k += Floats::size) {
    box_muller(load(bits + k), load(bits + 2 * n + k), &normals_[k], &normals_[2 * n + k]);
  }
}

}  // namespace fisherflow
