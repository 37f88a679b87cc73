// Mixtures, Student's t and q-exponential families.
#include "fisherflow/family/deformed.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "projection/flows.hpp"

namespace fisherflow {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;
using Numbers = std::vector<double>;

const std::string ornstein_uhlenbeck = scalar("-x", "sqrt(2)");
const std::string pearson = scalar("-x", "sqrt((5 + x^2)/2)");
const std::string standard = "mean = [0]\ncovariance = [[1]]";
const std::string quadratic = "statistics = ['x', 'x^2']\n";
const std::string quartic = "statistics = ['x', 'x^2', 'x^3', 'x^4']\n";
const std::string three_bumps =
    "kind = 'mixture'\ncomponents = ['exp(-(x + 1)^2)', '3*exp(-x^2)', 'exp(-(x - 1)^2)']\n";

std::string student(const std::string& more) { return "kind = 'student'\n" + more + "\n"; }

std::string t_law(double location, double scale) {
  return fmt::format("density = '(1 + ((x - {})/{})^2/5)^-3'", location, scale);
}

double psi_of(const FlowState& state, double q) {
  return -log_q(std::exp(state.density->log_density(Matrix(1, 1, 0.0))[0]), q);
}

/// The density at the nodes of `rule`.
Numbers heights(const FlowState& state, const Rule& rule) {
  Numbers values = state.density->log_density(rule.nodes);
  for (double& value : values) value = std::exp(value);
  return values;
}

Rule whole_line() {
  Numbers edges;
  for (int k = -80; k <= 80; ++k) edges.push_back(std::sinh(0.25 * k));
  return piecewise_rule({edges}, 16, {});
}

std::string refusal(const std::string& model, const std::string& family,
                    const std::string& more = "") {
  try {
    Flowing(model, standard, family, more).at(0.0);
  } catch (const InputError& error) {
    return error.what();
  }
  return "";
}

TEST(Deformed, LogarithmAndExponentialAreInverse) {
  for (const double q : {0.5, 1.0, 1.0 + 1e-12, 1.4}) {
    for (const double y : {1e-3, 0.7, 40.0}) EXPECT_NEAR(exp_q(log_q(y, q), q), y, 1e-13 * y);
  }
  EXPECT_NEAR(log_q(4.0, 0.5), 2.0, 1e-15);
  EXPECT_EQ(exp_q(-3.0, 0.5), 0.0);
  EXPECT_TRUE(std::isinf(exp_q(3.0, 1.5)));
}

TEST(Deformed, StudentHasItsNaturalParameters) {
  const StudentT law{5.0, {0.5}, Matrix(1, 1, 1.5)};
  EXPECT_NEAR(std::exp(law.log_normaliser()), 3.95145828621, 1e-11);
  EXPECT_NEAR(law.natural().linear[0], 0.421587636407, 1e-12);
  EXPECT_NEAR(law.natural().quadratic(0, 0), 0.421587636407, 1e-12);
  EXPECT_NEAR(law.natural().psi, 1.84825781868, 1e-11);

  // Two t laws that are q-independent make one with a degree of freedom fewer.
  StudentT::Natural joint{{0.0, 0.0}, Matrix(2, 2)};
  for (const std::size_t i : {0, 1}) {
    const StudentT part{5.0, {0.0}, Matrix(1, 1, 1.0 + static_cast<double>(i))};
    joint.quadratic(i, i) = part.natural().quadratic(0, 0);
  }
  const StudentT both = StudentT::from_natural(4.0, joint);
  EXPECT_NEAR(std::pow(both.factor(0, 0), 2), 2.88105167056, 1e-10);
  EXPECT_NEAR(std::pow(both.factor(1, 1), 2), 9.14676890525, 1e-10);
}

/// Student's t in closed form, and the same family by quadrature.
class EitherStudent : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Deformed, EitherStudent, testing::Values("", quadratic));

TEST_P(EitherStudent, FitsAMemberAndMeasuresIt) {
  const Rule line = whole_line();
  for (const char* metric : {"metric = 'moment'", "metric = 'fisher'"}) {
    const FlowState p = Flowing(pearson, t_law(0.5, 1.5), student(GetParam() + metric)).at(0.0);
    const FlowState r = Flowing(pearson, standard, student(GetParam() + "eta = [0, 1]")).at(0.0);
    EXPECT_THAT(p.theta, Pointwise(DoubleNear(1e-9), {0.421587636407, -0.421587636407}));
    EXPECT_THAT(p.eta, Pointwise(DoubleNear(1e-8), {0.5, 2.5}));
    EXPECT_NEAR(psi_of(p, 4.0 / 3.0), 1.84825781868, 1e-8);
    EXPECT_NEAR(escort(heights(p, line), line.weights, 4.0 / 3.0).mass, 0.527108015112, 1e-9);
    EXPECT_NEAR(tsallis_divergence(heights(p, line), heights(r, line), line.weights, 4.0 / 3.0),
                0.523472864860, 1e-8);
  }
}

