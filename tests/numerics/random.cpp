#include "fisherflow/numerics/random.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace fisherflow {
namespace {

TEST(Random, PhiloxGivesItsPublishedValues) {
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(philox({0, 0, 0, 0}, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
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
