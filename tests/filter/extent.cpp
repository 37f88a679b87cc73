#include "filter/grid/extent.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "fisherflow/numerics/random.hpp"

namespace fisherflow {
namespace {

TEST(Extent, GradedCellsHoldTheIntervalAndAreShortestInTheCore) {
  RandomStream random({.seed = 1}, 0);
  for (int trial = 0; trial < 200; ++trial) {
    const double cell = std::exp(10.0 * random.uniform() - 5.0);
    const Core core{100.0 * cell * (random.uniform() - 0.5), 40.0 * cell * random.uniform()};
    const double lower = core.centre - cell * std::exp(12.0 * random.uniform());
    const double upper = core.centre + cell * std::exp(12.0 * random.uniform());
    const Extent extent = lay_graded_extent(core, lower, upper, cell);
    EXPECT_GT(extent.place_of(lower), 4.0);
    EXPECT_LT(extent.place_of(upper), extent.points - 4.0);
    const double middle = extent.place_of(core.centre);
    EXPECT_NEAR(extent.at(middle), core.centre, 1e-6 * cell);
    EXPECT_NEAR(extent.at(middle + 0.5) - extent.at(middle - 0.5), extent.cell(), 0.01 * cell);
    EXPECT_LT(extent.cell(), 1.02 * cell);

    const Extent part = extent.part(4.0, extent.points - 4.0, 0.5);
    EXPECT_NEAR(extent.place_of(part.lower), 4.0, 1e-6);
    EXPECT_NEAR(part.cell() / extent.cell(), 2.0, 0.1);
  }
}

}  // namespace
}  // namespace fisherflow
