// The projection filter that predicts with CVODE, and the choice between the two predictors.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "fisherflow/filter/moment_filter.hpp"
#include "fisherflow/filter/predictor.hpp"
#include "fisherflow/run/filter.hpp"
#include "support/cases.hpp"

namespace fisherflow {
namespace {

const std::string near_zero = "mean = [0.3]\ncovariance = [[0.09]]";

/// One state, seen through one Gaussian sensor.
struct Sensed {
  std::string drift;
  double noise = 1.0;
  std::string sensor = "x";
  double sensor_noise = 0.5;
  std::string family = "degree = 8";
  std::string initial = near_zero;
  std::string more{};
  double interval = 0.5;

  [[nodiscard]] Case input() const {
    return parse_case(
        fmt::format("[model]\nstate = ['x']\ndrift = ['{}']\nnoise = [[{}]]\n[initial]\n{}\n"
                    "[time]\nend = {}\n[observation]\nmode = 'discrete'\nsensor = ['{}']\n"
                    "noise = [[{}]]\ncolumns = ['y']\n[family]\n{}\n{}",
                    drift, noise, initial, 20.0 * interval, sensor, sensor_noise, family, more),
        "case.toml", {});
  }
  [[nodiscard]] FilterProblem problem() const {
    const Case read = input();
    return make_filter_problem(read, read_filter_case(read).observation, {}, interval);
  }
  [[nodiscard]] FilterMethod method(PredictorKind predictor) const {
    return {.family = input().members.back(), .predictor = predictor};
  }
  [[nodiscard]] std::unique_ptr<Filter> cvode() const {
    return make_filter(problem(), method(PredictorKind::cvode));
  }
  [[nodiscard]] std::unique_ptr<Filter> grid() const {
    return make_filter(problem(), {.kind = FilterKind::grid, .tolerance = 1e-8});
  }
};

struct Estimate {
  double mean = 0.0;
  double variance = 0.0;
  double log_likelihood = 0.0;
  FilterFlags flags = 0;
};

/// The data arrive every `interval`, the first at `first` intervals.
Estimate feed(Filter& filter, const std::vector<double>& data, double interval = 0.5,
              double first = 1.0) {
  Estimate result;
  for (const double& value : data) {
    const double t = first++ * interval;
    filter.predict(t);
    const Correction step = filter.correct({t, {&value, 1}});
    result.log_likelihood += step.log_evidence;
    result.flags |= step.flags;
  }
  result.mean = filter.moments().mean[0];
  result.variance = filter.moments().covariance(0, 0);
  return result;
}

/// Kalman's filter for dX = -rate X dt + dW and y = X + N(0, 1/4).
Estimate kalman(Estimate law, double rate, const std::vector<double>& data, double interval = 0.5) {
  for (const double y : data) {
    law.mean *= std::exp(-rate * interval);
    law.variance = law.variance * std::exp(-2.0 * rate * interval) +
                   (rate == 0.0 ? interval : -std::expm1(-2.0 * rate * interval) / (2.0 * rate));
    const double total = law.variance + 0.25;
    law.log_likelihood -=
        0.5 * (std::pow(y - law.mean, 2) / total + std::log(2.0 * std::numbers::pi * total));
    law.mean += law.variance / total * (y - law.mean);
    law.variance *= 0.25 / total;
  }
  return law;
}

/// Under the drift tanh x, the law is cosh x times that of Brownian motion.
Estimate benes(const std::vector<double>& data, double interval) {
  Estimate law = kalman({0.3, 0.09}, 0.0, data, interval);
  law.log_likelihood += std::log(std::cosh(law.mean) / std::cosh(0.3)) +
                        0.5 * (law.variance - 0.09 - interval * static_cast<double>(data.size()));
  const double pull = law.variance * std::tanh(law.mean);
  law.variance += law.variance * law.variance - pull * pull;
  law.mean += pull;
  return law;
}

const Sensed benes_setup{.drift = "tanh(x)",
                         .initial = "density = 'cosh(x)*exp(-(x - 0.3)^2/0.18)'"};

void expect_near(const Estimate& found, const Estimate& exact, double tolerance) {
  EXPECT_NEAR(found.mean, exact.mean, tolerance);
  EXPECT_NEAR(found.variance, exact.variance, tolerance);
  EXPECT_NEAR(found.log_likelihood, exact.log_likelihood, 10.0 * tolerance);
  EXPECT_EQ(describe_flags(found.flags), "");
}

TEST(FlowFilter, IsKalmansInEveryFamilyThatHoldsTheGaussians) {
  const std::vector data{0.4, -1.0, 0.2, 1.5};
  for (const char* family : {"degree = 2", "degree = 8", "kind = 'polynomial'\ndegree = 2",
                             "kind = 'custom'\nstatistics = ['x', 'x^2']"}) {
    SCOPED_TRACE(family);
    const auto filter = Sensed{.drift = "-x", .family = family}.cvode();
    expect_near(feed(*filter, data), kalman({0.3, 0.09}, 1.0, data), 1e-6);
    EXPECT_LT(filter->residual(), 1e-4);
  }
}

TEST(FlowFilter, TakesDataAtTheStartAndAtEqualTimes) {
  const std::vector data{0.4, 9.0, -0.3};
  expect_near(feed(*Sensed{.drift = "-x"}.cvode(), data, 0.0), kalman({0.3, 0.09}, 0.0, data, 0.0),
              1e-8);
  const auto from_point = Sensed{.drift = "-x", .initial = "point = [0.3]"}.cvode();
  expect_near(feed(*from_point, {0.4, 0.2}, 1e-4), kalman({0.3, 0.0}, 1.0, {0.4, 0.2}, 1e-4), 1e-7);
}

TEST(FlowFilter, ReproducesBenes) {
  const std::vector data{0.4, -1.0, 0.2, 1.5};
  expect_near(feed(*benes_setup.cvode(), data), benes(data, 0.5), 1e-4);
}

// Without dynamics nothing but the correction can err, and its projection shows in the next prior.
TEST(FlowFilter, CorrectsExactlyIfTheStatisticsSpanTheSensorAndItsSquare) {
  const auto worst_error = [](const std::string& statistics) {
    const auto filter = Sensed{.drift = "0",
                               .noise = 1e-9,
                               .sensor = "sin(3*x)",
                               .family = "kind = 'custom'\nstatistics = " + statistics}
                            .cvode();
    feed(*filter, {0.8, -0.1, 0.5});
    filter->predict(2.0);
    const auto gap = [&](double x) {
      double exact = -std::pow(x - 0.3, 2) / 0.18;
      for (const double y : {0.8, -0.1, 0.5}) exact -= 2.0 * std::pow(y - std::sin(3.0 * x), 2);
      return filter->log_density(Matrix(1, 1, x))[0] - exact;
    };
    return std::max(std::abs(gap(-0.4) - gap(0.2)), std::abs(gap(1.0) - gap(0.2)));
  };
  EXPECT_LT(worst_error("['x', 'x^2', 'sin(3*x)', 'sin(3*x)^2']"), 1e-6);
  EXPECT_GT(worst_error("['x', 'x^2', 'sin(3*x)']"), 1e-2);
}

TEST(FlowFilter, FollowsTheGridInOtherKindsOfFamily) {
  std::string bumps;
  for (int k = -12; k <= 12; ++k) bumps += fmt::format("'exp(-12*(x - {})^2)',", 0.2 * k);
  const std::vector data{0.9, 0.1, -0.7, -1.2};
  for (const auto& [family, tolerance] :
       {std::pair<std::string, double>{"kind = 'mixture'\ncomponents = [" + bumps + "]", 1e-3},
        {"kind = 'student'\nq = 1.05\nstatistics = ['x', 'x^2', 'x^3', 'x^4']", 1e-2},
        {"kind = 'polynomial'\ndegree = 4", 1e-2}}) {
    SCOPED_TRACE(family);
    const Sensed setup{.drift = "x - x^3", .noise = 0.7, .family = family};
    expect_near(feed(*setup.cvode(), data), feed(*setup.grid(), data), tolerance);
  }
}

// With two parameters, both miss the grid's mean by over 0.1 on these data.
TEST(FlowFilter, StudentsFilterTendsToTheGaussianOne) {
  const auto last = [](const std::string& family) {
    return feed(*Sensed{.drift = "x - x^3", .noise = 0.7, .family = family}.cvode(),
                {0.9, 0.1, -0.7});
  };
  for (const std::string metric : {"'moment'", "'fisher'"}) {
    expect_near(last("kind = 'student'\nnu = 1e5\nmetric = " + metric), last("degree = 2"), 1e-4);
  }
}

TEST(FlowFilter, FollowsTheGridAtWallsAndOnACircle) {
  const std::vector data{0.9, 0.1, -0.7, 0.6};
  for (const char* boundary : {"reflecting", "absorbing", "periodic"}) {
    SCOPED_TRACE(boundary);
    const Sensed setup{
        .drift = "0.5",
        .noise = 0.7,
        .sensor = "sin(pi*x)",
        .family = "degree = 12",
        .initial = "density = '(1 - x^2)^4'",
        .more = fmt::format("[domain.x]\nlower = -1\nupper = 1\nboundary = '{}'", boundary)};
    expect_near(feed(*setup.cvode(), data), feed(*setup.grid(), data), 1e-3);
  }
}

std::vector<double> wavy_data(std::size_t count) {
  std::vector<double> data(count);
  for (std::size_t k = 0; k < count; ++k)
    data[k] = 0.5 + 0.6 * std::sin(0.01 * static_cast<double>(k * k));
  return data;
}

TEST(BoundedFilter, ConvergesToTheGridAtEveryKindOfBound) {
  const std::vector data = wavy_data(70);
  for (const char* bounds :
       {"lower = 0\nboundary = 'reflecting'", "upper = 1\nboundary = 'reflecting'",
        "lower = 0\nboundary = 'absorbing'",
        "lower = 0\nupper = 2\nboundary = ['absorbing', 'reflecting']",
        "lower = -2\nupper = 2\nboundary = 'periodic'"}) {
    SCOPED_TRACE(bounds);
    Sensed setup{.drift = "0.3*cos(pi*x/2)",
                 .noise = 0.7,
                 .sensor = std::string_view(bounds).ends_with("'periodic'") ? "sin(pi*x/2)" : "x",
                 .more = std::string("[domain.x]\n") + bounds};
    const Estimate exact = feed(*make_filter(setup.problem(), {.kind = FilterKind::grid}), data);
    const auto at_degree = [&](int degree) {
      setup.family = fmt::format("degree = {}", degree);
      return feed(*make_filter(setup.problem(), setup.method(PredictorKind::moments)), data);
    };
    expect_near(at_degree(16), exact, 1e-3);
    EXPECT_GT(std::abs(at_degree(2).log_likelihood - exact.log_likelihood), 1e-2);
  }
}

TEST(BoundedFilter, HasTheResidualOfTheOtherPredictorOnACircle) {
  const Sensed setup{.drift = "0.5 + sin(pi*x)",
                     .noise = 0.7,
                     .family = "degree = 4",
                     .initial = "density = 'exp(cos(pi*x))'",
                     .more = "[domain.x]\nlower = -1\nupper = 1\nboundary = 'periodic'"};
  const auto on_mesh = make_filter(setup.problem(), setup.method(PredictorKind::moments));
  const auto by_cvode = setup.cvode();
  on_mesh->predict(0.05);
  by_cvode->predict(0.05);
  EXPECT_NEAR(on_mesh->residual() / by_cvode->residual(), 1.0, 0.02);
}

TEST(SettledFilters, GoOnBitForBitFromASavedStateAndAfterOtherPaths) {
  const Sensed setup{.drift = "-0.5", .more = "[domain.x]\nlower = 0\nboundary = 'reflecting'"};
  const std::vector data = wavy_data(60);
  for (const FilterMethod& method : {setup.method(PredictorKind::automatic),
                                     FilterMethod{.kind = FilterKind::grid, .tolerance = 1e-4}}) {
    const auto first = make_filter(setup.problem(), method);
    const auto second = make_filter(setup.problem(), method);
    feed(*second, std::vector(60, 2.0));
    second->restart(1);
    EXPECT_EQ(feed(*first, data).log_likelihood, feed(*second, data).log_likelihood);
    const auto resumed = make_filter(setup.problem(), method);
    resumed->load(first->save());
    EXPECT_EQ(first->residual(), resumed->residual());
    EXPECT_EQ(feed(*first, data, 0.5, 61.0).log_likelihood,
              feed(*resumed, data, 0.5, 61.0).log_likelihood);
  }
}

// The weights of two narrow peaks ask much of a family, so the error falls slowly with the degree.
TEST(FlowFilter, KeepsBothPeaksOfASharpSensor) {
  Sensed setup{.drift = "x - x^3", .noise = 0.7, .sensor = "x^2", .sensor_noise = 0.02};
  const std::vector data{0.5, 1.1, 0.05, 1.6};
  const Estimate exact = feed(*setup.grid(), data);
  Estimate found{.mean = exact.mean + 1.0};
  for (const int degree : {8, 16, 24}) {
    setup.family = fmt::format("degree = {}", degree);
    const double before = std::abs(found.mean - exact.mean);
    found = feed(*setup.cvode(), data);
    EXPECT_LT(std::abs(found.mean - exact.mean), before / 4.0) << degree;
  }
  expect_near(found, exact, 1e-2);
}

TEST(FlowFilter, TempersADatumFarInTheTail) {
  const std::vector outlier{0.4, 40.0, 20.0};
  expect_near(feed(*Sensed{.drift = "-x"}.cvode(), outlier), kalman({0.3, 0.09}, 1.0, outlier),
              1e-4);
  const std::vector far{0.4, 14.0};
  expect_near(feed(*benes_setup.cvode(), far, 2.0), benes(far, 2.0), 2e-3);
}

TEST(FlowFilter, TempersInThePlane) {
  const Case input = parse_case(
      "[model]\nstate = ['x', 'u']\ndrift = ['-x', '-u']\nnoise = [[1, 0], [0.6, 0.8]]\n"
      "[initial]\nmean = [0.3, 0]\ncovariance = [[0.09, 0], [0, 1]]\n[time]\nend = 1\n"
      "[observation]\nmode = 'discrete'\nsensor = ['x']\nnoise = [[0.5]]\ncolumns = ['y']",
      "case.toml", {});
  const auto filter =
      make_filter(make_filter_problem(input, read_filter_case(input).observation, {}, 0.5),
                  {.family = {.degree = 4}, .predictor = PredictorKind::cvode});
  expect_near(feed(*filter, {0.4, 20.0}), kalman({0.3, 0.09}, 1.0, {0.4, 20.0}), 1e-4);
}

// After a short gap, the tail of the prior is that of the last posterior, which no family knows.
TEST(FlowFilter, IsRightInTheTailOrSaysSo) {
  int flagged = 0;
  for (const double interval : {0.01, 0.1, 0.5}) {
    for (const double datum : {-3.0, -5.0, -9.0}) {
      const std::vector data{0.4, 0.5, datum};
      const Estimate found = feed(*benes_setup.cvode(), data, interval);
      const Estimate exact = benes(data, interval);
      flagged += found.flags != 0 ? 1 : 0;
      if (found.flags != 0) continue;
      EXPECT_NEAR(found.mean, exact.mean, 0.05 * std::sqrt(exact.variance))
          << interval << " " << datum;
      EXPECT_NEAR(found.log_likelihood, exact.log_likelihood, 0.05) << interval << " " << datum;
    }
  }
  EXPECT_GT(flagged, 0);
  EXPECT_LT(flagged, 6);
}

TEST(FlowFilter, ResumesBitForBitAndForgetsEarlierPaths) {
  for (const char* family : {"degree = 6", "kind = 'student'\nnu = 9"}) {
    SCOPED_TRACE(family);
    const Sensed setup{
        .drift = "x - x^3", .noise = 0.7, .sensor = "x^2", .sensor_noise = 0.05, .family = family};
    const auto first = setup.cvode();
    const auto second = setup.cvode();
    feed(*second, {1.5, 0.0, 1.0});
    second->restart(1);
    EXPECT_EQ(feed(*first, {0.5, 1.1}).mean, feed(*second, {0.5, 1.1}).mean);
    const auto resumed = setup.cvode();
    resumed->load(first->save());
    EXPECT_EQ(feed(*first, {0.3}, 0.5, 3.0).log_likelihood,
              feed(*resumed, {0.3}, 0.5, 3.0).log_likelihood);
  }
}

TEST(Predictors, ConvergeToEachOther) {
  // At degree 4 the family's own error is far above the last of these gaps.
  const Sensed setup{.drift = "x - x^3",
                     .noise = 0.7,
                     .sensor = "x^3",
                     .sensor_noise = 1.0,
                     .family = "degree = 4"};
  const std::vector data{0.9, 0.1, -0.7, -0.2};
  const Estimate reference = feed(*setup.cvode(), data);
  std::vector<double> gaps;
  for (const double tolerance : {1e-2, 1e-4, 1e-6}) {
    const auto stepped = make_moment_filter(setup.problem(), setup.method(PredictorKind::moments),
                                            {.taming = 2.5, .reach = 12.0, .tolerance = tolerance});
    const Estimate found = feed(*stepped, data);
    gaps.push_back(std::hypot(found.mean - reference.mean, found.variance - reference.variance,
                              found.log_likelihood - reference.log_likelihood));
  }
  EXPECT_LT(gaps[1], gaps[0] / 2.0);
  EXPECT_LT(gaps[2], gaps[1] / 2.0);
  EXPECT_LT(gaps[2],
            0.05 * std::abs(feed(*setup.grid(), data).log_likelihood - reference.log_likelihood));
}

TEST(Predictors, TheDefaultIsTheCheaperThatCanTakeTheProblem) {
  const auto chosen = [](const Sensed& setup) {
    return chosen_predictor(setup.problem(), setup.method(PredictorKind::automatic));
  };
  EXPECT_EQ(chosen({.drift = "x - x^3", .interval = 0.01}), PredictorKind::moments);
  EXPECT_EQ(chosen({.drift = "x - x^3", .interval = 1e4}), PredictorKind::cvode);
  EXPECT_EQ(chosen({.drift = "-x", .family = "kind = 'student'"}), PredictorKind::cvode);
  EXPECT_EQ(chosen({.drift = "-x", .more = "[domain.x]\nlower = 0\nboundary = 'reflecting'"}),
            PredictorKind::moments);
}

}  // namespace
}  // namespace fisherflow
