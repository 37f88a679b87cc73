#include <cmath>

#include "fisherflow/geometry/parametric.hpp"
#include "support/near.hpp"

namespace fisherflow {
namespace {

using Vector = std::vector<double>;

const Ends ends{{0.1, 0.2, 0.7}, {0.5, 0.3, 0.2}};
const Vector quarters{0.0, 0.25, 0.5, 0.75, 1.0};
constexpr Masses laws = Masses::probabilities;

Vector row(const Geodesic& curve, std::size_t k) {
  return {curve.path.row(k).begin(), curve.path.row(k).end()};
}

TEST(Geodesic, OfMassesHasItsKnownValues) {
  EXPECT_NEAR(fisher_rao_distance(ends.from, ends.to), 1.13695529040, 1e-9);
  EXPECT_NEAR(geodesic(ends, {}, laws, quarters).distance, 1.13695529040, 1e-9);
  EXPECT_NEAR(alpha_divergence(ends.from, ends.to, 0.5), 0.645294754429, 1e-9);
  const Geodesic measures = geodesic(ends, Connection::lp(4.0), Masses::measures, quarters);
  EXPECT_NEAR(measures.distance, 1.25550429905, 1e-9);
  expect_near(measures.path.row(2), {0.242328806809, 0.246210111610, 0.392895599996});
  const Geodesic alpha = geodesic(ends, {0.5}, laws, quarters);
  EXPECT_NEAR(alpha.distance, 1.32787954484, 1e-9);
  expect_near(alpha.path.row(1), {0.176412809611, 0.244405302160, 0.579181888229});
  const Geodesic lp = geodesic(ends, Connection::lp(4.0), laws, quarters);
  EXPECT_NEAR(lp.distance, 1.29108246876, 1e-7);
  expect_near(lp.path.row(2), {0.250228371946, 0.328278771421, 0.421492856634}, 1e-6);
}

TEST(Geodesic, AtTheExtremeAlphasIsAMixtureOrAnExponentialArc) {
  expect_near(geodesic(ends, {-1.0}, laws, quarters).path.row(1), {0.2, 0.225, 0.575});
  const double sum = std::sqrt(0.05) + std::sqrt(0.06) + std::sqrt(0.14);
  for (const double alpha : {1.0, 1.0 - 1e-12}) {
    expect_near(geodesic(ends, {alpha}, laws, quarters).path.row(2),
                {std::sqrt(0.05) / sum, std::sqrt(0.06) / sum, std::sqrt(0.14) / sum});
  }
  EXPECT_NEAR(geodesic({{1.0, 0.0}, {0.0, 1.0}}, {}, laws, quarters).distance, M_PI, 1e-9);
}

TEST(Geodesic, OnTwoPointsHasTheSameFisherLengthUnderEveryAlpha) {
  for (const Ends& pair : {Ends{{0.01, 0.99}, {0.9, 0.1}}, Ends{{1e-20, 1.0}, {1.0, 1e-12}}}) {
    for (const double alpha : {-20.0, -3.0, 1.0, 1.005, 3.0, 20.0}) {
      EXPECT_NEAR(geodesic(pair, {alpha}, laws, quarters).distance,
                  fisher_rao_distance(pair.from, pair.to), 1e-9)
          << alpha;
    }
  }
}

TEST(Geodesic, FromAVelocityIsThatBetweenItsEnds) {
  for (const Connection connection :
       {Connection{0.5}, {-3.0}, {1.0}, Connection::lp(1.5), Connection::lp(4.0)}) {
    const Geodesic shot = geodesic({ends.from, {}, {0.2, 0.05, -0.25}}, connection, laws, quarters);
    ASSERT_EQ(shot.failure, "");
    const Geodesic joined = geodesic({ends.from, row(shot, 4)}, connection, laws, quarters);
    const double tolerance = connection.is_finsler ? 1e-6 : 1e-9;
    expect_near(joined.path.row(1), row(shot, 1), tolerance);
    EXPECT_NEAR(joined.distance, shot.distance, tolerance);
  }
  const Geodesic leaving = geodesic({ends.from, {}, {-0.16, 0.0, 0.16}}, {-1.0}, laws, quarters);
  EXPECT_EQ(leaving.failure, "the path leaves the simplex at t = 0.625, where entry 1 reaches 0");
  EXPECT_EQ(leaving.path.rows(), 3U);
}

TEST(Geodesic, OfMassesHasConstantSpeedAndObeysTheTriangleInequality) {
  Draws draws;
  for (const double p : {1.2, 2.0, 3.0, 7.0}) {
    const auto between = [&](const Vector& a, const Vector& b) {
      return geodesic({a, b}, Connection::lp(p), laws, quarters);
    };
    const std::array points{draws.law(5), draws.law(5), draws.law(5)};
    const Geodesic whole = between(points[0], points[1]);
    EXPECT_NEAR(between(points[0], row(whole, 1)).distance, whole.distance / 4.0, 2e-6) << p;
    EXPECT_LE(whole.distance,
              between(points[0], points[2]).distance + between(points[2], points[1]).distance);
  }
}

TEST(Family, DistancesHaveTheirKnownValues) {
  EXPECT_NEAR(geodesic_distance(*normal_family(), {{0.0, 1.0}, {2.0, 0.5}}, {}), 2.61240046746,
              1e-9);
  EXPECT_NEAR(geodesic_distance(*dirichlet_family(2), {{2.0, 5.0}, {6.0, 1.5}}, {}), 2.66877631465,
              1e-9);
  EXPECT_NEAR(geodesic_distance(*gamma_family(), {{2.0, 1.0}, {6.0, 4.0}}, {}), 2.42835956901,
              1e-9);
  EXPECT_NEAR(geodesic_distance(*dirichlet_family(3), {{1.0, 2.0, 3.0}, {5.0, 2.0, 1.0}}, {}),
              2.86894367391, 1e-9);
  EXPECT_NEAR(geodesic_distance(*normal_family(), {{0.0, 1.0}, {2.0, 0.5}}, Connection::lp(4.0)),
              4.15636743944, 1e-8);
}

TEST(Family, NormalLawsAreHyperbolicAtAnyScale) {
  for (const auto& [from, to] : {std::pair<Vector, Vector>{{0.0, 1.0}, {60.0, 0.5}},
                                 {{1e6, 1e-3}, {1e6 + 0.01, 2e-2}},
                                 {{0.0, 1e-8}, {0.0, 1e8}},
                                 {{1.0, 1.0}, {1.0, 1.0}}}) {
    const double exact =
        std::sqrt(2.0) *
        std::acosh(1.0 + (0.5 * std::pow(to[0] - from[0], 2) + std::pow(to[1] - from[1], 2)) /
                             (2.0 * from[1] * to[1]));
    EXPECT_NEAR(geodesic_distance(*normal_family(), {from, to}, {}), exact, 1e-8);
  }
  // With equal means, the distance comes from the eigenvalues of the covariances' ratio.
  EXPECT_NEAR(geodesic_distance(*multivariate_normal_family(2),
                                {{1.0, 1.0, 1.0, 0.0, 1.0}, {1.0, 1.0, 2.0, 1.5, 2.0}}, {}),
              std::hypot(std::log(3.5), std::log(0.5)) / std::sqrt(2.0), 1e-9);
}

TEST(Family, MultivariateNormalGeodesicsSolveTheirEquation) {
  Draws draws;
  for (const std::size_t size : {2, 3, 5}) {
    const auto family = multivariate_normal_family(size);
    Vector from = draws.uniform(family->dimension(), -0.2, 0.2);
    for (std::size_t i = 0; i < size; ++i)
      from[size + i * (i + 3) / 2] = 1.0 + static_cast<double>(i);
    const Vector velocity = draws.uniform(from.size(), -2.0, 2.0);
    const Geodesic shot = geodesic(*family, {from, {}, velocity}, {}, quarters);
    const Geodesic joined = geodesic(*family, {from, row(shot, 4)}, {}, quarters);
    expect_near(joined.path.row(1), row(shot, 1), 1e-8);
    EXPECT_NEAR(joined.distance, family->speed(from, velocity, {}), 1e-8);
  }
  EXPECT_NEAR(geodesic_distance(*multivariate_normal_family(2),
                                {{0.0, 0.0, 1.0, 0.0, 1.0}, {300.0, 400.0, 1.0, 0.0, 1.0}}, {}),
              geodesic_distance(*normal_family(), {{0.0, 1.0}, {500.0, 1.0}}, {}), 1e-9);
}

TEST(Family, FarNormalLawsAreJoinedStraightInMomentsOrInNaturalParameters) {
  const Ends far{{0.0, 1.0}, {100.0, 0.01}};
  expect_near(geodesic(*normal_family(), far, {-1.0}, quarters).path.row(1),
              {25.0, std::sqrt(0.75 + 0.25e-4 + 1875.0)}, 1e-6);
  const double precision = 0.75 + 2500.0;
  expect_near(geodesic(*normal_family(), far, {1.0}, quarters).path.row(1),
              {25e4 / precision, 1.0 / std::sqrt(precision)}, 1e-6);
}

TEST(Family, StraightLinesAgreeWithCollocation) {
  for (const double alpha : {-1.0, 1.0}) {
    const Geodesic line =
        geodesic(*multivariate_normal_family(1), {{0.0, 1.0}, {3.0, 0.25}}, {alpha}, quarters);
    const Geodesic solved = geodesic(*normal_family(), {{0.0, 1.0}, {3.0, 0.5}}, {alpha}, quarters);
    EXPECT_NEAR(line.distance, solved.distance, 1e-9);
    expect_near(line.path.row(1), {solved.path(1, 0), std::pow(solved.path(1, 1), 2)});
  }
  const Ends betas{{0.5, 5.0}, {30.0, 2.0}};
  EXPECT_NEAR(geodesic_distance(*dirichlet_family(2), betas, {1.0}),
              geodesic_distance(*dirichlet_family(2), betas, {1.0 - 1e-12}), 1e-9);
}

TEST(Family, HugeConcentrationsReachTheirLimits) {
  EXPECT_NEAR(geodesic_distance(*gamma_family(), {{1e12, 2.0}, {1e14, 2.0}}, {}),
              std::log(100.0) / std::sqrt(2.0), 1e-9);
  EXPECT_NEAR(geodesic_distance(*dirichlet_family(2), {{2.0, 1e10}, {6.0, 0.75e10}}, {}),
              geodesic_distance(*gamma_family(), {{2.0, 1.0}, {6.0, 4.0}}, {}), 1e-8);
}

TEST(Family, TheNormalHasItsKnownConnectionAndFinslerMetric) {
  const auto normal = normal_family();
  const Vector theta{0.3, 2.0};
  expect_near(normal->christoffel(theta, 0.5).values(),
              {0.0, -0.75, -0.75, 0.0, 0.125, 0.0, 0.0, -1.0});
  EXPECT_NEAR(std::pow(2.0 * normal->speed(theta, Vector{1.0, 0.5}, Connection::lp(4.0)), 4),
              3.0 + 15.0 + 3.75, 1e-9);
  // E|z|^p, where the integrand has a kink.
  EXPECT_NEAR(std::pow(normal->speed(theta, Vector{2.0, 0.0}, Connection::lp(1.5)), 1.5),
              std::pow(2.0, 0.75) * std::tgamma(1.25) / std::sqrt(M_PI), 1e-9);
}

/// A named family's formula, without its closed forms.
class ByQuadrature : public ParametricFamily {
 public:
  explicit ByQuadrature(const ParametricFamily& named)
      : ParametricFamily(named.formula()), named_(named) {}
  [[nodiscard]] Expr mapped_log_density() const override { return named_.mapped_log_density(); }