TEST_P(EitherStudent, HessianOfPsiIsKnown) {
  const auto eta = [&](double first, double second) {
    const std::string theta =
        fmt::format("theta = [{}, {}]", 0.421587636407 + first, -0.421587636407 + second);
    return Flowing(pearson, standard, student(GetParam() + theta)).at(0.0).eta;
  };
  constexpr double h = 1e-5;
  EXPECT_NEAR((eta(h, 0)[0] - eta(-h, 0)[0]) / (2 * h), 1.18599303400, 1e-7);
  EXPECT_NEAR((eta(h, 0)[1] - eta(-h, 0)[1]) / (2 * h), 1.18599303400, 1e-7);
  EXPECT_NEAR((eta(0, h)[1] - eta(0, -h)[1]) / (2 * h), 7.59035541761, 1e-7);
}

TEST_P(EitherStudent, FollowsPearsonsDiffusionInBothMetrics) {
  for (const auto& [metric, location, scale] :
       {std::tuple{"metric = 'moment'", 0.367879441171, 0.940919394016},
        std::tuple{"metric = 'fisher'", 0.272531793034, 0.973977039176}}) {
    const FlowState end = Flowing(pearson, t_law(1.0, 0.5), student(GetParam() + metric)).at(1.0);
    EXPECT_NEAR(end.eta[0], location, 2e-8) << metric;
    EXPECT_NEAR(std::sqrt(end.eta[1] - end.eta[0] * end.eta[0]), scale, 2e-8) << metric;

    const FlowState still = Flowing(pearson, t_law(0.0, 1.0), student(GetParam() + metric)).at(1.0);
    EXPECT_THAT(still.eta, Pointwise(DoubleNear(1e-8), {0.0, 1.0})) << metric;
    EXPECT_LT(still.residual, 1e-7) << metric;
  }
}

// dp/dt = (x p)' + D (p^(2 - q))'' is, at one member, the linear equation with a = 2 D p^(1 - q).
TEST_P(EitherStudent, FastDiffusionStaysInTheFamily) {
  constexpr double diffusivity = 0.3;
  const std::string model = scalar(
      "-x", fmt::format("sqrt(2*{}*3.95145828621^(1/3)*(1 + ((x - 0.5)/1.5)^2/5))", diffusivity));
  const double growth = -1.0 + 2.0 * diffusivity * (2.0 / 3.0) * 0.421587636407;
  for (const char* metric : {"metric = 'moment'", "metric = 'fisher'"}) {
    const FlowState state = Flowing(model, t_law(0.5, 1.5), student(GetParam() + metric)).at(0.0);
    EXPECT_LT(state.residual, 1e-7);
    for (const double z : {-2.0, 0.0, 3.0}) {
      const double w = 6.0 / (5.0 + z * z);
      EXPECT_NEAR(state.score(Matrix(1, 1, 0.5 + 1.5 * z))[0],
                  w * z * -0.5 / 1.5 + (w * z * z - 1.0) * growth, 1e-7);
    }
  }
}

// Through the t law that has the first two escort means of p.
TEST(Deformed, PythagorasHoldsForTsallisDivergence) {
  constexpr double q = 1.25;
  const Rule line = whole_line();
  const FlowState p = Flowing(ornstein_uhlenbeck, standard,
                              student(quartic + "q = 1.25\ntheta = [0.2, 0.3, -0.1, -0.4]"))
                          .at(0.0);
  const Numbers density = heights(p, line);
  const auto t_member = [&](double first, double second) {
    const std::string start = fmt::format("q = {}\neta = [{}, {}]", q, first, second);
    return heights(Flowing(ornstein_uhlenbeck, standard, student(start)).at(0.0), line);
  };
  const Numbers foot = t_member(p.eta[0], p.eta[1]);
  const Numbers other = t_member(-0.4, 2.0);
  EXPECT_NEAR(tsallis_divergence(density, other, line.weights, q),
              tsallis_divergence(density, foot, line.weights, q) +
                  tsallis_divergence(foot, other, line.weights, q),
              1e-9);
}

