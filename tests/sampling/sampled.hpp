#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "fisherflow/sampling/sample.hpp"
#include "support/cases.hpp"

namespace fisherflow {

/// A run of the sampler that must succeed, and checks on its last output time.
class Sampled {
 public:
  explicit Sampled(const Problem& problem, const SampleOptions& options = {.paths = 40'000})
      : result(sample_paths(Communicator::self(), problem, options)) {
    EXPECT_EQ(result.failure, "");
  }
  explicit Sampled(const std::string& text, const SampleOptions& options = {.paths = 40'000})
      : Sampled(problem_from_toml(text), options) {}

  [[nodiscard]] const SampleValues& value() const { return result.reports.back().estimate; }
  [[nodiscard]] const SampleValues& error() const { return result.reports.back().standard_error; }

  void expect_mass(double exact) const {
    expect("mass", value().summary.mass, error().summary.mass, exact);
  }
  void expect_mean(std::size_t i, double exact) const {
    expect("mean", value().summary.moments.mean[i], error().summary.moments.mean[i], exact);
  }
  void expect_covariance(std::size_t i, std::size_t j, double exact) const {
    expect("covariance", value().summary.moments.covariance(i, j),
           error().summary.moments.covariance(i, j), exact);
  }
  void expect_expectation(std::size_t k, double exact) const {
    expect("expectation", value().summary.expectations[k], error().summary.expectations[k], exact);
  }
  void expect_absorbed(std::size_t side, double exact) const {
    expect("absorbed", value().absorbed[side], error().absorbed[side], exact);
  }
  void expect_time_inside(double exact) const {
    expect("time inside", value().time_inside, error().time_inside, exact);
  }

  SampleResult result;

 private:
  static void expect(const char* what, double estimate, double error, double exact) {
    EXPECT_NEAR(estimate, exact, 4.0 * error + 1e-12 * std::abs(exact)) << what;
  }
};

}  // namespace fisherflow
