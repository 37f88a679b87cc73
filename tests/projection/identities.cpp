// Identities that hold in every exponential or q-exponential family without a penalty.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <random>

#include "projection/flows.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;
using testing::DoubleNear;
using testing::Pointwise;

struct Example {
  std::string name;
  std::string model;
  std::string initial;
  std::string family;
  std::string domain{};

  /// A model under which the density from `initial` stays in the family.
  std::string faithful_model{};

  double q = 1.0;

  [[nodiscard]] std::string exact_family() const {
    return family + (q == 1.0 ? "\npenalty = 0\n" : "\n");
  }
};

void PrintTo(const Example& example, std::ostream* out) { *out << example.name; }

class Identities : public testing::TestWithParam<Example> {
 protected:
  [[nodiscard]] static Flowing flowing(const std::string& options) {
    const Example& example = GetParam();
    return {example.model, example.initial, example.exact_family() + options, example.domain};
  }

  /// A member well inside the family.
  [[nodiscard]] static FlowState inner_member() { return flowing("").at(0.5); }

  [[nodiscard]] static FlowState member(const char* key, const Numbers& values) {
    return flowing(fmt::format("{} = [{}]", key, fmt::join(values, ","))).at(0.0);
  }

  [[nodiscard]] static double psi(const Numbers& theta) {
    Flowing start = flowing(fmt::format("theta = [{}]", fmt::join(theta, ",")));
    start.problem.times = {0.0, 1e-9};
    return Projected(start.problem, project(start.problem, start.family))
        .dataset(GetParam().q == 1.0 ? "log_normaliser" : "psi")[0];
  }
};

class FixedIdentities : public Identities {};
class ExponentialIdentities : public Identities {};

Numbers moved(Numbers theta, const Numbers& direction, double step) {
  for (std::size_t k = 0; k < theta.size(); ++k) theta[k] += step * direction[k];
  return theta;
}

