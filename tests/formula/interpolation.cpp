#include "fisherflow/formula/interpolation.hpp"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

namespace fisherflow {
namespace {

using testing::ElementsAre;

double at(const Table& table, double x, double y = 0.0) {
  double value = 0.0;
  table.evaluate(std::array<const double*, 2>{&x, &y}, {&value, 1});
  return value;
}

TEST(Interpolation, HoldJumpsAtTheKnotsWhereTheValueChanges) {
  const auto f = interpolate("f", {{0, 1, 2, 3}}, {5, 5, 7, 8}, Interpolation::hold);
  EXPECT_EQ(at(*f, -1.0), 5.0);
  EXPECT_EQ(at(*f, 1.999), 5.0);
  EXPECT_EQ(at(*f, 2.0), 7.0);
  EXPECT_EQ(at(*f, 9.0), 8.0);
  EXPECT_TRUE(std::isnan(at(*f, std::nan(""))));
  EXPECT_EQ(f->derivative(0), nullptr);
  EXPECT_THAT(f->breaks(0), ElementsAre(2.0, 3.0));
}

TEST(Interpolation, LinearIsFlatOutsideTheData) {
  const auto f = interpolate("f", {{0, 1, 3}}, {0, 2, 1}, Interpolation::linear);
  EXPECT_EQ(at(*f, 2.0), 1.5);
  EXPECT_EQ(at(*f, 4.0), 1.0);
  EXPECT_EQ(at(*f->derivative(0), 2.0), -0.5);
  EXPECT_EQ(at(*f->derivative(0), 4.0), 0.0);
  EXPECT_EQ(f->derivative(0)->derivative(0), nullptr);
  EXPECT_THAT(f->breaks(0), ElementsAre(0.0, 1.0, 3.0));
}

TEST(Interpolation, CubicReproducesPolynomialsAndTheirDerivatives) {
  const std::vector<double> xs{-1.0, -0.7, 0.1, 0.5, 2.0};
  const std::vector<double> ys{0.0, 1.0, 4.0};
  std::vector<double> values;
  for (const double x : xs) {
    for (const double y : ys) values.push_back(x * x * x * y * y - 2.0 * x + y);
  }
  const auto f = interpolate("f", {xs, ys}, values, Interpolation::cubic);
  for (const double x : {-0.9, 0.3, 1.7}) {
    for (const double y : {0.4, 3.1}) {
      EXPECT_NEAR(at(*f, x, y), x * x * x * y * y - 2.0 * x + y, 1e-11);
      EXPECT_NEAR(at(*f->derivative(0)->derivative(0), x, y), 6.0 * x * y * y, 1e-10);
      EXPECT_NEAR(at(*f->derivative(1)->derivative(0), x, y), 6.0 * x * x * y, 1e-10);
    }
  }
  EXPECT_NE(f->derivative(0)->name(), f->derivative(1)->name());
  EXPECT_THAT(f->breaks(0), ElementsAre(-1.0, 2.0));
}

TEST(Interpolation, FewKnotsLowerTheDegree) {
  EXPECT_EQ(at(*interpolate("f", {{1}}, {4}, Interpolation::cubic), 3.0), 4.0);
  EXPECT_DOUBLE_EQ(at(*interpolate("f", {{1, 3}}, {4, 8}, Interpolation::cubic), 1.5), 5.0);
}

}  // namespace
}  // namespace fisherflow
