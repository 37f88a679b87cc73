#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <random>

#include "fisherflow/family/lattice.hpp"
#include "fisherflow/family/tamed.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/numerics/normal_rules.hpp"
#include "fisherflow/projection/flow.hpp"
#include "support/wells.hpp"

namespace fisherflow {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string three_wells = R"toml(
model = {state = ["x", "y", "z"], drift = ["x - x^3 + 0.3*y", "-y - 0.3*x", "y - z"], noise = [[1, 0, 0], [0, "1 + 0.2*tanh(x)", 0], [0.2, 0, 0.5]]}
initial = {mean = [0.3, 0.3, 0.3], covariance = [[0.3, 0, 0], [0, 0.3, 0], [0, 0, 0.3]]}
time = {end = 1, outputs = 2})toml";

Projection projected(const Problem& problem, std::size_t degree) {
  Projection member(problem, project(problem, {.degree = degree}));
  EXPECT_EQ(member.failure, "");
  return member;
}

std::vector<double> random_numbers(std::size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<double> normal;
  std::vector<double> numbers(count);
  for (double& number : numbers) number = normal(random);
  return numbers;
}

TEST(Lattice, SumsOneAxisAtATimeAsItWouldNodeByNode) {
  for (const std::size_t states : {3, 4, 6}) {
    const Lattice lattice(states, {.spacing = 1.1, .reach = 2.5, .stretch = 0.3});
    const Matrix& z = lattice.rule().nodes;
    const Tamed plain(states, 6, INFINITY);
    const std::vector<double> field = random_numbers(lattice.size());
    EXPECT_THAT(lattice.moments(field, 6),
                testing::Pointwise(testing::DoubleNear(1e-9), plain.sums(z, field)));
    const std::vector<double> polynomial = random_numbers(plain.size());
    std::vector<double> values(lattice.size());
    lattice.evaluate(polynomial, 6, values);
    EXPECT_THAT(values,
                testing::Pointwise(testing::DoubleNear(1e-9), plain.exponent(polynomial, z)));
  }
}

/// Checks the moments of N(0, I) up to the fourth.
void expect_normal_moments(const Rule& rule, double error) {
  const Tamed plain(rule.nodes.rows(), 4, INFINITY);
  const std::vector<double> sums = plain.sums(rule.nodes, rule.weights);
  for (std::size_t k = 0; k < sums.size(); ++k) {
    double exact = 1.0;
    for (const int power : plain.monomials().powers(k)) exact *= power % 2 ? 0 : power == 4 ? 3 : 1;
    ASSERT_NEAR(sums[k], exact, error) << k;
  }
}

TEST(Lattice, IntegratesTheNormalLawAsTheOtherRulesDo) {
  Rule rule = Lattice(4, {.spacing = 0.7, .reach = 8.0, .stretch = 0.2}).rule();
  for (std::size_t i = 0; i < 4; ++i) {
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      rule.weights[n] *=
          std::exp(-0.5 * std::pow(rule.nodes(i, n), 2)) / std::sqrt(2 * std::numbers::pi);
    }
  }
  expect_normal_moments(rule, 1e-9);
  expect_normal_moments(normal_rule_quintic(9), 1e-12);
  expect_normal_moments(normal_rule_sobol(5, 16), 2e-2);
}

TEST(ManyStates, WellsConvergeAsTheDegreeRises) {
  const Problem problem = shipped_problem("rotated_wells", {"time.outputs=1"});
  const std::vector<double> exact = rotated_wells_moments(3);
  const std::vector<Expectation> moments = moments_to_fourth(3);
  for (const auto& [degree, error] : {std::pair{6, 1e-3}, std::pair{12, 1e-5}}) {
    const Projection member = projected(problem, degree);
    for (std::size_t k = 0; k < exact.size(); ++k) {
      EXPECT_NEAR(member.densities.back()->mean_of(moments[k].formula.expr, 1.0), exact[k],
                  error * std::max(1.0, exact[k]));
    }
  }
}

