#pragma once

#include <gtest/gtest.h>

#include <random>
#include <span>
#include <vector>

namespace fisherflow {

inline void expect_near(std::span<const double> found, const std::vector<double>& expected,
                        double tolerance = 1e-9) {
  ASSERT_EQ(found.size(), expected.size());
  for (std::size_t n = 0; n < found.size(); ++n)
    EXPECT_NEAR(found[n], expected[n], tolerance) << "entry " << n;
}

/// Seeded draws for property tests.
class Draws {
 public:
  [[nodiscard]] std::vector<double> uniform(std::size_t count, double low, double high) {
    std::vector<double> values(count);
    for (double& value : values) value = std::uniform_real_distribution(low, high)(engine_);
    return values;
  }

  [[nodiscard]] std::vector<double> law(std::size_t count) {
    std::vector<double> masses = uniform(count, 0.05, 1.0);
    double sum = 0.0;
    for (const double mass : masses) sum += mass;
    for (double& mass : masses) mass /= sum;
    return masses;
  }

 private:
  std::mt19937_64 engine_{20};
};

}  // namespace fisherflow
