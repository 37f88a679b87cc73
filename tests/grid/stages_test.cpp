// Densities that travel or spread so far that the grid must follow them.
#include <set>

#include "grid/known.hpp"

namespace fisherflow {
namespace {

std::size_t count_grids(const Solved& run) {
  std::set<std::vector<double>> seen;
  run.grid.replay([&](const GridSnapshot& snapshot) {
    seen.emplace(snapshot.fine.points.values().begin(), snapshot.fine.points.values().end());
  });
  return seen.size();
}

const std::string integrated = sde("'y', '0'", "[0], [1]", "point = [0, 0]", "end = 1");

TEST(Stages, FollowADensityOverAThousandWidths) {
  const Solved run(sde("'100'", "[1]", "point = [0]", "end = 30"));
  EXPECT_GT(count_grids(run), 3U);
  run.expect_density(normal("x", "100*t", "t"));
  EXPECT_NEAR(run.covariance(), 30.0, 30.0 * 3e-5);
}

TEST(Stages, SlideWithAStiffSpringThatIsShaken) {
  const Solved run(sde("'200*(sin(t) - x) + cos(t)'", "[1]", "mean = [0]\ncovariance = [[0.0025]]",
                       "end = 2", "[expectations]\nabove = 'step(x - 0.9)'"));
  EXPECT_GT(count_grids(run), 3U);
  run.expect_density(normal("x", "sin(t)", "0.0025"));
  EXPECT_NEAR(run.mean(), std::sin(2.0), 1e-7);
  EXPECT_NEAR(run.last().summary.expectations[0],
              std::erfc((0.9 - std::sin(2.0)) / std::sqrt(0.005)) / 2.0, 1e-6);
}

TEST(Stages, FollowASpreadOverDecades) {
  const Solved run(
      sde("'0', '0'", "[1, 0], [0, 1]", "point = [0, 0]", "end = 1e4\noutputs = [1e-2, 1, 1e2]"));
  EXPECT_GT(count_grids(run), 3U);
  run.expect_density(normal("x", "0", "t") + "*" + normal("y", "0", "t"));
}

TEST(Stages, KeepAnInfiniteVarianceInDoubt) {
  const Solved run(sde("'0'", "[1]", "density = '1/(1 + x^2)'", "end = 1e6\noutputs = [1, 1e3]"),
                   {.tolerance = 1e-4});
  EXPECT_TRUE(std::isnan(run.covariance()));
}

TEST(ParallelStages, HandOverBetweenRanks) {
  const Solved run(integrated, {.tolerance = 1e-5}, Communicator::world());
  EXPECT_GT(run.comm.max(static_cast<double>(count_grids(run))), 2.0);
  run.expect_density(normal("y", "0", "t") + "*" + normal("x", "y*t/2", "t^3/12"), 1e-5);
}

}  // namespace
}  // namespace fisherflow