TEST(ManyStates, FourWellsHaveTheirMomentsToATenthOfAPercent) {
  Problem problem = shipped_problem("rotated_wells_4d", {"time.outputs=1"});
  problem.expectations = moments_to_fourth(4);
  const std::vector<double> found = projected(problem, 6).summaries.back().expectations;
  const std::vector<double> exact = rotated_wells_moments(4);
  for (std::size_t k = 0; k < exact.size(); ++k) {
    EXPECT_NEAR(found[k], exact[k], 1e-3 * std::max(1.0, exact[k]));
  }
}

// dX = -(X + c sum X) dt + dW: the mean of the states decays at 1 + c d, and all else at 1.
TEST(ManyStates, OrnsteinUhlenbeckIsExactFromAPoint) {
  for (const std::size_t d : {3, 16, 24}) {
    std::vector<std::string> states;
    for (std::size_t i = 0; i < d; ++i) states.push_back(fmt::format("x{}", i));
    std::vector<std::string> drift;
    std::vector<std::vector<int>> unit(d, std::vector(d, 0));
    for (std::size_t i = 0; i < d; ++i) {
      drift.push_back(fmt::format("-x{} - 0.1*({})", i, fmt::join(states, "+")));
      unit[i][i] = 1;
    }
    const Problem problem = problem_from_toml(fmt::format(
        "model = {{state = {}, drift = {}, noise = {}}}\ninitial.point = {}\n"
        "time = {{end = 1, outputs = 2}}\nexpectations = {{s = \"step(x1)\", q = \"x1^4\"}}",
        states, drift, unit, unit[0]));
    const Projection member = projected(problem, 2);
    const auto& [time, mass, moments, expectations] = member.summaries.back();
    const double rate = 1.0 + 0.1 * d;
    const auto variance = [](double k) { return -std::expm1(-2.0 * k) / (2.0 * k); };
    const double mean = (std::exp(-rate) - std::exp(-1.0)) / d;
    const double shared = (variance(rate) - variance(1.0)) / d;
    for (std::size_t i = 0; i < d; ++i) {
      EXPECT_NEAR(moments.mean[i], mean + unit[0][i] * std::exp(-1.0), 1e-7);
      for (std::size_t j = 0; j < d; ++j) {
        EXPECT_NEAR(moments.covariance(i, j), shared + unit[i][j] * variance(1.0), 1e-7);
      }
    }
    const double v = shared + variance(1.0);
    EXPECT_NEAR(expectations[0], 0.5 * std::erfc(-mean / std::sqrt(2.0 * v)), 1e-3);
    EXPECT_NEAR(expectations[1], std::pow(mean, 4) + 6 * mean * mean * v + 3 * v * v, 1e-7);
    EXPECT_LT(member.residuals.back(), 1e-10);
  }
}

// In the long run friction g takes all the power that the noise brings: g E|p|^2 = 5/8.
TEST(ManyStates, ALightlyDampedChainSettles) {
  const Problem problem = shipped_problem("spring_chain", {"time.end=inf", "time.outputs=[1]"});
  const Matrix covariance = projected(problem, 2).summaries.back().moments.covariance;
  double squares = 0.0;
  for (std::size_t i = 8; i < 16; ++i) squares += covariance(i, i);
  EXPECT_NEAR(0.2 * squares, 0.625, 1e-7);
}

TEST(ManyStates, PricesStayLogNormalAtEveryScale) {
  const Problem problem = problem_from_toml(R"toml(
model = {state = ["a", "b", "c"], drift = ["0.05*a", 0, "0.1*c"], noise = [["0.2*a", 0, 0], ["0.3*b", "0.4*b", 0], [0, 0, "0.3*c"]]}
initial.point = [100, 1e-6, 5e7]
time = {end = 1, outputs = 1}
expectations.call = "exp(-0.05)*max(a - 100, 0)")toml");
  for (const std::size_t degree : {2, 4}) {
    const Summary end = projected(problem, degree).summaries.back();
    EXPECT_NEAR(end.moments.mean[2] / 5e7, std::exp(0.1), 1e-4);
    EXPECT_NEAR(end.moments.covariance(0, 1) / 1e-4, std::exp(0.05) * std::expm1(0.06), 1e-4);
    EXPECT_NEAR(end.expectations[0], 10.450584, 2e-3);
  }
}

