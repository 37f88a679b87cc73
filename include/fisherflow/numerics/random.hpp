#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace fisherflow {

using RandomWords = std::array<std::uint32_t, 4>;

/// The Threefry4x32-13 generator: 128 random bits as a pure function of a counter and a key.
[[nodiscard]] RandomWords threefry(RandomWords counter, const RandomWords& key);

/// Names a random stream. Streams that differ in any field are independent.
struct StreamName {
  std::uint64_t seed = 0;
  std::uint64_t path = 0;
  std::uint32_t purpose = 0;
};

/// The random bits of one event, such as a time step, on one path. Standard distributions take it.
class RandomStream {
 public:
  using result_type = std::uint64_t;

  RandomStream(const StreamName& name, std::uint32_t event);

  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return std::numeric_limits<result_type>::max(); }
  result_type operator()();

  /// Uniform on the open interval (0, 1).
  double uniform();

  /// Draws many words with SIMD. Their number must be a multiple of 4.
  void fill(std::span<std::uint32_t> words);

 private:
  RandomWords key_;
  RandomWords counter_;
  RandomWords words_{};
  std::size_t used_ = 4;
};

/// Three independent numbers of one event for each of some paths, drawn with SIMD in single
/// precision. The arrays are padded to a whole number of SIMD registers.
struct EventNumbers {
  std::vector<double> normal{};
  std::vector<double> exponential{};  ///< With mean 1. It reaches 22.
  std::vector<double> second_exponential{};

  /// @param offsets  of the paths' numbers from that of `first`
  /// @param call     tells several draws for one event apart
  void draw(const StreamName& first, std::span<const std::size_t> offsets, std::uint32_t event,
            std::uint32_t call = 0);
};

/// A sequence of standard normal numbers for each of `count` consecutive paths, drawn with SIMD.
/// They have single precision, and reach 6.6 standard deviations.
class NormalStreams {
 public:
  NormalStreams(const StreamName& first, std::size_t count);

  /// Writes `scale` times each path's next number.
  void next(double scale, std::span<double> values);

  /// Goes on with only these of the present paths, given by their increasing places.
  void keep(std::span<const std::size_t> lanes);

 private:
  void refill();

  StreamName first_;
  std::size_t stride_;
  std::uint64_t drawn_ = 0;
  std::vector<std::uint32_t> offsets_;  ///< Of the paths' numbers from the first.
  std::vector<std::uint32_t> bits_;
  std::vector<float> normals_;  ///< Four rows: one call of the generator gives four numbers.
};

}  // namespace fisherflow
