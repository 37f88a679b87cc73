// Several ranks must give what one gives, on grids that are not square and at every kind of end.
#include <numbers>

#include "grid/known.hpp"

namespace fisherflow {
namespace {

void expect_same_on_one_rank(const std::string& text, const GridOptions& options,
                             double limit = 1e-12) {
  const Solved alone(text, options);
  const Solved shared(text, options, Communicator::world());
  std::map<std::vector<double>, double> densities;
  const auto key = [](const Matrix& points, std::size_t k) {
    std::vector<double> point;
    for (std::size_t i = 0; i < points.rows(); ++i)
      point.push_back(static_cast<float>(points(i, k)));
    return point;
  };
  alone.grid.replay([&](const GridSnapshot& snapshot) {
    for (std::size_t k = 0; k < snapshot.fine.density.size(); ++k)
      densities[key(snapshot.fine.points, k)] = snapshot.fine.density[k];
  });
  double distance = 0.0;
  shared.grid.replay([&](const GridSnapshot& snapshot) {
    distance = 0.0;
    for (std::size_t k = 0; k < snapshot.fine.density.size(); ++k) {
      distance += snapshot.fine.weights[k] *
                  std::abs(snapshot.fine.density[k] - densities.at(key(snapshot.fine.points, k)));
    }
  });
  EXPECT_LT(shared.comm.sum(distance), limit);
  EXPECT_NEAR(shared.last().error_estimate, alone.last().error_estimate, limit);
  EXPECT_NEAR(shared.last().summary.expectations.at(0), alone.last().summary.expectations.at(0),
              limit);
  for (std::size_t k = 0; k < alone.last().absorbed.size(); ++k) {
    EXPECT_NEAR(shared.last().absorbed[k], alone.last().absorbed[k], limit);
  }
}

const std::string short_time = "end = 0.02\noutputs = 2";
const std::string kinked = "[expectations]\nk = 'max(x + y - 0.3, 0)'\n";
const std::string blob = "mean = [0.4, 0.3]\ncovariance = [[0.01, 0], [0, 0.01]]";

TEST(ParallelGrid, MirrorsAndDiagonals) {
  expect_same_on_one_rank(sde("'-y', '1 - y'", "['sqrt(y)', 0], ['-0.7*sqrt(y)', '0.7*sqrt(y)']",
                              "point = [0, 0.01]", short_time, kinked),
                          {.points = {101, 87}});
}

TEST(ParallelGrid, WallsCirclesAndTime) {
  expect_same_on_one_rank(
      sde("'sin(2*pi*y)', '1 + t'", "[1, 0], [0.3, 0.4]", blob, "end = 0.002\noutputs = 1",
          kinked + bounds("x", "0", "1", "['absorbing', 'reflecting']") +
              bounds("y", "0", "1", "'periodic'")),
      {.points = {90, 97}});
}

TEST(ParallelGrid, ThreeDimensionsWithDamping) {
  expect_same_on_one_rank(sde("'y', '-x - z', '-z'", "[0, 0], [1, 0], [0.5, 0.5]",
                              "mean = [0, 1, 0]\ncovariance = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]",
                              "end = 0.3\noutputs = 1", "[expectations]\nk = 'step(z - 0.2)'"),
                          {.points = {29, 31, 27}});
}

TEST(ParallelGrid, TheStationaryDensity) {
  expect_same_on_one_rank(sde("'-x', '-y'", "[1, 0], [0, 1]", blob, "end = inf", kinked),
                          {.points = {70, 61}}, 1e-9);
}

// So stiff that the steps come from LU factors.
TEST(ParallelGrid, RatesAHundredMillionApart) {
  const Solved run(
      sde("'-x', '-1e8*y'", "[1, 0], [0, 1e4]",
          "mean = [1, 0.3]\ncovariance = [[0.5, 0], [0, 0.5]]", "end = 1\noutputs = 2"),
      {.tolerance = 1e-5}, Communicator::world());
  run.expect_density(normal("x", "exp(-t)", "0.5") + "*" + normal("y", "0.3*exp(-1e8*t)", "0.5"),
                     1e-5);
}

// From the centre of a cube, by the series of its eigenfunctions.
TEST(ParallelGrid, TheExitTimeOfThreeStates) {
  double exact = 0.0;
  for (int i = 1; i < 40; i += 2) {
    for (int j = 1; j < 40; j += 2) {
      const double rate = std::numbers::pi / 2.0 * std::hypot(i, j);
      exact += ((i + j) % 4 == 2 ? -32.0 : 32.0) /
               (std::pow(std::numbers::pi * rate, 2) * i * j * std::cosh(rate));
    }
  }
  constexpr double from_a_square = 0.589370826252;
  std::string cube;
  for (const char* state : {"x", "y", "z"}) cube += bounds(state, "-1", "1", "'absorbing'");
  const Solved run(sde("'0', '0', '0'", "[1, 0, 0], [0, 1, 0], [0, 0, 1]", "point = [0, 0, 0]",
                       "end = inf", cube),
                   {.tolerance = 1e-4}, Communicator::world());
  EXPECT_NEAR(run.grid.mean_exit_time(), from_a_square + exact, 1e-5);
}

// The start is wider than the box.
TEST(ParallelGrid, TheStationaryDensityOfThreeStates) {
  for (const std::string drift : {"'-x + y/2', '-y - x/2', '-z'", "'-x + 6*y', '-y - 6*x', '-z'"}) {
    const Solved run(
        sde(drift, "[1, 0, 0], [0, 1, 0], [0, 0, 1]",
            "mean = [0, 0, 0]\ncovariance = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]", "end = inf"),
        {.tolerance = 1e-3}, Communicator::world());
    run.expect_density(
        normal("x", "0", "0.5") + "*" + normal("y", "0", "0.5") + "*" + normal("z", "0", "0.5"),
        1e-3);
  }
}

TEST(ParallelGrid, AGridTooSmallToShare) {
  expect_same_on_one_rank(
      sde("'-x'", "[1]", "point = [1]", "end = 1\noutputs = 1", "[expectations]\nk = 'abs(x)'"),
      {.points = {24}});
}

}  // namespace
}  // namespace fisherflow
