#include <cmath>
#include <numeric>

#include "fisherflow/finite/ascent.hpp"
#include "fisherflow/finite/chain.hpp"
#include "fisherflow/finite/simplex_flow.hpp"
#include "support/near.hpp"

namespace fisherflow {
namespace {

using Vector = std::vector<double>;

const Functional entropy{{Functional::entropy_summand()}};

Expr spin(std::size_t number) { return Expr::parameter(number - 1); }

TEST(SimplexFlow, OfTheEntropyRaisesTheLawToAFallingPower) {
  const SimplexFlow flow = gradient_flow(entropy, Vector{0.1, 0.3, 0.6}, Vector{0.0, 1.0});
  expect_near(flow.path[1], {0.225673001179, 0.338066941919, 0.436260056902});
  EXPECT_NEAR(flow.functional[1], 1.06447468740, 1e-9);
}

TEST(SimplexFlow, SettlesOverALongTimeOnManyPoints) {
  const SimplexFlow flow = gradient_flow(entropy, Draws().law(200), Vector{0.0, 1e6});
  ASSERT_EQ(flow.failure, "");
  expect_near(flow.path[1], Vector(200, 1.0 / 200.0), 1e-13);
}

TEST(SimplexFlow, LagrangianMotionConservesItsEnergy) {
  const SimplexFlow known = lagrangian_motion(entropy, 1.0, Vector{0.2, 0.3, 0.5},
                                              Vector{0.8, -0.2, -0.2}, Vector{0.0, 1.0});
  expect_near(known.path[1], {0.416716754690, 0.255134292281, 0.328148953029});
  EXPECT_NEAR(known.speed[1] * known.speed[1] / 2.0 - known.functional[1], -0.949653014065, 1e-9);
  Draws draws;
  Functional mixed = entropy;
  mixed.formula = Expr::variable(0) + Expr::variable(1) * call(Function::sin, {Expr::variable(3)});
  for (int trial = 0; trial < 10; ++trial) {
    const SimplexFlow flow =
        lagrangian_motion(mixed, 2.0, draws.law(6), Vector(6), Vector{0.0, 1.0});
    ASSERT_EQ(flow.failure, "");
    EXPECT_NEAR(flow.speed[1] * flow.speed[1] / 2.0,
                2.0 * (flow.functional[1] - flow.functional[0]), 1e-10);
  }
}

TEST(SimplexFlow, SaysWhereItLeavesTheSimplex) {
  // A great circle from the middle reaches the corner at pi / 4.
  const SimplexFlow flow =
      lagrangian_motion(entropy, 0.0, Vector{0.5, 0.5}, Vector{2.0, -2.0}, Vector{0.0, 0.5, 1.0});
  EXPECT_EQ(flow.failure, "the path leaves the simplex at t = 0.785398, where entry 2 reaches 0");
  EXPECT_EQ(flow.path.size(), 2U);
}

TEST(Spins, TheTransformIsTheSumOverSigns) {
  Draws draws;
  for (std::size_t size = 1; size <= 256; size *= 2) {
    const Vector values = draws.uniform(size, -1.0, 1.0);
    Vector expected(size);
    for (std::size_t n = 0; n < size * size; ++n)
      expected[n / size] +=
          values[n % size] * (std::popcount(n / size & n % size) % 2 == 0 ? 1.0 : -1.0);
    expect_near(moment_coordinates(values), expected, 1e-12);
    expect_near(polynomial_coordinates(expected), values, 1e-12);
  }
}

TEST(Spins, LongTransformsAreSumsOverSignsAndOverDepartures) {
  Draws draws;
  for (const std::size_t bits : {2, 5, 12, 13, 14, 15, 16}) {
    const Vector values = draws.uniform(std::size_t{1} << bits, 0.0, 1.0);
    const Mask all = values.size() - 1;
    const Mask anchor = 0x9A69 & all;
    const Mask set = 0xD226 & all;
    double signed_sum = 0.0;
    double departed = 0.0;
    for (Mask n = 0; n <= all; ++n) {
      signed_sum += std::popcount(n & set) % 2 == 0 ? values[n] : -values[n];
      if (((n ^ anchor) & set) == set) departed += values[n];
    }
    Vector sums = values;
    sum_departures(sums, anchor);
    EXPECT_NEAR(sums[set ^ anchor], departed, 1e-10) << bits;
    EXPECT_NEAR(moment_coordinates(values)[set], signed_sum, 1e-10) << bits;
  }
}

TEST(Spins, FormulasAreMultipliedOut) {
  EXPECT_EQ(expand_spins(power(spin(1) + spin(300), 2.0), {}),
            (SpinPolynomial{{{}, 2.0}, {{0, 299}, 2.0}}));
  EXPECT_EQ(expand_spins(call(Function::max, {spin(1), spin(2)}), {}),
            (SpinPolynomial{{{}, 0.5}, {{0}, 0.5}, {{1}, 0.5}, {{0, 1}, -0.5}}));
}

TEST(Spins, AGraphHasItsKnownCoordinates) {
  std::vector<SpinNode> graph{
      {{}, {0.2}}, {{0}, {0.2, -0.4}}, {{1}, {-0.15, 0.65}}, {{0, 2}, {0.15, -0.55, 0.45, 0.35}}};
  const Vector moments = moment_coordinates(graph_law(graph));
  expect_near(Vector{moments[2], moments[4], moments[8], moments[5], moments[10], moments[15]},
              {-0.04, 0.266, 0.0509, -0.062, 0.1735, -0.173}, 1e-15);
  const Vector theta = exponential_coordinates(graph_law(graph));
  expect_near(Vector{theta[5], theta[13]}, {0.0541363623556, 0.162566306297});
  for (std::size_t set = 0; set < 16; ++set)
    EXPECT_EQ(std::abs(theta[set]) < 1e-14, set == 10 || set == 7 || set == 11 || set >= 14) << set;
  expect_near(moment_coordinates(marginal_law(graph_law(graph), std::vector{3U, 1U})),
              {1.0, 0.0509, -0.04, 0.1735}, 1e-15);
  EXPECT_NEAR(moment_coordinates(conditional_law(graph_law(graph), 2, 0))[1],
              (0.2 + moments[3]) / 0.96, 1e-15);
  graph[1] = SpinNode::forced(1.0);
  const Vector forced = moment_coordinates(graph_law(graph));
  expect_near(Vector{forced[4], forced[8], forced[12]}, {-0.15, 0.1805, -0.291}, 1e-15);
  graph[1] = {{3}, {0.0, 0.0}};
  EXPECT_EQ(find_cycle(graph), (std::vector{2U, 3U, 1U}));
}

const SpinPolynomial objective =
    expand_spins(spin(1) + 2.0 * spin(1) * spin(2) - spin(2) * spin(3), {});

TEST(Ascent, HasItsKnownValues) {
  EXPECT_NEAR(ascend({3, objective, {0.0, 1.0}}).expectation[1], 3.45124347206, 1e-9);
  EXPECT_NEAR(
      ascend({3, objective, {0.0, 1.0}, connected_sets(3, &objective, 2, 99)}).expectation[1],
      3.45124347206, 1e-9);
  const SpinPolynomial start{{{0}, 0.1}, {{1}, -0.2}, {{2}, 0.3}};
  const Ascent ascent =
      ascend({3, objective, {0.0, 50.0}, connected_sets(3, nullptr, 1, 99), start});
  expect_near(ascent.theta_rate[0], {0.605249359550, -0.0919766232017, 0.197375320225}, 1e-11);
  ASSERT_EQ(ascent.failure, "");
  EXPECT_NEAR(ascent.expectation[1], ascent.best_value, 1e-6);
}

TEST(Ascent, ComesBackFromNearCertainty) {
  const SpinPolynomial pair{{{0}, 1.0}, {{0, 1}, 0.5}};
  for (const std::size_t order : {0, 2}) {
    const Ascent ascent =
        ascend({2,
                pair,
                {0.0, 401.0},
                order == 0 ? std::vector<SpinSet>() : connected_sets(2, &pair, order, 9),
                SpinPolynomial{{{0}, -400.0}}});
    expect_near(ascent.means[1], {std::tanh(1.0), std::tanh(1.0)});
  }
  const Ascent independent =
      ascend({1, {{{0}, 1.0}}, {0.0, 21.0}, {{0}}, SpinPolynomial{{{0}, -20.0}}});
  EXPECT_NEAR(independent.means[1][0], std::tanh(1.0), 1e-9);
}

TEST(Ascent, BySumsAgreesWithTheClosedFormsOfIndependentSpins) {
  // A pair of further spins, which the objective leaves alone, rules the closed forms out.
  const SpinPolynomial start{{{0}, -30.0}, {{1}, 0.3}, {{2}, -0.1}};
  SpinPolynomial cubic = objective;
  cubic[{0, 1, 2}] = 0.4;
  cubic[{0}] = 5.0;
  const Vector times{0.0, 1.0, 12.0};
  const Ascent closed = ascend({3, cubic, times, {{0}, {1}, {2}}, start});
  const Ascent summed = ascend({5, cubic, times, {{0}, {1}, {2}, {3}, {4}, {3, 4}}, start});
  ASSERT_EQ(summed.failure, "");
  expect_near(std::span(summed.theta_rate[0]).first(3), closed.theta_rate[0]);
  expect_near(summed.expectation, closed.expectation, 1e-8);
  expect_near(summed.variance, closed.variance, 1e-8);
  expect_near(std::span(summed.theta[2]).first(3), closed.theta[2], 1e-7);
}

TEST(Ascent, BySamplingFollowsTheExactFlowOfManyCopies) {
  constexpr std::uint32_t copies = 70;
  AscentProblem many{3 * copies, {},  {0.0, 0.6}, connected_sets(3 * copies, nullptr, 1, 999),
                     {},         4000};
  many.family.push_back({0, 3});  // Independent spins would not be sampled.
  for (std::uint32_t k = 0; k < 3 * copies; k += 3) {
    for (const auto& [set, coefficient] : objective) {
      SpinSet shifted = set;
      for (std::uint32_t& member : shifted) member += k;
      many.objective[shifted] = coefficient;
    }
  }
  const double exact =
      ascend({3, objective, many.times, connected_sets(3, nullptr, 1, 99)}).expectation[1];
  EXPECT_NEAR(ascend(many).expectation[1] / copies, exact, 0.03 * exact);
}

MasterProblem ring(std::uint32_t spins, double coupling, double field) {
  MasterProblem problem{std::vector<std::string>(spins), std::size_t{1} << spins};
  for (std::uint32_t i = 0; i < spins; ++i) {
    problem.exponent[{i}] = field;
    problem.exponent[{std::min(i, (i + 1) % spins), std::max(i, (i + 1) % spins)}] = coupling;
  }
  return problem;
}

TEST(ParallelMaster, ARingHasItsKnownProjectedRates) {
  const MasterProblem problem = ring(5, 0.5, 0.2);
  const StateSpace space(Communicator::world(), 5, 32);
  const Chain chain(space, problem);
  SpinFamily::Scratch scratch{space.vector(), space.vector()};
  const SpinFamily family(space, connected_sets(5, &problem.exponent, 2, 99), scratch);
  Vector theta(5, 0.3);
  theta.resize(10, -0.1);
  const LawRate rate = [&](const StateVector& law, StateVector& result) {
    chain.rate(law, result);
  };
  Vector expected(5, -0.484558897952);
  expected.resize(10, 1.00025694787);
  expect_near(family.project(theta, rate), expected);
  EXPECT_NEAR(std::pow(family.residual(theta, rate), 2), 0.0872326283327, 1e-9);
}

TEST(ParallelMaster, GlaubersRatesKeepTheStationaryLawOnSparseAndDenseGraphs) {
  Draws draws;
  constexpr std::uint32_t spins = 17;
  for (const std::uint32_t reach : {2U, spins}) {
    MasterProblem problem = ring(spins, 0.3, 0.1);
    for (std::uint32_t i = 0; i < spins; ++i) {
      for (std::uint32_t j = i + 1; j < std::min(spins, i + 1 + reach); ++j)
        problem.exponent[{i, j}] = draws.uniform(1, -0.3, 0.3)[0];
    }
    const StateSpace space(Communicator::world(), spins, problem.states);
    const Chain chain(space, problem);
    StateVector law = space.vector();
    StateVector rate = space.vector();
    fill_law(space, problem.exponent, law);
    chain.rate(law, rate);
    expect_near(space.analyse(rate, std::vector<Mask>{1, 3, 1 << 16, 0x10401}), Vector(4), 1e-13);
    // From the state of all 1, the last spin's mean falls at twice its rate of flipping.
    double field = 0.0;
    for (const auto& [set, coefficient] : problem.exponent)
      field += set.back() == 16 ? coefficient : 0.0;
    fill_law(space, Mask{0}, law);
    chain.rate(law, rate);
    EXPECT_NEAR(space.analyse(rate, std::vector<Mask>{1 << 16})[0], std::tanh(field) - 1.0, 1e-13);
  }
}

TEST(ParallelMaster, ASlowRateSurvivesBesideFastOnes) {
  const MasterProblem problem{{"a", "b"}, 3,         {}, {{0, 1, 1e12}, {1, 0, 1e12}, {1, 2, 1.0}},
                              Mask{0},    {0.0, 1.0}};
  const StateSpace space(Communicator::world(), 2, 3);
  SpinFamily::Scratch scratch{space.vector(), space.vector()};
  StateVector law = space.vector();
  fill_law(space, problem.start, law);
  static_cast<void>(Chain(space, problem).advance(law, 1.0, scratch));
  expect_near(space.analyse(law, std::vector<Mask>{0, 2}), {1.0, 2.0 * std::exp(-0.5) - 1.0},
              1e-11);
}

TEST(ParallelMaster, TheMagnetisationOfARingDecaysAtItsKnownRate) {
  const StateSpace space(Communicator::world(), 13, 1 << 13);
  SpinFamily::Scratch scratch{space.vector(), space.vector()};
  StateVector law = space.vector();
  fill_law(space, Mask{0}, law);
  static_cast<void>(Chain(space, ring(13, 0.5, 0.0)).advance(law, 2.0, scratch));
  const double decay = std::exp(-2.0 * (1.0 - std::tanh(1.0)));
  expect_near(space.analyse(law, std::vector<Mask>{0, 1, 1 << 12}), {1.0, decay, decay}, 1e-12);
}

}  // namespace
}  // namespace fisherflow
