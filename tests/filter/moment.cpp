#include <fmt/format.h>
#include <gmock/gmock.h>

#include <numbers>

#include "fisherflow/core/errors.hpp"
#include "support/tracking.hpp"

namespace fisherflow::tracking {
namespace {

using std::numbers::pi;
using testing::HasSubstr;

constexpr double missing = std::numeric_limits<double>::quiet_NaN();

/// One state from N(0.3, 0.09), seen through noise 0.2, unless the overrides say otherwise.
FilterProblem scalar(const std::vector<std::string>& overrides,
                     const std::string& initial = "mean = [0.3]\ncovariance = [[0.09]]",
                     const std::string& observation = "sensor = ['x']\nnoise = [[0.2]]") {
  return problem_of(fmt::format("[model]\nstate = ['x']\ndrift = [0]\nnoise = [[0.7]]\n"
                                "[initial]\n{}\n[time]\nend = 5\n"
                                "[observation]\nmode = 'discrete'\ncolumns = ['y']\n{}\n",
                                initial, observation),
                    0.5, overrides);
}

Correction update(Filter& filter, double t, double y) {
  filter.predict(t);
  return filter.correct({t, {&y, 1}});
}

double mean_of(const Filter& filter) { return filter.moments().mean[0]; }
double variance_of(const Filter& filter) { return filter.moments().covariance(0, 0); }

/// Kalman's filter of dU = -rate U dt + 0.7 dW, seen through noise of variance `noise`.
struct ScalarKalman {
  double rate = 0.0;
  double mean = 0.3;
  double variance = 0.09;
  double noise = 0.04;
  double time = 0.0;