TEST(Deformed, NaturalAndMomentCoordinatesAgree) {
  const auto end = [](const std::string& coordinates) {
    return Flowing(scalar("x - x^3", "0.9"), "mean = [0.3]\ncovariance = [[0.2]]",
                   student(quartic + "q = 1.2\ncoordinates = '" + coordinates + "'"))
        .at(1.0);
  };
  EXPECT_THAT(end("moment").theta, Pointwise(DoubleNear(1e-7), end("natural").theta));
}

// Polynomials span eigenfunctions of this generator, so the moment metric has the true moments.
TEST(Deformed, MomentsAreExactWhereTheStatisticsSpanEigenfunctions) {
  Flowing flow(ornstein_uhlenbeck, "density = 'exp(-2*(x + 1)^2) + exp(-2*(x - 1.5)^2)'",
               student(quartic + "q = 1.2"));
  const FlowState end = flow.at(0.5);
  const double variance = 1.0 - 0.75 * std::exp(-1.0);
  double fourth = 0.0;
  for (const double mean : {-std::exp(-0.5), 1.5 * std::exp(-0.5)}) {
    fourth += 0.5 * (std::pow(mean, 4) + 6.0 * mean * mean * variance + 3.0 * variance * variance);
  }
  EXPECT_NEAR(end.density->mean_of(power(Expr::variable(0), 4.0), 0.0), fourth, 1e-7);
}

TEST(Deformed, StudentFollowsALinearEquationFromAPointAtAnyScale) {
  const std::string model =
      "state = ['x', 'y', 'u']\ndrift = ['y', '0', '-(u - 1e6)']\nnoise = [[0, 0], [1e-3, 0], [0, "
      "2]]";
  const Moments end =
      Flowing(model, "point = [0, 1, 1000001]", student("")).at(1.0).density->moments();
  EXPECT_NEAR(end.mean[0], 1.0, 1e-7);
  EXPECT_NEAR(end.mean[2], 1e6 + std::exp(-1.0), 1e-6);
  EXPECT_NEAR(end.covariance(0, 0), 1e-6 / 3.0, 1e-11);
  EXPECT_NEAR(end.covariance(0, 1), 1e-6 / 2.0, 1e-11);
  EXPECT_NEAR(end.covariance(2, 2), 2.0 * (1.0 - std::exp(-2.0)), 1e-5);
}

// A marginal of a t law is a t law with the same nu.
TEST(Deformed, StudentInFourStatesHasTheMarginalsOfOne) {
  const auto end = [](const std::string& model, const std::string& start) {
    return Flowing(model, start, student("nu = 8")).at(1.0).density->moments();
  };
  const Moments line = end(scalar("x - x^3", "1"), "mean = [0.5]\ncovariance = [[0.2]]");
  const Moments space =
      end("state = ['u', 'v', 'w', 'x']\ndrift = ['-50*u', 'u - v', '0', 'x - x^3']\n"
          "noise = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]",
          "mean = [0, 0, 0, 0.5]\ncovariance = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, "
          "0, 0.2]]");
  EXPECT_NEAR(space.mean[3], line.mean[0], 1e-4);
  EXPECT_NEAR(space.covariance(3, 3), line.covariance(0, 0), 1e-4);
  EXPECT_NEAR(space.covariance(0, 0), 0.01, 1e-6);
}

TEST(Deformed, ClosedFormAndQuadratureAgreeInThePlane) {
  const auto end = [](const std::string& statistics) {
    return Flowing(
               "state = ['x', 'y']\ndrift = ['y', '-x - 0.5*y + tanh(x)']\nnoise = [[0.3, 0], "
               "[0.2, 1]]",
               "mean = [1, 0]\ncovariance = [[0.5, 0.1], [0.1, 0.4]]",
               student(statistics + "nu = 6\nmetric = 'fisher'"))
        .at(0.3);
  };
  EXPECT_THAT(end("statistics = ['x', 'y', 'x^2', 'x*y', 'y^2']\n").theta,
              Pointwise(DoubleNear(2e-4), end("").theta));
}

TEST(Deformed, CauchysLawIsStationaryAndHasNoMoments) {
  Flowing flow(scalar("-2*x/(1 + x^2)", "sqrt(2)"), "density = '1/(1 + x^2)'", student("nu = 1"));
  const FlowState end = flow.at(1.0);
  EXPECT_THAT(end.eta, Pointwise(DoubleNear(1e-7), {0.0, 1.0}));
  EXPECT_LT(end.residual, 1e-7);
  EXPECT_TRUE(std::isnan(end.density->moments().mean[0]));
  const Expr x = Expr::variable(0);
  EXPECT_TRUE(std::isnan(end.density->mean_of(x * x, 0.0)));
  EXPECT_NEAR(end.density->mean_of(call(Function::step, {x - 1.0}), 0.0), 0.25, 1e-7);
}

