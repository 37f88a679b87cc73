#include "fisherflow/geometry/bundle.hpp"

#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/orlicz.hpp"
#include "fisherflow/geometry/sample_space.hpp"
#include "support/near.hpp"

namespace fisherflow::bundle {
namespace {

const Vector p{0.1, 0.3, 0.6};
const Vector q{0.2, 0.3, 0.5};

TEST(Bundle, ChartsGiveTheDivergences) {
  EXPECT_NEAR(divergence(p, q), 0.0400782160204, 1e-12);
  EXPECT_NEAR(divergence(q, p), 0.0474686577150, 1e-12);
  const Vector u = exponential_chart(p, q);
  EXPECT_NEAR(cumulant(p, u), divergence(p, q), 1e-15);
  EXPECT_NEAR(mean(q, u), divergence(p, q) + divergence(q, p), 1e-15);
  EXPECT_NEAR(-mean(p, exponential_transport(q, u)), mean(q, u), 1e-15);
  expect_near(from_exponential_chart(p, u), q, 1e-15);
  expect_near(from_mixture_chart(p, mixture_chart(p, q)), q, 1e-15);
}

TEST(Bundle, AGibbsCurveHasItsKnownScoreAndAcceleration) {
  const Vector h{1.0, -0.5, 2.0};
  const double t = 1.3;
  const Vector law =
      from_exponential_chart(Vector(3, 1.0), Vector{-h[0] / t, -h[1] / t, -h[2] / t});
  const Vector c = centred(law, h);
  CurvePoint curve{law, {}};
  for (std::size_t n = 0; n < 3; ++n) {
    curve.velocity.push_back(law[n] * c[n] / (t * t));
    curve.bend.push_back(
        law[n] * ((c[n] * c[n] - inner(law, c, c)) / std::pow(t, 4) - 2.0 * c[n] / std::pow(t, 3)));
  }
  for (std::size_t n = 0; n < 3; ++n) {
    EXPECT_NEAR(score(curve)[n], c[n] / (t * t), 1e-14);
    EXPECT_NEAR(acceleration(curve, 1.0)[n], -2.0 * c[n] / std::pow(t, 3), 1e-14);
    EXPECT_NEAR(acceleration(curve, -1.0)[n], curve.bend[n] / law[n], 1e-14);
    EXPECT_NEAR(2.0 * acceleration(curve, 0.0)[n],
                acceleration(curve, 1.0)[n] + acceleration(curve, -1.0)[n], 1e-14);
  }
}

TEST(Bundle, TransportsAndConnectionsAreDual) {
  Draws draws;
  for (int trial = 0; trial < 50; ++trial) {
    const Vector from = draws.law(6);
    const Vector to = draws.law(6);
    const Vector v = centred(from, draws.uniform(6, -1.0, 1.0));
    const Vector w = centred(from, draws.uniform(6, -1.0, 1.0));
    EXPECT_NEAR(inner(to, exponential_transport(to, v), mixture_transport(from, to, w)),
                inner(from, v, w), 1e-14);

    // d/dt <v, w> = <D v, w> + <v, D* w>, whatever the rates of v and w.
    CurvePoint curve{from, to};
    for (std::size_t n = 0; n < 6; ++n) curve.velocity[n] -= from[n];
    const Vector v_rate = draws.uniform(6, -1.0, 1.0);
    const Vector w_rate = draws.uniform(6, -1.0, 1.0);
    const double alpha = draws.uniform(1, -2.0, 2.0)[0];
    EXPECT_NEAR(inner(curve.velocity, v, w) + inner(from, v_rate, w) + inner(from, v, w_rate),
                inner(from, covariant_derivative(curve, v, v_rate, alpha), w) +
                    inner(from, v, covariant_derivative(curve, w, w_rate, -alpha)),
                1e-13);
  }
}

TEST(Bundle, ProjectionsObeyPythagorasAndMixedCoordinatesInvert) {
  Draws draws;
  for (int trial = 0; trial < 30; ++trial) {
    Matrix basis(5, 6);
    std::ranges::copy(draws.uniform(30, -1.0, 1.0), basis.values().begin());
    Matrix first(2, 6);
    std::ranges::copy(basis.values().first(12), first.values().begin());
    const Vector prior = draws.law(6);
    const Vector law = draws.law(6);
    const Vector nearest = information_projection(
        prior, first, Vector{mean(law, first.row(0)), mean(law, first.row(1))});
    EXPECT_NEAR(divergence(law, prior), divergence(law, nearest) + divergence(nearest, prior),
                1e-13);
    expect_near(from_mixed_coordinates(mixed_coordinates(law, basis, 2), basis, 2), law, 1e-10);
  }
  Matrix statistic(1, 3);
  statistic(0, 2) = 1.0;
  EXPECT_THROW(static_cast<void>(information_projection(p, statistic, Vector{1.1})),
               NumericalError);
}

TEST(Orlicz, NormsHaveTheirKnownValues) {
  const Vector u{1.0, -2.0, 3.0};
  EXPECT_NEAR(luxemburg_norm(q, u, Young::cosh), 1.87923596777, 1e-9);
  EXPECT_NEAR(luxemburg_norm(q, u, Young::conjugate), 1.58894484519, 1e-9);
  EXPECT_NEAR(orlicz_sobolev_norm(q, u, Matrix(1, 3, 1.0), Young::cosh),
              1.87923596777 + 1.0 / std::acosh(2.0), 1e-9);
  const Expr x = Expr::variable(0);
  const double linear = 1.0 / std::sqrt(2.0 * std::log(2.0));
  EXPECT_NEAR(gaussian_luxemburg_norm(x, 1, Young::cosh), linear, 1e-9);
  EXPECT_NEAR(gaussian_luxemburg_norm(x + Expr::variable(1), 2, Young::cosh),
              std::sqrt(2.0) * linear, 1e-9);
  EXPECT_NEAR(gaussian_orlicz_sobolev_norm(x * x, 1, Young::cosh), 2.20552868422 + 2.0 * linear,
              1e-9);
  EXPECT_EQ(gaussian_luxemburg_norm(x * x * x, 1, Young::cosh), INFINITY);
  EXPECT_LT(gaussian_luxemburg_norm(x * x * x, 1, Young::conjugate), 10.0);
}

TEST(Integrator, FindsALawAtAnyPlaceAndScale) {
  const Expr z = (Expr::variable(0) - Expr::variable(1)) / Expr::variable(2);
  const Integrator normal(-0.5 * z * z, {{}});
  const Integrator cauchy(-call(Function::log1p, {z * z}), {{}});
  for (const Vector& at : {Vector{0.0, 1.0}, {1e6, 1.0}, {-3.0, 1e-5}, {5e-9, 1e-9}, {1e3, 1e9}}) {
    EXPECT_NEAR(normal.law(at).log_mass, std::log(std::sqrt(2.0 * M_PI) * at[1]), 1e-9);
    EXPECT_NEAR(cauchy.law(at).log_mass, std::log(M_PI * at[1]), 1e-9);
  }
  const Expr pair = call(Function::exp, {-0.5 * z * z}) +
                    call(Function::exp, {-0.5 * power(z - Expr::variable(3), 2.0)});
  for (const double gap : {3.0, 8.0, 20.0, 90.0, 300.0, 1e5}) {
    EXPECT_NEAR(Integrator(call(Function::log, {pair}), {{}}).law(Vector{0.3, 1.0, gap}).log_mass,
                std::log(std::sqrt(8.0 * M_PI)), 1e-9)
        << gap;
  }
  EXPECT_THROW(static_cast<void>(
                   Integrator(-0.4 * call(Function::log1p, {z * z}), {{}}).law(Vector{0.0, 1.0})),
               NumericalError);
}

TEST(Integrator, FindsAFarBumpWhoseExponentIsMultipliedOut) {
  const Expr x = Expr::variable(0);
  const Expr a = Expr::variable(1);
  const Expr pair = call(Function::exp, {-0.5 * x * x}) +
                    call(Function::exp, {a * x - 0.5 * x * x - 0.5 * a * a - 1.0});
  for (const double gap : {5.0, 300.0, 777.0}) {
    EXPECT_NEAR(Integrator(call(Function::log, {pair}), {{}}).law(Vector{gap}).log_mass,
                std::log(std::sqrt(2.0 * M_PI) * (1.0 + std::exp(-1.0))), 1e-9)
        << gap;
  }
}

TEST(Integrator, FindsEveryTermOfAMixtureInSpace) {
  for (const std::size_t d : {2, 3}) {
    const Expr gap = Expr::variable(d);
    const Expr width = Expr::variable(d + 1);
    const Expr weight = Expr::variable(d + 2);
    Expr near;
    Expr far;
    for (std::size_t i = 0; i < d; ++i) {
      near = near - 0.5 * power(Expr::variable(i), 2.0);
      far = far -
            0.5 * power((Expr::variable(i) - gap / (1.0 + static_cast<double>(i))) / width, 2.0);
    }
    const Expr density = (1.0 - weight) * call(Function::exp, {near}) +
                         weight * call(Function::exp, {far}) / power(width, static_cast<double>(d));
    const std::vector<ValueRange> ranges(d + 3);
    const Integrator mixture(smooth_log(density, ranges), {ranges.begin(), ranges.end() - 3});
    for (const Vector& at : {Vector{100.0, 1.0, 0.3}, {1e5, 0.1, 0.3}, {3.0, 1e-3, 0.3}}) {
      const Law law = mixture.law(at);
      EXPECT_NEAR(law.log_mass, 0.5 * static_cast<double>(d) * std::log(2.0 * M_PI), 1e-8)
          << d << " " << at[0];
      EXPECT_NEAR(std::inner_product(law.probabilities.begin(), law.probabilities.end(),
                                     law.points.row(0).begin(), 0.0),
                  0.3 * at[0], 1e-6 * at[0]);
    }
  }
}

// By Laplace's method each well of (x^2 - a^2)^2 / (8 a^2) holds sqrt(2 pi) (1 + 3 / (2 a^2)).
TEST(Integrator, FindsBothWellsOfAQuarticInSpace) {
  for (const std::size_t d : {2, 3}) {
    const Expr a = Expr::variable(d);
    const Expr x = Expr::variable(0) - 0.9 * a;
    Expr log_density = -power(x * x - a * a, 2.0) / (8.0 * a * a);
    for (std::size_t i = 1; i < d; ++i)
      log_density = log_density - 0.5 * power(Expr::variable(i) - 0.7 * x, 2.0);
    for (const double half : {200.0, 1e4}) {
      const double wells = 2.0 * (1.0 + 1.5 / (half * half));
      EXPECT_NEAR(Integrator(log_density, std::vector<ValueRange>(d)).law(Vector{half}).log_mass,
                  std::log(wells) + 0.5 * static_cast<double>(d) * std::log(2.0 * M_PI), 1e-7)
          << d << " " << half;
    }
  }
}

TEST(Integrator, KeepsItsPrecisionAtTheEndsOfARangeAndInLongTails) {
  const Expr x = Expr::variable(0);
  const auto log_mass = [](const Expr& density, const ValueRange& range) {
    return Integrator(on_the_line(smooth_log(density, {&range, 1}), {&range, 1}), {range})
        .law({})
        .log_mass;
  };
  EXPECT_NEAR(log_mass(power(x, -0.99) * power(1.0 - x, -0.98), {0.0, 1.0}),
              std::log(std::beta(0.01, 0.02)), 1e-11);
  EXPECT_NEAR(log_mass(power(4.0 - x * x, -0.5), {-2.0, 2.0}), std::log(M_PI), 1e-11);
  EXPECT_NEAR(log_mass(power(x, -1.01), {1.0}), std::log(100.0), 1e-11);
  EXPECT_NEAR(log_mass(power(2.0 - x, -1.01), {-INFINITY, 1.0}), std::log(100.0), 1e-11);
  EXPECT_NEAR(log_mass(power(x, -2.0), {1.0, INFINITY, true}), std::log(M_PI * M_PI / 6.0), 1e-11);
  EXPECT_NEAR(log_mass(call(Function::exp, {-1e-7 * x}), {0.0, INFINITY, true}),
              -std::log(-std::expm1(-1e-7)), 1e-11);
  // Beyond 1e308 this tail still holds mass, but x^2 overflows.
  EXPECT_THROW(static_cast<void>(log_mass(power(1.0 + x * x, -0.505), {0.0})), NumericalError);
}

TEST(Integrator, GivesHyvarinensDivergenceOfTwoNormals) {
  const Expr x = Expr::variable(0);
  const Law law = Integrator(-0.5 * x * x, {{}}).law({});
  Matrix gap;
  Program({derivative(0.5 * x * x - (x - 1.0) * (x - 1.0) / 8.0, x)})
      .evaluate(0.0, law.points, gap);
  EXPECT_NEAR(inner(law.probabilities, gap.values(), gap.values()), 5.0 / 8.0, 1e-12);
}

}  // namespace
}  // namespace fisherflow::bundle
