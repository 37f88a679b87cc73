#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <numeric>

#include "support/tracking.hpp"

namespace fisherflow {
namespace {

using tracking::cloud_of;

const std::string decay = R"(
  model = { state = "x", drift = "-0.5*x", noise = 0.8 }
  initial = { mean = 1, covariance = 2 }
  time = { end = 3 }
  [observation]
  mode = "discrete"
)";

class EveryMethod : public testing::TestWithParam<FilterKind> {
 protected:
  static void take(Filter& filter, const Observations& data, std::size_t from, std::size_t to) {
    for (std::size_t k = from; k < to; ++k) {
      filter.predict(data.times[k]);
      filter.correct(data[k]);
    }
  }

  FilterProblem problem = tracking::shipped("sharp_sensor", 0.5, {"observation.noise=0.3"});
  FilterMethod method{.kind = GetParam()};
  std::unique_ptr<Filter> filter = make_filter(problem, method);
  Observations data = tracking::draw_data(problem, cloud_of(*filter), 1);
};

TEST_P(EveryMethod, GoesOnBitForBitFromASavedStateAndAfterOtherPaths) {
  take(*filter, data, 0, 4);
  const std::string saved = filter->save();
  take(*filter, data, 4, data.size());
  const Cloud expected = cloud_of(*filter);

  const auto other = make_filter(problem, method);
  other->restart(5);
  take(*other, tracking::draw_data(problem, cloud_of(*other), 2), 0, 7);
  other->load(saved);
  take(*other, data, 4, data.size());
  EXPECT_EQ(cloud_of(*other).weights, expected.weights);
  other->restart(0);
  take(*other, data, 0, data.size());
  EXPECT_EQ(cloud_of(*other).weights, expected.weights);
  EXPECT_EQ(other->moments().mean, filter->moments().mean);
}

TEST_P(EveryMethod, HasOneLikelihoodAndACloudWithItsMoments) {
  const double expected = tracking::pass(*filter, data).track.log_likelihood;
  EXPECT_EQ(log_likelihood(problem, method, data), expected);
  const Cloud cloud = cloud_of(*filter);
  const auto x = cloud.points.row(0);
  EXPECT_NEAR(std::reduce(cloud.weights.begin(), cloud.weights.end()), 1.0, 1e-12);
  EXPECT_NEAR(std::inner_product(x.begin(), x.end(), cloud.weights.begin(), 0.0),
              filter->moments().mean[0], 1e-7);
}

INSTANTIATE_TEST_SUITE_P(Filters, EveryMethod,
                         testing::Values(FilterKind::projection, FilterKind::grid,
                                         FilterKind::particle, FilterKind::ekf, FilterKind::ukf));

TEST(GridFilter, ItsErrorFollowsTheToleranceAndItsEstimate) {
  const FilterProblem problem = tracking::problem_of(decay + "sensor = 'x'\nnoise = 0.5", 0.1);
  const auto exact = make_filter(problem, {.kind = FilterKind::ekf});
  const Observations data = tracking::draw_data(problem, cloud_of(*exact), 3);
  for (const double tolerance : {1e-4, 1e-6, 1e-8}) {
    const auto grid = tracking::grid_filter(problem, tolerance);
    exact->restart(0);
    for (std::size_t k = 0; k < data.size(); ++k) {
      for (Filter* filter : {grid.get(), exact.get()}) {
        filter->predict(data.times[k]);
        filter->correct(data[k]);
      }
      const Cloud cloud = cloud_of(*grid);
      const std::vector<double> logs = exact->log_density(cloud.points);
      double error = 0.0;
      for (std::size_t n = 0; n < logs.size(); ++n) {
        error += cloud.weights[n] * std::abs(std::expm1(logs[n] - cloud.log_density[n]));
      }
      EXPECT_LT(error, tolerance) << k;
      EXPECT_LT(error, 2.0 * grid->residual() + 1e-9) << k;
    }
  }
}

TEST(KalmanFilters, SpreadNoiseFromAPointAlongAChainOfStates) {
  const FilterProblem problem = tracking::problem_of(R"(
    model = { state = ["x", "v", "a"], drift = ["v", "a", 0], noise = [[0], [0], [1]] }
    initial = { point = [0, 1, 0] }
    time = { end = 2 }
    observation = { mode = "discrete", sensor = "x", noise = 1 })",
                                                     2.0);
  for (const FilterKind kind : {FilterKind::ekf, FilterKind::ukf}) {
    const auto filter = make_filter(problem, {.kind = kind});
    filter->predict(2.0);
    EXPECT_NEAR(filter->moments().mean[0], 2.0, 1e-9);
    EXPECT_NEAR(filter->moments().covariance(0, 0), 32.0 / 20.0, 1e-7);  // t^5 / 20
  }
}

TEST(KalmanFilters, KeepTheirDigitsUnderADiffusePrior) {
  const FilterProblem problem =
      tracking::problem_of(decay + "sensor = 'x'\nnoise = 0.01", 1.0, {"initial.covariance=1e14"});
  for (const FilterKind kind : {FilterKind::ekf, FilterKind::ukf}) {
    const auto filter = make_filter(problem, {.kind = kind});
    filter->correct({0.0, std::array{3.0}});
    EXPECT_NEAR(filter->moments().covariance(0, 0), 1e-4, 1e-12);
  }
}

/// A channel's law, and equally spaced values that hold all its mass.
struct LawCase {
  std::string keys;
  double first;
  double step;
  int count;
};

TEST(ObservationLaws, HaveMassOneAndAreWhatIsDrawn) {
  constexpr std::size_t draws = 20'000;
  for (const auto& [keys, first, step, count] : std::vector<LawCase>{
           {"sensor = 'x^2'\nnoise = 'x'", -10.0, 0.01, 2000},
           {"sensor = 'x'\nnoise = 2\nperiod = 5", -2.495, 0.01, 500},
           {"distribution = { kind = 'bernoulli', probability = 'x' }", 0.0, 1.0, 2},
           {"distribution = { kind = 'poisson', rate = '3*x' }", 0.0, 1.0, 40},
           {"distribution = { kind = 'student', mean = 'x', scale = 0.5, nu = 9 }", -40.0, 0.05,
            1600}}) {
    const ObservationModel observation =
        tracking::problem_of(decay + keys, 1.0, {"initial.mean=0.5"}).observation;
    Likelihood likelihood(observation);
    double mass = 0.0;
    double wave = 0.0;
    for (int k = 0; k < count; ++k) {
      const double y = first + step * k;
      double log = 0.0;
      likelihood.evaluate({0.0, {&y, 1}}, Matrix(1, 1, 0.7), {&log, 1});
      mass += step * std::exp(log);
      wave += step * std::exp(log) * std::cos(y);
    }
    EXPECT_NEAR(mass, 1.0, 1e-9) << keys;
    Matrix values;
    DatumSampler(observation).draw(0.0, 1.0, Matrix(1, draws, 0.7), {}, {.seed = 1}, 0, values);
    double drawn = 0.0;
    for (const double y : values.values()) drawn += std::cos(y) / draws;
    EXPECT_NEAR(drawn, wave, 3.0 / std::sqrt(draws)) << keys;
  }
}

}  // namespace
}  // namespace fisherflow
