#include "fisherflow/numerics/random.hpp"

#include <algorithm>
#include <bit>
#include <numbers>
#include <numeric>
#include <xsimd/xsimd.hpp>

namespace fisherflow {
namespace {

using Floats = xsimd::batch<float>;
using Words = xsimd::batch<std::int32_t>;

std::uint32_t low(std::uint64_t bits) { return static_cast<std::uint32_t>(bits); }
std::uint32_t high(std::uint64_t bits) { return static_cast<std::uint32_t>(bits >> 32U); }

RandomWords key_of(const StreamName& name) {
  return {low(name.seed), high(name.seed), name.purpose, 0};
}

/// Takes the words one by one, so that a loop over counters vectorises.
[[gnu::always_inline]] inline void threefry_rounds(std::uint32_t& a, std::uint32_t& b,
                                                   std::uint32_t& c, std::uint32_t& d,
                                                   const RandomWords& key) {
  constexpr std::array<int, 8> first_turn{10, 11, 13, 23, 6, 17, 25, 18};
  constexpr std::array<int, 8> second_turn{26, 21, 27, 5, 20, 11, 10, 20};
  const std::array<std::uint32_t, 5> keys{key[0], key[1], key[2], key[3],
                                          0x1BD11BDAU ^ key[0] ^ key[1] ^ key[2] ^ key[3]};
#pragma GCC unroll 13
  for (std::uint32_t round = 0; round < 13; ++round) {
    if (round % 4 == 0) {
      const std::uint32_t k = round / 4;
      a += keys[k];
      b += keys[(k + 1) % 5];
      c += keys[(k + 2) % 5];
      d += keys[(k + 3) % 5] + k;
    }
    std::uint32_t& with_a = round % 2 == 0 ? b : d;
    std::uint32_t& with_c = round % 2 == 0 ? d : b;
    a += with_a;
    with_a = std::rotl(with_a, first_turn[round % 8]) ^ a;
    c += with_c;
    with_c = std::rotl(with_c, second_turn[round % 8]) ^ c;
  }
}

Words load(const std::uint32_t* bits) {
  return Words::load_unaligned(reinterpret_cast<const std::int32_t*>(bits));
}

std::size_t padded(std::size_t count) {
  return (count + Floats::size - 1) / Floats::size * Floats::size;
}

/// Writes four rows of words: those of one call of the generator for each path.
void draw_words(const StreamName& first, std::span<const std::uint32_t> offsets,
                std::array<std::uint32_t, 2> call, std::uint32_t* bits) {
  const std::size_t n = offsets.size();
  const RandomWords key = key_of(first);
  const std::uint32_t first_low = low(first.path);
  const std::uint32_t first_high = high(first.path);
#pragma omp simd simdlen(16)
  for (std::size_t k = 0; k < n; ++k) {
    std::uint32_t a = first_low + offsets[k];
    std::uint32_t b = first_high + (a < first_low ? 1 : 0);
    std::uint32_t c = call[0];
    std::uint32_t d = call[1];
    threefry_rounds(a, b, c, d, key);
    bits[k] = a;
    bits[n + k] = b;
    bits[2 * n + k] = c;
    bits[3 * n + k] = d;
  }
}

/// From all bits but the sign.
Floats exponential_of(Words bits) {
  return -xsimd::log((xsimd::to_float(bits & Words(0x7FFFFFFF)) + 0.5F) * 0x1p-31F);
}

/// Box and Muller's two normal numbers. The angle lies in [-pi/4, pi/4], where sine and cosine are
/// cheapest, and two spare bits carry it to the other quarters of the circle.
void box_muller(Words radius_bits, Words angle_bits, float* first, float* second) {
  const Floats length = xsimd::sqrt(2.0F * exponential_of(radius_bits));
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

RandomWords threefry(RandomWords counter, const RandomWords& key) {
  threefry_rounds(counter[0], counter[1], counter[2], counter[3], key);
  return counter;
}

RandomStream::RandomStream(const StreamName& name, std::uint32_t event)
    : key_(key_of(name)), counter_{low(name.path), high(name.path), event, 0} {}

RandomStream::result_type RandomStream::operator()() {
  if (used_ == words_.size()) {
    words_ = threefry(counter_, key_);
    ++counter_[3];
    used_ = 0;
  }
  used_ += 2;
  return (std::uint64_t{words_[used_ - 2]} << 32U) | words_[used_ - 1];
}

double RandomStream::uniform() { return (static_cast<double>((*this)() >> 12U) + 0.5) * 0x1p-52; }

void RandomStream::fill(std::span<std::uint32_t> words) {
  const std::size_t calls = words.size() / 4;
  const RandomWords key = key_;
  const RandomWords first = counter_;
  std::uint32_t* const bits = words.data();
#pragma omp simd simdlen(16)
  for (std::size_t k = 0; k < calls; ++k) {
    std::uint32_t a = first[0];
    std::uint32_t b = first[1];
    std::uint32_t c = first[2];
    std::uint32_t d = first[3] + low(k);
    threefry_rounds(a, b, c, d, key);
    bits[k] = a;
    bits[calls + k] = b;
    bits[2 * calls + k] = c;
    bits[3 * calls + k] = d;
  }
  counter_[3] += low(calls);
}

void EventNumbers::draw(const StreamName& first, std::span<const std::size_t> offsets,
                        std::uint32_t event, std::uint32_t call) {
  constexpr std::size_t chunk = 4 * Floats::size;
  const std::array rows{&normal, &exponential, &second_exponential};
  for (std::vector<double>* row : rows) row->resize(padded(offsets.size()));
  std::array<std::uint32_t, chunk> near{};
  std::array<std::uint32_t, 4 * chunk> bits{};
  std::array<std::array<float, chunk>, 4> numbers{};
  for (std::size_t begin = 0; begin < offsets.size(); begin += chunk) {
    const auto part = offsets.subspan(begin, std::min(chunk, offsets.size() - begin));
    const std::size_t n = padded(part.size());
    std::ranges::transform(part, near.begin(), low);
    draw_words(first, std::span(near).first(n), {event, call}, bits.data());
    for (std::size_t k = 0; k < n; k += Floats::size) {
      box_muller(load(&bits[k]), load(&bits[n + k]), &numbers[0][k], &numbers[3][k]);
      exponential_of(load(&bits[2 * n + k])).store_unaligned(&numbers[1][k]);
      exponential_of(load(&bits[3 * n + k])).store_unaligned(&numbers[2][k]);
    }
    for (std::size_t i = 0; i < rows.size(); ++i)
      std::copy_n(numbers[i].data(), n, rows[i]->data() + begin);
  }
}

NormalStreams::NormalStreams(const StreamName& first, std::size_t count)
    : first_(first),
      stride_(padded(count)),
      offsets_(stride_),
      bits_(4 * stride_),
      normals_(4 * stride_) {
  std::iota(offsets_.begin(), offsets_.end(), 0U);
}

void NormalStreams::keep(std::span<const std::size_t> lanes) {
  for (std::size_t k = 0; k < lanes.size(); ++k) offsets_[k] = offsets_[lanes[k]];
  stride_ = padded(lanes.size());
  offsets_.resize(stride_);
  if (drawn_ % 4 != 0) refill();
}

void NormalStreams::next(double scale, std::span<double> values) {
  if (drawn_ % 4 == 0) refill();
  const float* normals = &normals_[drawn_ % 4 * stride_];
  ++drawn_;
#pragma omp simd
  for (std::size_t k = 0; k < values.size(); ++k) values[k] = scale * normals[k];
}

void NormalStreams::refill() {
  const std::size_t n = stride_;
  const std::uint64_t call = drawn_ / 4;
  std::uint32_t* bits = bits_.data();
  draw_words(first_, offsets_, {low(call), high(call)}, bits);
  for (std::size_t k = 0; k < 2 * n; k += Floats::size) {
    box_muller(load(bits + k), load(bits + 2 * n + k), &normals_[k], &normals_[2 * n + k]);
  }
}

}  // namespace fisherflow
