#include "fisherflow/numerics/random.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace fisherflow {
namespace {

TEST(Random, ThreefryGivesItsPublishedValues) {
  EXPECT_EQ(threefry({}, {}), (RandomWords{0x531c7e4f, 0x39491ee5, 0x2c855a92, 0x3d6abf9a}));
  EXPECT_EQ(threefry({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344},
                     {0xa4093822, 0x299f31d0, 0x082efa98, 0xec4e6c89}),
            (RandomWords{0x4aa71d8f, 0x734738c2, 0x431fc6a8, 0xae6debf1}));
}

TEST(Random, FillingGivesTheGeneratorsWords) {
  constexpr std::uint32_t calls = 37;
  std::vector<std::uint32_t> words(std::size_t{4} * calls);
  RandomStream({1, 2, 3}, 4).fill(words);
  for (std::uint32_t k = 0; k < calls; ++k) {
    EXPECT_EQ((RandomWords{words[k], words[calls + k], words[2 * calls + k], words[3 * calls + k]}),
              threefry({2, 0, 4, k}, {1, 0, 3, 0}));
  }
}

TEST(Random, NormalsAreNormalAndUncorrelated) {
  constexpr std::size_t count = 100'000;
  const double error = 1.0 / std::sqrt(count);
  NormalStreams streams({.seed = 3}, count);
  std::vector<std::vector<double>> rows(6, std::vector<double>(count));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    streams.next(1.0, rows[i]);
    for (std::size_t j = 0; j <= i; ++j) {
      const double product =
          std::inner_product(rows[i].begin(), rows[i].end(), rows[j].begin(), 0.0);
      EXPECT_NEAR(product / count, i == j ? 1.0 : 0.0, 5.0 * error);
    }
    for (const double x : {-3.0, -1.5, -0.5, 0.0, 0.7, 2.0, 3.5}) {
      const double exact = 0.5 * std::erfc(-x / std::numbers::sqrt2);
      const auto below = std::ranges::count_if(rows[i], [x](double z) { return z < x; });
      EXPECT_NEAR(static_cast<double>(below) / count, exact,
                  4.0 * error * std::sqrt(exact * (1.0 - exact)));
    }
  }
}

TEST(Random, APathHasItsOwnNormalsInAnyBlock) {
  NormalStreams block({.seed = 5, .path = 4'294'967'290}, 21);
  NormalStreams alone({.seed = 5, .path = 4'294'967'303}, 1);
  std::vector<double> many(21);
  std::vector<double> one(1);
  for (int draw = 0; draw < 9; ++draw) {
    block.next(2.0, many);
    alone.next(2.0, one);
    EXPECT_EQ(many[13], one[0]);
  }
}

TEST(Random, EveryFieldNamesAnotherStream) {
  const double first = RandomStream({1, 2, 3}, 4).uniform();
  EXPECT_EQ(RandomStream({1, 2, 3}, 4).uniform(), first);
  for (RandomStream other : {RandomStream({0, 2, 3}, 4), RandomStream({1, 0, 3}, 4),
                             RandomStream({1, 2, 0}, 4), RandomStream({1, 2, 3}, 0)}) {
    EXPECT_NE(other.uniform(), first);
  }
}

}  // namespace
}  // namespace fisherflow