 private:
  const ParametricFamily& named_;
};

TEST(Family, ClosedFormsAgreeWithQuadratureAndConnectionsAreDual) {
  Draws draws;
  const std::array<std::shared_ptr<ParametricFamily>, 5> families{
      normal_family(), gamma_family(), dirichlet_family(2), dirichlet_family(3),
      multivariate_normal_family(2)};
  for (const auto& family : families) {
    const std::size_t size = family->dimension();
    Vector theta = draws.uniform(size, 0.6, 3.0);
    if (size == 5) theta[3] = 0.4;
    const ByQuadrature plain(*family);
    const Matrix g = family->metric(theta);
    expect_near(plain.metric(theta).values(), {g.values().begin(), g.values().end()});
    const Matrix gamma = family->christoffel(theta, 0.3);
    expect_near(plain.christoffel(theta, 0.3).values(),
                {gamma.values().begin(), gamma.values().end()}, 1e-8);
    EXPECT_NEAR(family->efron_curvature(theta), 0.0, 1e-12);

    // The derivative of g_01 by the last parameter.
    const Matrix dual = family->christoffel(theta, -0.3);
    double expected = 0.0;
    for (std::size_t k = 0; k < size; ++k)
      expected += gamma(k, (size - 1) * size) * g(k, 1) + dual(k, (size - 1) * size + 1) * g(k, 0);
    theta.back() += 1e-5;
    const double above = family->metric(theta)(0, 1);
    theta.back() -= 2e-5;
    EXPECT_NEAR((above - family->metric(theta)(0, 1)) / 2e-5, expected, 1e-7);
  }
}

TEST(Family, StudentsLawHasItsKnownMetricAndCurvature) {
  expect_near(student_family(1, 5.0)->metric(Vector{0.5, 1.5}).values(),
              {6.0 / 18.0, 0.0, 0.0, 10.0 / 18.0});
  const Expr z = Expr::variable(0) - Expr::variable(1);
  for (const double nu : {1.0, 3.0}) {
    const ParametricFamily location(
        {{{}}, {"m"}, {{}}, -(nu + 1.0) / 2.0 * call(Function::log1p, {z * z / nu})});
    EXPECT_NEAR(
        location.efron_curvature(Vector{0.7}),
        6.0 * (3.0 * nu * nu + 18.0 * nu + 19.0) / (nu * (nu + 1.0) * (nu + 5.0) * (nu + 7.0)),
        1e-9);
  }
}

TEST(Family, GeodesicsHaveConstantSpeedAndObeyTheTriangleInequality) {
  Draws draws;
  const auto beta = dirichlet_family(2);
  for (int trial = 0; trial < 20; ++trial) {
    const std::array points{draws.uniform(2, 0.1, 30.0), draws.uniform(2, 0.1, 3.0),
                            draws.uniform(2, 0.1, 30.0)};
    const Geodesic whole = geodesic(*beta, {points[0], points[1]}, {}, quarters);
    EXPECT_NEAR(geodesic_distance(*beta, {points[0], row(whole, 1)}, {}), whole.distance / 4.0,
                1e-8);
    EXPECT_LE(whole.distance, geodesic_distance(*beta, {points[0], points[2]}, {}) +
                                  geodesic_distance(*beta, {points[2], points[1]}, {}));
  }
}

TEST(Family, AGeodesicFromAVelocityIsThatBetweenItsEnds) {
  const auto gamma = gamma_family();
  for (const Connection connection :
       {Connection{}, {0.6}, Connection::lp(3.0), Connection::lp(1.5)}) {
    const Vector from{2.0, 1.0};
    const Vector velocity{1.0, 0.4};
    const Geodesic shot = geodesic(*gamma, {from, {}, velocity}, connection, quarters);
    ASSERT_EQ(shot.failure, "");
    const Geodesic joined = geodesic(*gamma, {from, row(shot, 4)}, connection, quarters);
    expect_near(joined.path.row(2), row(shot, 2), connection.is_finsler ? 1e-6 : 1e-9);
    if (connection.alpha != 0.6) {
      EXPECT_NEAR(joined.distance, gamma->speed(from, velocity, connection), 1e-6);
    }
  }
}

TEST(Family, AnAlphaProjectionMeetsItsSubFamilyAtARightAngle) {
  const auto normal = normal_family();
  const Vector p{1.0, 2.0};
  const SubFamily centred{{0.0, Expr::variable(0)}, {1.0}};
  EXPECT_NEAR(alpha_projection(*normal, p, centred, -1.0).coordinates[0], std::sqrt(5.0), 1e-9);
  EXPECT_NEAR(alpha_projection(*normal, p, centred, 1.0).coordinates[0], 2.0, 1e-9);
  EXPECT_NEAR(alpha_divergence(*normal, p, Vector{0.0, 1.0}, -1.0), 2.0 - std::log(2.0), 1e-9);
  EXPECT_NEAR(alpha_divergence(*normal, p, Vector{0.0, 2.0}, 0.0), 4.0 * -std::expm1(-1.0 / 32.0),
              1e-9);
  const Geodesic back =
      geodesic(*normal, {{0.0, std::sqrt(5.0)}, p}, {-1.0}, Vector{0.0, 1e-5, 1.0});
  EXPECT_NEAR((back.path(1, 1) - std::sqrt(5.0)) / back.path(1, 0), 0.0, 1e-5);
  // The integral of p^(1-a) q^a is greatest where the variances v of q and m = 4a + (1-a) v obey
  // this.
  const double v = std::pow(alpha_projection(*normal, p, centred, 0.4).coordinates[0], 2);
  const double m = 2.8 + 0.3 * v;
  EXPECT_NEAR(1.0 / v - 1.0 / m + 0.21 / (m * m), 0.0, 1e-10);
}

}  // namespace
}  // namespace fisherflow
