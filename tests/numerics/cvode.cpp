#include "fisherflow/numerics/cvode.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

OdeSolver scalar_solver(const std::function<double(double t, double y)>& slope, double start,
                        OdeOptions options = {}) {
  options.relative_tolerance = 1e-10;
  options.absolute_tolerance = {1e-12};
  const auto rate = [slope](double t, std::span<const double> y, std::span<double> result) {
    result[0] = slope(t, y[0]);
    return true;
  };
  return {{.rate = rate}, start, std::vector{1.0}, options};
}

TEST(OdeSolver, SolvesAStiffSystemWithItsJacobian) {
  const OdeSystem system{
      .rate =
          [](double, std::span<const double> y, std::span<double> rate) {
            rate[0] = -y[0];
            rate[1] = 1e6 * (y[0] - y[1]);
            return true;
          },
      .jacobian =
          [](double, auto, auto, std::span<double> jacobian) {
            std::ranges::copy(std::vector{-1.0, 1e6, 0.0, -1e6}, jacobian.begin());
            return true;
          }};
  OdeSolver solver(system, 0.0, std::vector{1.0, 0.0},
                   {.relative_tolerance = 1e-9, .absolute_tolerance = {1e-11, 1e-11}});
  solver.advance_to(2.0);
  EXPECT_NEAR(solver.state()[1], std::exp(-2.0) / (1.0 - 1e-6), 1e-8);
  EXPECT_LT(solver.evaluations(), 1500);
}

TEST(OdeSolver, SeesAShortPulseBetweenStopsFromEitherSide) {
  const auto pulse = [](double t, double) { return t >= 5.0 && t <= 5.001 ? 1000.0 : 0.0; };
  OdeSolver solver = scalar_solver(pulse, 0.0, {.stops = {5.0, 5.001}});
  solver.advance_to(5.0);
  EXPECT_EQ(solver.state()[0], 1.0);
  solver.advance_to(10.0);
  EXPECT_NEAR(solver.state()[0], 2.0, 1e-10);
  EXPECT_LT(solver.evaluations(), 100);
}

TEST(OdeSolver, StartsFarFromTimeZeroAndRestarts) {
  OdeSolver solver = scalar_solver([](double, double y) { return -1024.0 * y; }, 1e9);
  solver.advance_to(1e9 + 1.0 / 1024.0);
  EXPECT_NEAR(solver.state()[0], std::exp(-1.0), 1e-8);
  solver.restart(0.0, std::vector{2.0});
  solver.advance_to(1.0 / 1024.0);
  EXPECT_NEAR(solver.state()[0], 2.0 * std::exp(-1.0), 1e-8);
}

TEST(OdeSolver, ReportsWhereItBlowsUp) {
  OdeSolver solver = scalar_solver([](double, double y) { return y * y; }, 0.0);
  EXPECT_THAT([&] { solver.advance_to(2.0); }, ThrowsMessage<NumericalError>(HasSubstr("t = 1")));
}

TEST(OdeSolver, CapsItsEvaluations) {
  OdeSolver solver =
      scalar_solver([](double t, double) { return std::cos(t); }, 0.0, {.max_evaluations = 50});
  EXPECT_THAT([&] { solver.advance_to(1e3); }, ThrowsMessage<NumericalError>(HasSubstr("stalled")));
}

TEST(OdeSolver, PassesOnTheSystemsException) {
  OdeSolver solver =
      scalar_solver([](double t, double) { return t > 1.0 ? throw InputError("late") : 1.0; }, 0.0);
  EXPECT_THAT([&] { solver.advance_to(2.0); }, ThrowsMessage<InputError>(HasSubstr("late")));
}

}  // namespace
}  // namespace fisherflow