double dot(const Numbers& a, const Numbers& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double divergence(const Density& p, const Density& q) {
  const Rule law = p.quadrature();
  const Numbers log_p = p.log_density(law.nodes);
  const Numbers log_q = q.log_density(law.nodes);
  double sum = 0.0;
  for (std::size_t n = 0; n < log_p.size(); ++n) {
    if (std::isfinite(log_p[n] - log_q[n])) sum += law.weights[n] * (log_p[n] - log_q[n]);
  }
  return sum;
}

Numbers means_under(const Density& law, const Density& member) {
  const Rule rule = law.quadrature();
  Matrix values;
  member.statistics(rule.nodes, values);
  Numbers means;
  for (std::size_t k = 0; k < values.rows(); ++k) {
    means.push_back(dot(rule.weights, {values.row(k).begin(), values.row(k).end()}));
  }
  return means;
}

// Along a random direction v, psi has the slope v . eta and the curvature q / Z times
// Fisher's metric, where Z is the integral of p^q.
TEST_P(FixedIdentities, PsiHasEtaAsGradientAndFishersMatrixAsHessian) {
  constexpr double h = 1e-4;
  const FlowState p = inner_member();
  std::mt19937 engine(7);
  Numbers direction;
  for (const double theta : p.theta)
    direction.push_back(theta * std::uniform_real_distribution(-1.0, 1.0)(engine));
  const Numbers above = moved(p.theta, direction, h);
  const Numbers below = moved(p.theta, direction, -h);
  EXPECT_NEAR((psi(above) - psi(below)) / (2.0 * h), dot(direction, p.eta), 1e-7);

  const FlowState up = member("theta", above);
  const FlowState down = member("theta", below);
  const Rule law = p.density->quadrature();
  const Numbers scores =
      moved(up.density->log_density(law.nodes), down.density->log_density(law.nodes), -1.0);
  double variance = 0.0;
  for (std::size_t n = 0; n < scores.size(); ++n) {
    if (std::isfinite(scores[n])) variance += law.weights[n] * std::pow(scores[n] / (2.0 * h), 2);
  }
  const double q = GetParam().q;
  Numbers powers = p.density->log_density(law.nodes);
  for (double& value : powers) value = q == 1.0 ? 1.0 : std::exp((q - 1.0) * value);
  const double curvature = q / dot(powers, law.weights) * variance;
  EXPECT_NEAR(dot(direction, moved(up.eta, down.eta, -1.0)) / (2.0 * h), curvature,
              1e-6 * curvature);
}

TEST_P(FixedIdentities, EtaAndThetaNameTheSameMember) {
  const FlowState p = inner_member();
  EXPECT_THAT(member("eta", p.eta).theta, Pointwise(DoubleNear(1e-7), p.theta));
  EXPECT_THAT(member("theta", p.theta).eta, Pointwise(DoubleNear(1e-8), p.eta));
}

TEST_P(ExponentialIdentities, PythagorasHoldsThroughTheBestFit) {
  const Example& example = GetParam();
  const auto law =
      Flowing(example.model, example.initial, "degree = 8", example.domain).at(0.6).density;
  const auto other = inner_member().density;
  const auto foot = other->best_fit(1.0, means_under(*law, *other));
  EXPECT_GT(divergence(*foot, *other), 1e-5);
  EXPECT_NEAR(divergence(*law, *other), divergence(*law, *foot) + divergence(*foot, *other), 1e-7);
}

TEST_P(Identities, NaturalAndMomentCoordinatesAgree) {
  const FlowState natural = flowing("").at(1.0);
  const FlowState moment = flowing("coordinates = 'moment'").at(1.0);
  EXPECT_THAT(moment.eta, Pointwise(DoubleNear(1e-7), natural.eta));
  EXPECT_LT(l1_distance(*moment.density, *natural.density), 1e-7);
}

TEST_P(Identities, ScoreAndGradientAreThoseOfTheLogDensity) {
  constexpr double h = 1e-3;
  Flowing flow = flowing("");
  const FlowState p = flow.at(0.5);
  Matrix point(flow.problem.model.dimension(), 1, 0.6);
  EXPECT_NEAR(p.score(point)[0],
              (flow.at(0.5 + h).density->log_density(point)[0] -
               flow.at(0.5 - h).density->log_density(point)[0]) /
                  (2.0 * h),
              1e-4);
  const double slope = p.density->log_gradient(point)(0, 0);
  point(0, 0) += h;
  const double above = p.density->log_density(point)[0];
  point(0, 0) -= 2.0 * h;
  EXPECT_NEAR(slope, (above - p.density->log_density(point)[0]) / (2.0 * h), 1e-4);
}

TEST_P(Identities, ResidualIsZeroWhereTheSolutionStaysInTheFamily) {
  const Example& example = GetParam();
  EXPECT_GT(inner_member().residual, 1e-3);
  // Eigenfunctions hold one solution, the stationary one; their splines limit its residual.
  const bool is_stationary = example.faithful_model.empty();
  Flowing faithful(is_stationary ? example.model : example.faithful_model, example.initial,
                   is_stationary ? example.family + "\ntheta = [0, 0, 0]" : example.exact_family(),
                   example.domain);
  EXPECT_LT(faithful.at(1.0).residual, is_stationary ? 1e-4 : 1e-7);
}

const std::string double_well = scalar("x - x^3", "0.7");
const std::string linear = scalar("1 - 2*x", "0.7");
const std::string off_centre = "mean = [0.3]\ncovariance = [[0.09]]";

std::string plane(const std::string& drift) {
  return "state = ['x', 'y']\ndrift = [" + drift + "]\nnoise = [[0.8, 0], [0.2, 0.7]]";
}

const std::vector<Example> fixed_examples{
    {"polynomial", double_well, off_centre, "kind = 'polynomial'\ndegree = 4", "", linear},
    {"custom", double_well, off_centre,
     "kind = 'custom'\nstatistics = ['x', 'x^2', 'cos(2*x)']\nbackground = 'exp(-x^2)'", "",
     linear},
    {"plane", plane("'y - x^3', '-x - y'"),
     "mean = [0.3, 0]\ncovariance = [[0.2, 0.05], [0.05, 0.1]]", "kind = 'polynomial'\ndegree = 2",
     "", plane("'y', '-x - y'")},
    {"eigenfunctions", double_well, off_centre, "kind = 'eigenfunctions'\ndegree = 3"}};

const Example tamed{"tamed", double_well, off_centre, "degree = 4", "", linear};

// Each starts from the stationary density of its faithful model.
const std::string pearson = scalar("-x", "sqrt((5 + x^2)/2)");
const std::string t_law = "density = '(1 + x^2/5)^-3'";
const std::string quartic_drift = "-4*(x + 2*x^3)/(1 + x^2 + x^4)";
const std::vector<Example> q_examples{
    {"student", linear, t_law, "kind = 'student'", "", pearson, 4.0 / 3.0},
    {"quadratic", linear, t_law, "kind = 'student'\nstatistics = ['x', 'x^2']", "", pearson,
     4.0 / 3.0},
    {"quartic", scalar(quartic_drift + " + 0.3", "1"), "density = '(1 + x^2 + x^4)^-4'",
     "kind = 'student'\nq = 1.25\nstatistics = ['x', 'x^2', 'x^3', 'x^4']", "",
     scalar(quartic_drift, "1"), 1.25}};

const testing::PrintToStringParamName by_name;

INSTANTIATE_TEST_SUITE_P(Tamed, Identities, testing::Values(tamed), by_name);
INSTANTIATE_TEST_SUITE_P(Tamed, ExponentialIdentities, testing::Values(tamed), by_name);
INSTANTIATE_TEST_SUITE_P(Fixed, Identities, testing::ValuesIn(fixed_examples), by_name);
INSTANTIATE_TEST_SUITE_P(Fixed, FixedIdentities, testing::ValuesIn(fixed_examples), by_name);
INSTANTIATE_TEST_SUITE_P(Fixed, ExponentialIdentities, testing::ValuesIn(fixed_examples), by_name);
INSTANTIATE_TEST_SUITE_P(Deformed, Identities, testing::ValuesIn(q_examples), by_name);
INSTANTIATE_TEST_SUITE_P(Deformed, FixedIdentities, testing::ValuesIn(q_examples), by_name);

}  // namespace
}  // namespace fisherflow