  double update(double t, double y) {
    const double h = t - std::exchange(time, t);
    mean *= std::exp(-rate * h);
    variance = variance * std::exp(-2.0 * rate * h) +
               0.49 * (rate == 0.0 ? h : -std::expm1(-2.0 * rate * h) / (2.0 * rate));
    if (std::isnan(y)) return 0.0;
    const double spread = variance + noise;
    const double miss = y - mean;
    mean += variance / spread * miss;
    variance *= noise / spread;
    return -0.5 * (miss * miss / spread + std::log(2.0 * pi * spread));
  }
};

const std::vector<std::pair<double, double>> irregular{
    {0.0, 0.5}, {0.01, 0.4}, {0.7, -0.6}, {0.7, -0.4}, {1.0, missing}, {2.9, 1.1}, {3.0, 0.9}};

TEST(MomentFilter, IsKalmansFilterForAnyGapSharpnessAndOutlier) {
  for (const double noise : {3.0, 0.2, 1e-5}) {
    const auto filter = moment_filter(
        scalar({"model.drift=['-2*x']", fmt::format("observation.noise=[[{}]]", noise)}), 8);
    ScalarKalman kalman{.rate = 2.0, .noise = noise * noise};
    for (const auto& [t, y] :
         {std::pair{0.0, 0.5}, {1e-9, 0.5}, {0.7, missing}, {1.0, 60.0}, {1e6, 0.1}}) {
      const Correction correction = update(*filter, t, y);
      const double evidence = kalman.update(t, y);
      EXPECT_NEAR(correction.log_evidence, evidence, 1e-7 * (1.0 + std::abs(evidence))) << t;
      EXPECT_NEAR(mean_of(*filter), kalman.mean, 1e-6 * std::sqrt(kalman.variance)) << t;
      EXPECT_NEAR(variance_of(*filter) / kalman.variance, 1.0, 1e-6) << t;
      EXPECT_EQ(correction.flags, 0U) << t;
    }
  }
}

TEST(MomentFilter, IsKalmansFilterInFourStates) {
  const FilterProblem problem =
      shipped("bearings", 0.5,
              {"observation.sensor=['x + 0.5*y']", "observation.period=[0]", "time.end=3"});
  const auto filter = moment_filter(problem, 4);
  const auto kalman = make_filter(problem, {.kind = FilterKind::ekf});
  const Observations data = draw_data(problem, cloud_of(*filter), 1);
  EXPECT_NEAR(pass(*filter, data).track.log_likelihood, pass(*kalman, data).track.log_likelihood,
              1e-5);
  const Moments ours = filter->moments();
  const Moments exact = kalman->moments();
  const Matrix quantiles = filter->quantiles(std::array{0.975});
  for (std::size_t i = 0; i < 4; ++i) {
    EXPECT_NEAR(ours.mean[i], exact.mean[i], 1e-5);
    EXPECT_NEAR((quantiles(i, 0) - exact.mean[i]) / std::sqrt(exact.covariance(i, i)), 1.959964,
                1e-3);
    for (std::size_t j = 0; j < 4; ++j)
      EXPECT_NEAR(ours.covariance(i, j), exact.covariance(i, j), 1e-5);
  }
}

TEST(MomentFilter, ConvergesToTheBenesFilter) {
  // Under the drift tanh x, cosh(x) times a Gaussian stays so, and the Gaussian is Kalman's.
  const FilterProblem problem =
      scalar({"model.drift=['0.49*3*tanh(3*x)']", "observation.noise=[[1]]"},
             "density = 'cosh(3*x)*exp(-(x - 0.3)^2/0.18)'");
  std::vector<double> errors;
  for (const std::size_t degree : {2, 4, 8, 12}) {
    const auto filter = moment_filter(problem, degree);
    ScalarKalman kalman{.noise = 1.0};
    double error = 0.0;
    for (const auto& [t, y] : {std::pair{0.2, 0.1}, {0.5, -0.5}, {0.6, 0.2}, {1.0, -0.1}}) {
      update(*filter, t, y);
      kalman.update(t, y);
      const double exact = kalman.mean + 3.0 * kalman.variance * std::tanh(3.0 * kalman.mean);
      error = std::max(error, std::abs(mean_of(*filter) - exact));
    }
    errors.push_back(error);
  }
  EXPECT_TRUE(std::ranges::is_sorted(errors, std::greater{})) << testing::PrintToString(errors);
  EXPECT_LT(errors.back(), 1e-3);
}

TEST(MomentFilter, FollowsNoiseThatDependsOnTheState) {
  // X = sinh(U / 2), so the evidence is that of Kalman's filter of U.
  const std::string u = "2*log(x + sqrt(1 + x^2))";
  const FilterProblem problem =
      scalar({fmt::format("model.drift=['-({})*sqrt(1 + x^2)/2 + 0.49*x/8']", u),
              "model.noise=[['0.35*sqrt(1 + x^2)']]", fmt::format("observation.sensor=['{}']", u)},
             "point = ['sinh(0.15)']");
  const auto filter = moment_filter(problem, 12);
  ScalarKalman kalman{.rate = 1.0, .variance = 0.0};
  for (const auto& [t, y] : irregular) {
    EXPECT_NEAR(update(*filter, t, y).log_evidence, kalman.update(t, y), 1e-3) << t;
    EXPECT_NEAR(mean_of(*filter), std::sinh(kalman.mean / 2.0) * std::exp(kalman.variance / 8.0),
                1e-4);
  }
}

TEST(MomentFilter, FollowsAPositiveStateInItsLogarithm) {
  const FilterProblem problem = scalar(
      {"model.drift=['0.245*x']", "model.noise=[['0.7*x']]", "observation.sensor=['log(x)']"},
      "point = ['exp(0.3)']");
  const auto filter = moment_filter(problem, 6);
  ScalarKalman kalman{.variance = 0.0};
  for (const auto& [t, y] : irregular) {
    EXPECT_NEAR(update(*filter, t, y).log_evidence, kalman.update(t, y), 1e-3) << t;
    EXPECT_NEAR(std::log(mean_of(*filter)), kalman.mean + kalman.variance / 2.0, 1e-4) << t;
  }
  Matrix points(1, 2, std::exp(kalman.mean));
  points(0, 1) = -1.0;
  const std::vector<double> logs = filter->log_density(points);
  EXPECT_NEAR(logs[0], -kalman.mean - 0.5 * std::log(2.0 * pi * kalman.variance), 1e-3);
  EXPECT_EQ(logs[1], -std::numeric_limits<double>::infinity());
}

TEST(MomentFilter, FollowsASquareRootEdge) {
  // Feller's ratio is 4/3, so the density all but touches the edge.
  const auto filter = moment_filter(
      scalar({"model.drift=['1.5*(0.04 - x)']", "model.noise=[['0.3*sqrt(x)']]"}, "point = [0.04]"),
      8);
  filter->predict(2.0);
  EXPECT_NEAR(mean_of(*filter) / 0.04, 1.0, 2e-3);
  EXPECT_NEAR(variance_of(*filter) / (-0.0012 * std::expm1(-6.0)), 1.0, 5e-3);
}

TEST(MomentFilter, FollowsKnownInputs) {
  // The second drift is the first in a form that hides its linearity.
  for (const std::string zero : {"0", "1e-30*x^3"}) {
    const auto filter = moment_filter(
        scalar({fmt::format("model.drift=['sin(2*pi*t) + 50*step(t - 1.3)*step(1.31 - t) + {}']",
                            zero),
                "model.noise=[['t']]"}),
        4);
    filter->predict(4.25);
    EXPECT_NEAR(mean_of(*filter), 0.8 + 0.5 / pi, zero == "0" ? 1e-6 : 1e-3);
    EXPECT_NEAR(variance_of(*filter) / (0.09 + std::pow(4.25, 3) / 3.0), 1.0,
                zero == "0" ? 1e-6 : 2e-3);
  }
}

TEST(MomentFilter, ErrsInProportionToItsTolerance) {
  // The step goes as the root of the tolerance, so this is order 2.
  const double exact = 0.245 + (0.09 - 0.245) * std::exp(-4.0);
  const auto error = [&](double tolerance) {
    const auto filter =
        moment_filter(scalar({"model.drift=['-x + 1e-30*x^3']"}), 2, {.tolerance = tolerance});
    filter->predict(2.0);
    return std::abs(variance_of(*filter) / exact - 1.0);
  };
  EXPECT_LT(error(1e-3), 1e-3);
  EXPECT_NEAR(std::log10(error(1e-3) / error(1e-4)), 1.0, 0.2);
  EXPECT_NEAR(std::log10(error(1e-4) / error(1e-5)), 1.0, 0.2);
}

TEST(MomentFilter, MeetsItsToleranceWhenNoisesDoNotCommute) {
  const FilterProblem problem = problem_of(R"toml(
      model = {state = ["x", "y"], drift = ["-x", "x - y"], noise = [[1, 0], [0, "0.3*sqrt(1 + x^2)"]]}
      initial = {mean = [0, 0], covariance = [[1, 0], [0, 1]]}
      time = {end = 1}
      observation = {mode = "discrete", columns = ["z"], sensor = ["x"], noise = [[1]]})toml",
                                           1.0);
  // The second moments close: A' = 1 - 2A, B' = A - 2B, C' = 2B - 2C + 0.09 (1 + A).
  const double exact = 0.3175 + std::exp(-2.0) * (0.6825 - 0.455 + 0.5);
  for (const double tolerance : {1e-3, 1e-4, 1e-5}) {
    const auto filter = moment_filter(problem, 2, {.tolerance = tolerance});
    filter->predict(1.0);
    EXPECT_NEAR(filter->moments().covariance(1, 1) / exact, 1.0, tolerance);
  }
}

TEST(MomentFilter, DoesNotDependOnUnitsOrOffsets) {
  const auto run = [](double unit, double offset, double pace) {
    const std::string x = fmt::format("((x - {})/{})", offset, unit);
    const auto filter =
        moment_filter(scalar({fmt::format("model.drift=['{0}*({1} - {1}^3)']", unit / pace, x),
                              fmt::format("model.noise=[[{}]]", 0.7 * unit / std::sqrt(pace)),
                              fmt::format("observation.sensor=['{}^2']", x),
                              fmt::format("time.end={}", 5 * pace)},
                             fmt::format("mean = [{}]\ncovariance = [[{}]]", offset + 0.3 * unit,
                                         0.09 * unit * unit)),
                      8);
    for (const auto& [t, y] : irregular) update(*filter, t * pace, y * y);
    return (mean_of(*filter) - offset) / unit;
  };
  const double plain = run(1.0, 0.0, 1.0);
  EXPECT_NEAR(run(1e-9, 0.0, 1e7), plain, 1e-5);
  EXPECT_NEAR(run(1e3, 1e9, 1e-6), plain, 1e-5);
}

TEST(MomentFilter, KeepsBothModesOfASharpDatum) {
  const auto filter =
      moment_filter(scalar({"observation.sensor=['x^2']", "observation.noise=[[0.005]]"}), 8);
  EXPECT_EQ(update(*filter, 0.0, 0.25).flags, 0U);
  // The modes at +-0.5 have the prior's odds.
  EXPECT_NEAR(mean_of(*filter), 0.5 * std::tanh(0.5 * 0.3 / 0.09), 2e-4);
}

TEST(MomentFilter, FindsAWindowBetweenItsNodes) {
  const auto filter = moment_filter(scalar({}, "mean = [0]\ncovariance = [[1]]",
                                           "log_likelihood = 'log(step(1e-3 - abs(x - y)))'"),
                                    4);
  const Correction correction = update(*filter, 0.0, 1.0);
  EXPECT_NEAR(correction.log_evidence, std::log(2e-3 / std::sqrt(2.0 * pi)) - 0.5, 2e-3);
  EXPECT_NEAR(variance_of(*filter) * 3e6, 1.0, 5e-3);
  EXPECT_EQ(correction.flags, 0U);
  EXPECT_THROW(update(*filter, 0.0, 2.0), NumericalError);
}

TEST(MomentFilter, FlagsOnlyTheDatumInTheTail) {
  const auto filter = moment_filter(scalar({"model.drift=['x - x^3']"}), 8);
  EXPECT_EQ(update(*filter, 0.5, 1.0).flags, 0U);
  EXPECT_EQ(update(*filter, 1.0, 7.0).flags, bit(FilterFlag::tail));
  EXPECT_EQ(update(*filter, 2.0, 1.0).flags, 0U);
}

TEST(MomentFilter, GivesAPathTheSameBitsAfterAnyOtherAndAfterASave) {
  for (const std::string name : {"cubic_sensor", "van_der_pol", "sharp_sensor"}) {
    const double interval = name == "sharp_sensor" ? 0.5 : 0.01;
    const FilterProblem problem =
        shipped(name, interval, {fmt::format("time.end={}", 10 * interval)});
    const auto fresh = moment_filter(problem, 6);
    const Cloud start = cloud_of(*fresh);
    const Observations data = draw_data(problem, start, 1);
    const FilterTrack alone = pass(*fresh, data).track;
    const double plain = log_likelihood(
        problem, {.family = {.degree = 6}, .predictor = PredictorKind::moments}, data);

    const auto used = moment_filter(problem, 6);
    Observations broken = draw_data(problem, start, 2);
    broken.values(4, 0) = 1e300;
    EXPECT_THAT(pass(*used, broken).track.failure, HasSubstr("impossible"));
    EXPECT_TRUE(std::ranges::equal(pass(*used, data).track.means.values(), alone.means.values()));

    fresh->restart(0);
    double resumed = 0.0;
    for (std::size_t k = 0; k < data.size(); ++k) {
      used->load(fresh->save());
      used->predict(data.times[k]);
      fresh->load(used->save());
      resumed += fresh->correct(data[k]).log_evidence;
      fresh->load(fresh->save());
    }
    EXPECT_EQ(resumed, plain) << name;
    EXPECT_NEAR(plain, alone.log_likelihood, 1e-4) << name;
  }
}

TEST(MomentFilter, GivesAPathTheSameBitsBesideAnyOthers) {
  // Sharp data, gaps, outliers and a failure send paths from the lanes to the solo filter and back.
  const FilterProblem problem = shipped("cubic_sensor", 0.01, {"parameters.r=0.1", "time.end=0.6"});
  for (const std::size_t degree : {4, 6, 8}) {
    const auto filter = moment_filter(problem, degree);
    const Cloud start = cloud_of(*filter);
    std::vector<Observations> data;
    for (std::uint64_t path = 0; path < 19; ++path)
      data.push_back(draw_data(problem, start, path, 1));
    data[1].values(7, 0) = missing;
    data[2].values(9, 0) = 1e300;
    data[3].values(20, 0) = 0.5;
    std::vector<FilterInput> inputs;
    for (const Observations& path : data) inputs.push_back({inputs.size(), &path});
    std::vector<FilterTrack> tracks(data.size());
    filter->run(inputs, {}, {}, tracks);
    for (std::size_t path = 0; path < data.size(); ++path) {
      const FilterTrack alone = pass(*moment_filter(problem, degree), data[path]).track;
      ASSERT_EQ(tracks[path].done, path == 2 ? 9U : 60U);
      EXPECT_EQ(tracks[path].log_likelihood, alone.log_likelihood);
      EXPECT_TRUE(std::ranges::equal(tracks[path].means.values().first(alone.done),
                                     alone.means.values().first(alone.done)));
    }
    EXPECT_NEAR(tracks[0].log_likelihood,
                log_likelihood(problem, {.family = {.degree = degree}}, data[0]), 2e-3);
  }
}

TEST(MomentFilter, HasTheResidualOfAGaussianUnderACubicDrift) {
  // For N(0, v) and the drift -x^3, the rate of log p has the part -v He_4(z) outside the family.
  const auto filter =
      moment_filter(scalar({"model.drift=['-x^3']"}, "mean = [0]\ncovariance = [[0.09]]"), 2);
  filter->predict(0.5);
  EXPECT_NEAR(filter->residual(), variance_of(*filter) * std::sqrt(24.0), 1e-4);
}

TEST(MomentFilter, SaysWhyItCannotTakeAProblem) {
  const FilterProblem walled = scalar({"domain.x.lower=-3", "domain.x.boundary='reflecting'"});
  EXPECT_THAT(moment_filter_obstacle(walled, {}).value(), HasSubstr("walls"));
  EXPECT_THROW(static_cast<void>(moment_filter(scalar({}), 18)), InputError);
  EXPECT_EQ(moment_filter_obstacle(scalar({}), {}), std::nullopt);
}

TEST(MomentFilter, FailsWhereTheSignalExplodes) {
  const auto filter = moment_filter(scalar({"model.drift=['x^3']"}), 4);
  EXPECT_THROW(filter->predict(5.0), NumericalError);
}

}  // namespace
}  // namespace fisherflow::tracking
