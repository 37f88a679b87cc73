// The long run in three dimensions, where nothing is factorised.
#include "grid/known.hpp"

namespace fisherflow {
namespace {

TEST(GridInThreeDimensions, FindsTheStationaryDensity) {
  Solved(sde("'y - x', '-x - y', '-z'", "[1, 0, 0], [0, 1, 0], [0, 0, 1]", "point = [0, 0, 1]",
             "end = inf"),
         {.tolerance = 1e-3})
      .expect_density(
          normal("x", "0", "0.5") + "*" + normal("y", "0", "0.5") + "*" + normal("z", "0", "0.5"),
          1e-3);
}

TEST(GridInThreeDimensions, FindsTheMeanExitTime) {
  const Solved run(sde("'0', '-y', '-z'", "[1, 0, 0], [0, 1, 0], [0, 0, 1]", "point = [0.5, 0, 0]",
                       "end = inf", bounds("x", "0", "1", "'absorbing'")),
                   {.tolerance = 1e-3});
  EXPECT_NEAR(run.grid.mean_exit_time(), 0.25, 1e-4);
}

}  // namespace
}  // namespace fisherflow