TEST(Mixture, FollowsTheKnownWeights) {
  const FlowState end =
      Flowing(ornstein_uhlenbeck, standard, three_bumps + "weights = [0.7, 0.2, 0.1]").at(1.0);
  EXPECT_THAT(end.theta,
              Pointwise(DoubleNear(1e-9), {0.328082757322, 0.538417539249, 0.133499703429}));
}

TEST(Mixture, IsExactOnEigenfunctionsBetweenWalls) {
  Flowing flow(scalar("0", "sqrt(2*(1 + t))"), "density = '1 + 0.5*cos(pi*x) + 0.2*cos(2*pi*x)'",
               "kind = 'mixture'\ncomponents = ['1', '1 + cos(pi*x)', '1 + cos(2*pi*x)']",
               "[domain.x]\nlower = 0\nupper = 1\nboundary = 'reflecting'");
  const FlowState end = flow.at(0.1);
  const double decay = std::exp(-std::numbers::pi * std::numbers::pi * 0.105);
  EXPECT_NEAR(end.theta[1], 0.5 * decay, 1e-9);
  EXPECT_NEAR(end.theta[2], 0.2 * std::pow(decay, 4), 1e-9);
  EXPECT_LT(end.residual, 1e-9);
}

TEST(Mixture, ReportsNegativeWeights) {
  const Flowing narrowing(scalar("-4*x", "0.5"), standard, three_bumps);
  const Projected result(narrowing.problem, project(narrowing.problem, narrowing.family));
  EXPECT_GT(result.dataset("least_weight").front(), 0.0);
  EXPECT_LT(result.dataset("least_weight").back(), -0.1);
  EXPECT_GT(result.dataset("negative_mass").back(), 1e-3);
  EXPECT_EQ(std::ranges::count(result.record.attributes, "warning", &Attribute::name), 1);
  EXPECT_EQ(result.density(3.0), 0.0);
}

TEST(Deformed, DensitiesSurviveTheRecord) {
  for (const std::string& family : {three_bumps, student(""), student(quartic + "q = 1.2")}) {
    Flowing flow(scalar("x - x^3", "1"), "point = [0.3]", family);
    const Projected result(flow.problem, project(flow.problem, flow.family));
    EXPECT_NEAR(std::log(result.density(0.7)),
                flow.at(1.0).density->log_density(Matrix(1, 1, 0.7))[0], 1e-6)
        << family;
  }
}

TEST(Deformed, NamesTheCauseOfAFamilyThatCannotWork) {
  const std::string& model = ornstein_uhlenbeck;
  EXPECT_THAT(refusal(model, student("statistics = ['x', 'x^2', '(x + 1)^2']")),
              HasSubstr("statistics[3]: the formula is linearly dependent"));
  EXPECT_THAT(refusal(model, "kind = 'mixture'\ncomponents = ['exp(-x^2)', '2*exp(-x^2)']"),
              HasSubstr("components[2]: the formula is linearly dependent"));
  EXPECT_THAT(refusal(model, "kind = 'mixture'\ncomponents = ['exp(x)']"),
              HasSubstr("components[1]"));
  for (const char* family :
       {"statistics = ['x']", "statistics = ['x', 'x^2', 'x^3']", "statistics = ['cos(x)']",
        "q = 3", "q = 3.5\nstatistics = ['x^2']", "statistics = ['x', 'x^2']\ntheta = [0, 1]"}) {
    EXPECT_THAT(refusal(model, student(family)), HasSubstr("cannot be normalised")) << family;
  }
  EXPECT_THAT(refusal(model, student("q = 0.5")), HasSubstr("above 1"));
  EXPECT_THAT(refusal(model, student("nu = 2\nmetric = 'moment'")), HasSubstr("do not exist"));
  EXPECT_THAT(refusal(scalar("-x^3", "1"), student("nu = 3\nmetric = 'moment'")),
              HasSubstr("do not exist"));
  EXPECT_THAT(refusal(model, three_bumps + "weights = [1, 1, 1]"), HasSubstr("sum must be 1"));
  EXPECT_THAT(refusal(model, three_bumps, "[domain.x]\nlower = -9\nboundary = 'absorbing'"),
              HasSubstr("absorbed"));
  EXPECT_THAT(
      refusal(model, student(""), "[domain.x]\nlower = -3\nupper = 3\nboundary = 'periodic'"),
      HasSubstr("periodic"));
}

}  // namespace
}  // namespace fisherflow
