#include "fisherflow/numerics/quadrature.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace fisherflow {
namespace {

using std::numbers::pi;
using Field = std::function<double(double x, double y, double z)>;

double at(const Field& field, const Matrix& points, std::size_t i) {
  const auto coordinate = [&](std::size_t k) { return k < points.rows() ? points(k, i) : 0.0; };
  return field(coordinate(0), coordinate(1), coordinate(2));
}

double integral(const Rule& rule, const Field& field) {
  long double sum = 0.0;
  for (std::size_t i = 0; i < rule.weights.size(); ++i) {
    sum += rule.weights[i] * at(field, rule.nodes, i);
  }
  return static_cast<double>(sum);
}

/// On [-1, 1] along each axis.
Rule cut_rule(std::size_t dimension, int panels, std::size_t order,
              const std::vector<Field>& levels) {
  std::vector<double> ends;
  for (int i = 0; i <= panels; ++i) ends.push_back(2.0 * i / panels - 1.0);
  return piecewise_rule(std::vector(dimension, ends), order, [&](const Matrix& x, Matrix& values) {
    values.reshape(levels.size(), x.columns());
    for (std::size_t k = 0; k < levels.size(); ++k) {
      for (std::size_t i = 0; i < x.columns(); ++i) values(k, i) = at(levels[k], x, i);
    }
  });
}

/// The volume where every level is positive.
double volume(std::size_t dimension, int panels, std::size_t order,
              const std::vector<Field>& levels) {
  return integral(cut_rule(dimension, panels, order, levels), [&](double x, double y, double z) {
    return std::ranges::all_of(levels, [&](const Field& level) { return level(x, y, z) > 0.0; });
  });
}

Field ball(double radius, double a, double b) {
  return [=](double x, double y, double z) {
    return radius * radius - (x - a) * (x - a) - (y - b) * (y - b) - z * z;
  };
}

Field half_plane(double angle, double a, double b) {
  return [=](double x, double y, double) {
    return (y - b) * std::cos(angle) - (x - a) * std::sin(angle);
  };
}

TEST(Gauss, LegendreIsExactToItsDegree) {
  for (const int n : {1, 2, 5, 32, 193}) {
    const Rule rule = gauss_legendre(n);
    EXPECT_TRUE(std::ranges::is_sorted(rule.nodes.row(0)));
    EXPECT_NEAR(integral(rule, [&](double x, double, double) { return std::pow(x, 2 * n - 2); }),
                2.0 / (2 * n - 1), 1e-14);
  }
}

TEST(Gauss, HermiteKeepsItsTinyWeights) {
  for (const int n : {120, 1001}) {
    const double mean =
        integral(gauss_hermite(n), [](double x, auto...) { return std::exp(9 * x); });
    EXPECT_NEAR(std::log(mean), 40.5, 1e-12);
  }
}

TEST(Gauss, ProductVariesItsLastCoordinateFastest) {
  const Rule rule = tensor_product({gauss_hermite(2), gauss_legendre(3)});
  EXPECT_EQ(rule.nodes(0, 0), rule.nodes(0, 2));
  EXPECT_NEAR(integral(rule, [](double x, double y, double) { return x * x * y * y; }), 2.0 / 3.0,
              1e-15);
}

TEST(PiecewiseRule, FindsTwoRootsInOnePanel) {
  EXPECT_NEAR(volume(1, 1, 2, {ball(0.05, 0.3, 0.0)}), 0.1, 1e-13);
}

TEST(PiecewiseRule, AddsNothingForASurfaceOnPanelEdges) {
  const Rule rule = cut_rule(2, 4, 3, {[](double x, auto...) { return x - 0.5; }});
  EXPECT_EQ(rule.weights.size(), 144);
  EXPECT_NEAR(integral(rule, [](double x, auto...) { return std::abs(x - 0.5); }), 2.5, 1e-14);
}

TEST(PiecewiseRule, IsExactOnPlanesThroughCornersEvenIfNamedTwice) {
  const Field plane = [](double x, double y, double z) { return x + y + z - 1.0; };
  const Field again = [](double x, double y, double z) { return 0.3 * x + 0.3 * (y + z) - 0.3; };
  EXPECT_NEAR(volume(2, 4, 2, {plane}), 0.5, 1e-13);
  EXPECT_NEAR(volume(3, 5, 2, {plane, again}), 4.0 / 3.0, 1e-12);
  EXPECT_EQ(cut_rule(3, 5, 2, {plane, again}).weights.size(),
            cut_rule(3, 5, 2, {plane}).weights.size());
}

TEST(PiecewiseRule, MeasuresRandomDiscsAndTheirSectors) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
  std::uniform_real_distribution<double> uniform(0.0, 1.0);
  for (int trial = 0; trial < 100; ++trial) {
    const double radius = 0.05 + 0.6 * uniform(random);
    const double a = 0.3 * uniform(random);
    const double b = 0.3 * uniform(random);
    const double from = 2.0 * pi * uniform(random);
    const double angle = pi * uniform(random);
    EXPECT_NEAR(volume(2, 7, 6, {ball(radius, a, b)}), pi * radius * radius, 1e-9);
    EXPECT_NEAR(
        volume(2, 7, 6,
               {ball(radius, a, b), half_plane(from, a, b), half_plane(from + angle - pi, a, b)}),
        0.5 * angle * radius * radius, 1e-9);
  }
}

TEST(PiecewiseRule, MeasuresABallAndAWedgeOfIt) {
  const double whole = 4.0 / 3.0 * pi * std::pow(0.7, 3);
  EXPECT_NEAR(volume(3, 8, 5, {ball(0.7, 0.1, 0.2)}), whole, 1e-8);
  EXPECT_NEAR(
      volume(3, 8, 5,
             {ball(0.7, 0.1, 0.2), half_plane(0.4, 0.1, 0.2), half_plane(1.4 - pi, 0.1, 0.2)}),
      whole / (2.0 * pi), 1e-8);
}

TEST(PiecewiseRule, CopesWithSaddlesCornersAndInfiniteValues) {
  EXPECT_NEAR(volume(2, 5, 4, {[](double x, double y, double) { return (x - 0.1) * (y - 0.3); }}),
              0.9 * 0.7 + 1.1 * 1.3, 1e-9);
  EXPECT_NEAR(volume(2, 5, 4,
                     {[](double x, auto...) { return x - 0.1; },
                      [](double, double y, double) { return y - 0.3; }}),
              0.9 * 0.7, 1e-13);
  EXPECT_NEAR(volume(1, 2, 4, {[](double x, auto...) { return std::log(x + 1.0) + 1.0; }}),
              2.0 - std::exp(-1.0), 1e-13);
}

}  // namespace
}  // namespace fisherflow
