// The SDE whose law is the projected density.
#include "fisherflow/projection/designed.hpp"

#include <cmath>

#include "fisherflow/sampling/sample.hpp"
#include "projection/flows.hpp"

namespace fisherflow {
namespace {

const std::string standard = "mean = [0]\ncovariance = [[1]]";
const std::string skewed = "[expectations]\ncube = 'x^3'\nright = 'step(x - 0.2)'";

/// Paths of the designed SDE have the projected moments, and those of the model do not.
void expect_projected_moments(const Flowing& flow) {
  const Projected wanted(flow.problem, project(flow.problem, flow.family));
  const auto worst_deviation = [&](const Problem& problem) {
    const SampleResult paths =
        sample_paths(Communicator::self(), problem, {.paths = 20'000, .step = 0.02});
    EXPECT_EQ(paths.failure, "");
    double worst = 0.0;
    const auto compare = [&](auto values, auto errors, auto exact) {
      for (std::size_t k = 0; k < values.size(); ++k) {
        if (errors[k] > 0.0) worst = std::max(worst, std::abs(values[k] - exact[k]) / errors[k]);
      }
    };
    for (std::size_t k = 0; k < paths.reports.size(); ++k) {
      const Summary& found = paths.reports[k].estimate.summary;
      const Summary& error = paths.reports[k].standard_error.summary;
      const Summary& exact = wanted.summaries[k];
      compare(found.moments.mean, error.moments.mean, exact.moments.mean);
      compare(found.moments.covariance.values(), error.moments.covariance.values(),
              exact.moments.covariance.values());
      compare(found.expectations, error.expectations, exact.expectations);
    }
    return worst;
  };
  EXPECT_LT(worst_deviation(designed_problem(flow.problem, flow.family)), 3.5);
  EXPECT_GT(worst_deviation(flow.problem), 6.0);
}

TEST(DesignedDrift, HasTheKnownValuesInTheMiddleAndFarOut) {
  Flowing flow(scalar("x - x^3", "1"), standard,
               "kind = 'polynomial'\ntheta = [0.2, 0.3, -0.1, -0.4]");
  const FlowState state = flow.at(0.0);
  EXPECT_NEAR(designed_drift(flow.problem.model, state, Matrix(1, 1, 0.5))(0, 0), 0.423706420313,
              1e-9);
  EXPECT_NEAR(designed_drift(flow.problem.model, state, Matrix(1, 1, 4.0))(0, 0), -52.0042115558,
              1e-7);
}

// Under N(0, 1/2) the mean slope of -x^3 is -3/2. The linear part of the drift needs no change.
TEST(DesignedDrift, OfAGaussianInThePlaneIsTheLinearisedDrift) {
  Flowing flow("state = ['x', 'y']\ndrift = ['-x^3', 'x - y']\nnoise = [[1, 0], [0, 0.5]]",
               "mean = [0, 0]\ncovariance = [[0.5, 0], [0, 2]]", "degree = 2");
  const FlowState state = flow.at(0.0);
  for (const double x : {-1.5, 0.3, 2.0}) {
    Matrix point(2, 1, x);
    const Matrix drift = designed_drift(flow.problem.model, state, point);
    EXPECT_NEAR(drift(0, 0), -1.5 * x, 1e-2);
    EXPECT_NEAR(drift(1, 0), 0.0, 1e-4);
  }
}

TEST(DesignedDrift, IsTheModelsOwnWhereTheFamilyIsExact) {
  Flowing flow(scalar("sin(t) - x", "1"), standard, "degree = 4\ndesigned_drift = true");
  const Projected result(flow.problem, project(flow.problem, flow.family));
  const std::vector<double>& points = result.dataset("designed_axis_x");
  for (std::size_t k = points.size() - 401; k < points.size(); ++k) {
    EXPECT_NEAR(result.dataset("designed_drift")[k], std::sin(1.0) - points[k], 1e-5) << points[k];
  }
}

TEST(DesignedPaths, HaveTheMomentsOfAGaussianFromAPoint) {
  expect_projected_moments({scalar("2*x - 2*x^3", "0.8"), "point = [0.2]", "degree = 2", skewed});
}

TEST(DesignedPaths, StartFromTheProjectedLaw) {
  expect_projected_moments({scalar("-x + step(t - 0.4)", "0.5"),
                            "density = 'exp(-8*(x + 1)^2) + 2*exp(-8*(x - 1)^2)'",
                            "kind = 'student'\nnu = 20", skewed});
}

TEST(DesignedPaths, KeepToWallsAndCircles) {
  for (const char* boundary : {"'reflecting'", "'periodic'"}) {
    expect_projected_moments(
        {scalar("3*sin(2*pi*x)", "0.6"), "density = '1.5 + sin(pi*x)'", "degree = 2",
         skewed + "\n[domain.x]\nlower = -1\nupper = 1\nboundary = " + boundary});
  }
}

TEST(DesignedPaths, HaveTheProjectedMomentsInThePlane) {
  expect_projected_moments(
      {"state = ['x', 'y']\ndrift = ['y', '2*(1 - x^2)*y - x']\nnoise = [[0], [1]]",
       "mean = [0.5, 0]\ncovariance = [[0.3, 0], [0, 0.3]]", "degree = 2", skewed});
}

TEST(DesignedPaths, AreRefusedUnderAbsorption) {
  const Flowing flow(scalar("0", "1"), "point = [0]", "degree = 2",
                     "[domain.x]\nlower = -1\nboundary = 'absorbing'");
  EXPECT_THROW(static_cast<void>(designed_problem(flow.problem, flow.family)), InputError);
}

}  // namespace
}  // namespace fisherflow
