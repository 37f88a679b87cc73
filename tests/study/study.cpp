#include <cmath>

#include "study/standard_cases.hpp"

namespace fisherflow {
namespace {

TEST(ParallelStudy, DoubleWellToDegree12) {
  expect_divergences("double_well", {2.7e-1, 4.2e-3, 8.1e-5, 1.6e-6, 1.5e-7, 6.5e-9});
}

TEST(Study, HeatToDegree4) { expect_divergences("heat", {1.1e-2, 3.0e-4}); }

TEST(Study, HestonToDegree4) { expect_divergences("heston", {1.3e-1, 9.7e-3}); }

/// Checks that every member stays on the normal law that `exact(t)` gives.
void expect_normal_law(const std::string& text, const std::function<Moments(double)>& exact) {
  const Problem problem = problem_from_toml(text);
  const std::vector<FamilyOptions> members{{.degree = 2}, {.degree = 6}};
  const Study study = conduct_study(Communicator::world(), problem, {}, members);
  ASSERT_EQ(study.failure(), "");
  for (const StudyMember& member : study.members) {
    for (std::size_t t = 0; t < problem.times.size(); ++t) {
      SCOPED_TRACE(member.record.name + " at output " + std::to_string(t));
      const Moments& found = member.projection.summaries[t].moments;
      const Moments truth = exact(problem.times[t]);
      for (std::size_t i = 0; i < truth.mean.size(); ++i) {
        EXPECT_NEAR(found.mean[i], truth.mean[i], 1e-6);
        for (std::size_t j = 0; j <= i; ++j) {
          EXPECT_NEAR(found.covariance(i, j), truth.covariance(i, j), 1e-6);
        }
      }
      EXPECT_LT(member.scores[t].kl, 1e-8);
    }
  }
}

TEST(Study, KeepsOrnsteinUhlenbeckExact) {
  expect_normal_law(R"(
model = {state = ["x"], drift = ["1 - 2*x"], noise = [[1]]}
initial = {mean = [2], covariance = [[0.05]]}
time = {end = 2})",
                    [](double t) {
                      return Moments{{0.5 + 1.5 * std::exp(-2.0 * t)},
                                     Matrix(1, 1, 0.25 - 0.2 * std::exp(-4.0 * t))};
                    });
}

TEST(Study, KeepsOrnsteinUhlenbeckExactInTwoStates) {
  expect_normal_law(R"(
model = {state = ["x", "y"], drift = ["-x", "-2*y"], noise = [[1, 0], [0.6, 0.8]]}
initial = {mean = [1, -1], covariance = [[0.2, 0], [0, 0.1]]}
time = {end = 1, outputs = 5})",
                    [](double t) {
                      Moments moments{{std::exp(-t), -std::exp(-2.0 * t)},
                                      Matrix(2, 2, -0.2 * std::expm1(-3.0 * t))};
                      moments.covariance(0, 0) = 0.5 - 0.3 * std::exp(-2.0 * t);
                      moments.covariance(1, 1) = 0.25 - 0.15 * std::exp(-4.0 * t);
                      return moments;
                    });
}

}  // namespace
}  // namespace fisherflow