TEST(ManyStates, NoiseReachesAChainOfStates) {
  const Problem problem = problem_from_toml(R"(
model = {state = ["x", "v", "a", "j"], drift = ["v", "a", "j", 0], noise = [[0], [0], [0], [1]]}
initial.point = [1e3, 0, 0, 0]
time = {end = 2, outputs = 1})");
  EXPECT_NEAR(projected(problem, 2).summaries.back().moments.covariance(0, 0), 128.0 / 252.0, 1e-7);
}

// The law in equilibrium is exp(-2 U), with U = (x^4 + y^2 + z^2)/4 and y a thousand times faster.
TEST(ManyStates, AStiffModelFindsItsStationaryLaw) {
  const std::string text = R"toml(
model = {state = ["x", "y", "z"], drift = ["-x^3", "-500*y", "-z/2"], noise = [[1, 0, 0], [0, "sqrt(1000)", 0], [0, 0, 1]]}
initial = {mean = [0.5, 1, 0], covariance = [[0.2, 0, 0], [0, 0.2, 0], [0, 0, 0.2]]}
time = {end = 30, outputs = 1})toml";
  for (const char* end : {"time.end=30", "time.end=inf"}) {
    const Moments found = projected(problem_from_toml(text, {end}), 8).summaries.back().moments;
    EXPECT_NEAR(found.covariance(0, 0), std::sqrt(2.0) * std::tgamma(0.75) / std::tgamma(0.25),
                3e-4);
    EXPECT_NEAR(found.covariance(1, 1), 1.0, 3e-4);
  }
}

// With the rate x^2/2 on a Brownian motion from 0, the mass is 1/sqrt(cosh t).
TEST(ManyStates, KillingRemovesMassAndNarrowsTheLaw) {
  Problem problem = problem_from_toml(R"(
model = {state = ["x", "y", "z"], drift = [0, 0, 0], noise = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}
initial.point = [0, 0, 0]
time = {end = 1, outputs = 1})");
  problem.model.killing = 0.5 * Expr::variable(0) * Expr::variable(0);
  for (const std::size_t degree : {2, 4}) {
    const Summary end = projected(problem, degree).summaries.back();
    EXPECT_NEAR(end.mass, 1.0 / std::sqrt(std::cosh(1.0)), 2e-4);
    EXPECT_NEAR(end.moments.covariance(0, 0), std::tanh(1.0), 5e-4);
  }
}

/// L* p / p at each point, by differences of the log-density's gradient.
std::vector<double> true_scores(const Model& model, const Density& density, const Matrix& points) {
  constexpr double h = 1e-5;
  std::vector<double> scores(points.columns());
  for (std::size_t i = 0; i < 3; ++i) {
    Expr velocity = model.drift[i];
    for (std::size_t j = 0; j < 3; ++j) {
      const Expr& a = model.diffusion[i][j];
      velocity = velocity - 0.5 * (derivative(a, Expr::variable(j)) + a * Expr::variable(3 + j));
    }
    const Program program({velocity});
    const std::vector<double> logs = density.log_density(points);
    for (const double sign : {-1.0, 1.0}) {
      Matrix moved = points;
      for (double& x : moved.row(i)) x += sign * h;
      Matrix both(6, points.columns());
      std::ranges::copy(density.log_gradient(moved).values(),
                        std::ranges::copy(moved.values(), both.values().begin()).out);
      Matrix values;
      program.evaluate(0.0, both, values);
      const std::vector<double> beside = density.log_density(moved);
      for (std::size_t n = 0; n < scores.size(); ++n) {
        scores[n] -= sign * values(0, n) * std::exp(beside[n] - logs[n]) / (2.0 * h);
      }
    }
  }
  return scores;
}

