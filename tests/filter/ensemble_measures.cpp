#include "fisherflow/filter/ensemble_measures.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

namespace fisherflow {
namespace {

double log_normal(double x, double mean, double deviation) {
  const double z = (x - mean) / deviation;
  return -0.5 * z * z - std::log(deviation * std::sqrt(2.0 * std::numbers::pi));
}

/// The standard normal law on even nodes.
Cloud normal_cloud(double spacing) {
  const auto half = static_cast<std::size_t>(10.0 / spacing);
  Cloud cloud{Matrix(1, 2 * half + 1), {}, {}};
  for (std::size_t k = 0; k <= 2 * half; ++k) {
    cloud.points(0, k) = spacing * (static_cast<double>(k) - static_cast<double>(half));
    cloud.log_density.push_back(log_normal(cloud.points(0, k), 0.0, 1.0));
    cloud.weights.push_back(spacing * std::exp(cloud.log_density.back()));
  }
  return cloud;
}

TEST(EnsembleMeasures, TheDistributionFunctionHasThirdOrder) {
  const auto worst_error = [](double spacing) {
    const Cloud cloud = normal_cloud(spacing);
    double worst = 0.0;
    for (int k = -300; k <= 300; ++k) {
      const double x = 0.0101 * k;
      const double exact = 0.5 * std::erfc(-x / std::numbers::sqrt2);
      worst = std::max(worst, std::abs(probability_below(cloud, 0, x) - exact));
    }
    return worst;
  };
  EXPECT_LT(worst_error(0.4), 2e-3);
  EXPECT_NEAR(std::log2(worst_error(0.4) / worst_error(0.2)), 3.0, 0.3);
  EXPECT_NEAR(std::log2(worst_error(0.2) / worst_error(0.1)), 3.0, 0.3);
}

TEST(EnsembleMeasures, HellingerDistancesOfNormalLawsAgree) {
  const Cloud truth = normal_cloud(0.1);
  // The last law has half of its mass beyond the cloud.
  for (const auto& [mean, deviation] : {std::pair{0.001, 1.0}, {0.5, 0.7}, {10.0, 3.0}}) {
    std::vector<double> other;
    for (const double x : truth.points.row(0)) other.push_back(log_normal(x, mean, deviation));
    const double sum = 1.0 + deviation * deviation;
    const double exact =
        std::sqrt(1.0 - std::sqrt(2.0 * deviation / sum) * std::exp(-mean * mean / (4.0 * sum)));
    EXPECT_NEAR(hellinger_distance(truth, other), exact, 1e-8);
    EXPECT_NEAR(normal_hellinger_distance({{0.0}, Matrix(1, 1, 1.0)},
                                          {{mean}, Matrix(1, 1, deviation * deviation)}),
                exact, 1e-10);
  }
}

}  // namespace
}  // namespace fisherflow
