// The moment-matching filter against the grid filter, on many paths of each standard case and of
// models that its settings were not chosen on.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/tracking.hpp"

namespace fisherflow::tracking {
namespace {

constexpr double lost_distance = 0.3;

/// Expects the default degree to lose no path, and returns its median distance over paths and
/// times.
double median_distance(const FilterProblem& problem, std::size_t paths, double tolerance = 1e-6) {
  const auto filter = make_filter(problem, {});
  const auto grid = grid_filter(problem, tolerance);
  const Cloud start = cloud_of(*filter);
  const int substeps = std::max(5, static_cast<int>(problem.interval / 0.002));
  std::vector<double> distances;
  std::size_t flagged = 0;
  for (std::size_t path = 0; path < paths; ++path) {
    const Observations data = draw_data(problem, start, path, substeps);
    const Pass truth = pass(*grid, data);
    EXPECT_EQ(truth.track.failure, "") << "path " << path;
    if (!truth.track.failure.empty()) continue;
    const Pass ours = pass(*filter, data, &truth);
    EXPECT_LT(ours.worst_distance(), lost_distance) << "path " << path << " " << ours.track.failure;
    flagged += ours.track.flagged > 0 ? 1 : 0;
    distances.insert(distances.end(), ours.distances.begin(), ours.distances.end());
  }
  std::ranges::sort(distances);
  const double median = distances.at(distances.size() / 2);
  fmt::print("{} paths, {} flagged: median distance {:.2e}, largest {:.2e}\n", paths, flagged,
             median, distances.back());
  return median;
}

TEST(MomentFilterSafety, CubicSensor) {
  EXPECT_LT(median_distance(shipped("cubic_sensor", 0.01), 2000), 1.2e-3);
}

TEST(MomentFilterSafety, CubicSensorWithLittleNoise) {
  EXPECT_LT(median_distance(shipped("cubic_sensor", 0.01, {"parameters.r=0.1"}), 2000), 1.2e-3);
}

TEST(MomentFilterSafety, CubicSensorForLong) {
  EXPECT_LT(median_distance(shipped("cubic_sensor", 0.01, {"time.end=10"}), 2000), 0.7e-3);
}

TEST(MomentFilterSafety, Benes) {
  EXPECT_LT(median_distance(shipped("benes", 0.01), 2000), 0.8e-3);
}

TEST(MomentFilterSafety, SharpSensor) {
  EXPECT_LT(median_distance(shipped("sharp_sensor", 0.5), 2000, 1e-4), 2.3e-3);
}

TEST(MomentFilterSafety, VanDerPol) {
  EXPECT_LT(median_distance(shipped("van_der_pol", 0.01), 200, 1e-3), 4.3e-3);
}

TEST(MomentFilterSafety, VanDerPolWithLittleNoise) {
  const FilterProblem problem = shipped("van_der_pol", 0.01, {"parameters.r=0.1", "time.end=2"});
  EXPECT_LT(median_distance(problem, 200, 1e-3), 4.3e-3);
}

struct Stranger {
  std::string model;
  std::string initial;
  std::string observation;
  double interval = 0.0;
  double allowed_median = 0.01;
};

TEST(MomentFilterSafety, OtherModels) {
  const std::vector<Stranger> strangers{
      {"drift = ['2*x*(1 - x/1000)'], noise = [['0.5*x']]", "point = [20]",
       "distribution = {kind = 'poisson', rate = '0.05*x'}", 0.5},
      {"drift = ['3*(0.04 - x)'], noise = [['0.35*sqrt(x)']]", "point = [0.04]",
       "distribution = {kind = 'normal', variance = 'x'}", 0.02},
      {"drift = ['2*(0.3 - x)'], noise = [['0.6*sqrt(x*(1 - x))']]", "point = [0.5]",
       "distribution = {kind = 'bernoulli', probability = 'x'}", 0.1},
      {"drift = ['-0.1*x'], noise = [[1]]", "mean = [0], covariance = [[25]]",
       "distribution = {kind = 'student', mean = 'x', scale = 0.3, nu = 2}", 1.0},
      // These posteriors have more bumps than degree 8 can draw.
      {"drift = ['-0.2*x'], noise = [[1]]", "mean = [0], covariance = [[2]]",
       "sensor = ['sin(x)'], noise = [[0.2]]", 0.2, 0.1},
      {"drift = ['-x/2 + 25*x/(1 + x^2) + 8*cos(1.2*t)'], noise = [[3]]",
       "mean = [0], covariance = [[5]]", "sensor = ['x^2/20'], noise = [[1]]", 1.0, 0.1}};
  for (const Stranger& stranger : strangers) {
    SCOPED_TRACE(stranger.model);
    const FilterProblem problem = problem_of(
        fmt::format("model = {{state = ['x'], {}}}\ninitial = {{{}}}\ntime = {{end = {}}}\n"
                    "observation = {{mode = 'discrete', columns = ['y'], {}}}",
                    stranger.model, stranger.initial, 20.0 * stranger.interval,
                    stranger.observation),
        stranger.interval);
    EXPECT_LT(median_distance(problem, 20), stranger.allowed_median);
  }
}

}  // namespace
}  // namespace fisherflow::tracking