TEST(ManyStates, TheScoreIsTheOrthogonalProjectionOfTheTrueOne) {
  const Problem problem = problem_from_toml(three_wells);
  for (const std::size_t degree : {2, 6}) {
    const std::unique_ptr<Flow> flow = make_flow(problem, {.degree = degree});
    flow->start();
    flow->advance_to(0.2);
    const FlowState state = flow->state();
    const Rule rule = state.density->quadrature({}, 1.5);
    const std::vector<double> truth = true_scores(problem.model, *state.density, rule.nodes);
    const std::vector<double> followed = state.score(rule.nodes);
    double square = 0.0;
    double inner = 0.0;
    for (std::size_t n = 0; n < truth.size(); ++n) {
      square += rule.weights[n] * std::pow(truth[n] - followed[n], 2);
      inner += rule.weights[n] * (truth[n] - followed[n]) * followed[n];
    }
    EXPECT_NEAR(state.residual, std::sqrt(square), (degree == 2 ? 0.2 : 0.02) * state.residual);
    EXPECT_NEAR(inner, 0.0, 1e-3);
  }
}

TEST(ManyStates, ADensityStartKeepsItsMoments) {
  const Problem problem = problem_from_toml(R"toml(
model = {state = ["x", "y", "z"], drift = ["-x", "-y", "-z"], noise = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]}
initial.density = "(exp(-2*(x - 1)^2) + exp(-2*(x + 1)^2))*exp(-y^2 - z^2)"
time = {end = 0.5, outputs = 1}
expectations.q = "x^4")toml");
  const double mean = std::exp(-0.5);
  const double v = 0.5 - 0.25 * std::exp(-1.0);
  EXPECT_NEAR(projected(problem, 8).summaries.back().expectations[0],
              std::pow(mean, 4) + 6 * mean * mean * v + 3 * v * v, 1e-3);
}

TEST(ManyStates, HeavyTailsFailWithTheCauseAndKeepTheStart) {
  const Problem problem = problem_from_toml(
      three_wells, {R"(model.drift=["-x", "-y", "-z"])", "time.end=6",
                    R"toml(model.noise=[["1.3*sqrt(1 + x^2)", 0, 0], [0, 1, 0], [0, 0, 1]])toml"});
  const Projection member(problem, project(problem, {.degree = 4}));
  EXPECT_THAT(member.failure, HasSubstr("tails are too heavy"));
  EXPECT_EQ(member.summaries.size(), 1);
}

// A chain of first-order reactions, whose means are those of the deterministic chain.
TEST(ManyStates, WallsAreIgnoredUntilTheDensityNearsThem) {
  const auto chain = [](double inflow, const char* boundary) {
    return problem_from_toml(fmt::format(R"toml(
[model]
state = ["a", "b", "c"]
drift = ["{0} - a", "a - b", "b - c"]
noise = [["sqrt({0})", "-sqrt(a)", 0, 0], [0, "sqrt(a)", "-sqrt(b)", 0], [0, 0, "sqrt(b)", "-sqrt(c)"]]
[domain]
a = {{lower = 0, boundary = "{1}"}}
b = {{lower = 0, boundary = "reflecting"}}
c = {{lower = 0, boundary = "reflecting"}}
[initial]
point = [60, 60, 60]
[time]
end = 4
outputs = 2
)toml",
                                         inflow, boundary));
  };
  for (const char* boundary : {"reflecting", "absorbing"}) {
    for (const std::size_t degree : {2, 4}) {
      EXPECT_NEAR(projected(chain(50.0, boundary), degree).summaries.back().moments.mean[2],
                  50.0 + 130.0 * std::exp(-4.0), 1e-2);
      const Problem starved = chain(1.0, boundary);
      const Projection member(starved, project(starved, {.degree = degree}));
      EXPECT_THAT(member.failure, HasSubstr("the density reaches the wall a = 0"));
      EXPECT_LT(member.summaries.size(), 3);
    }
  }
}

TEST(ManyStates, RefusesWhatIsPastItsLimits) {
  const auto expect_refusal = [](const Problem& problem, std::size_t degree, const char* cause) {
    EXPECT_THAT([&] { return project(problem, {.degree = degree}); },
                ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  expect_refusal(shipped_problem("rotated_wells_6d"), 8, "with 6 states the highest degree is 6");
  expect_refusal(shipped_problem("spring_chain"), 4, "with 16 states the highest degree is 2");
  expect_refusal(problem_from_toml(three_wells, {R"toml(model.drift=["log(x)", 0, 0])toml"}), 4,
                 "model.drift[1]");
}

}  // namespace
}  // namespace fisherflow
