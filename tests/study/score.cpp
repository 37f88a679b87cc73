#include "fisherflow/study/score.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/divergences.hpp"
#include "fisherflow/study/hyvarinen.hpp"
#include "support/cases.hpp"

namespace fisherflow {
namespace {

/// Independent normal states with one mean and variance, cut off where a state passes `cut`.
class Normal : public Density {
 public:
  Normal(double mean, double variance, double mass = 1.0, double cut = INFINITY)
      : mean_(mean), variance_(variance), mass_(mass), cut_(cut) {}

  [[nodiscard]] double mass() const override { return mass_; }

  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override {
    std::vector<double> logs(points.columns(), std::log(mass_));
    for (std::size_t i = 0; i < points.rows(); ++i) {
      for (std::size_t k = 0; k < logs.size(); ++k) {
        const double gap = points(i, k) - mean_;
        logs[k] -= 0.5 * (gap * gap / variance_ + std::log(2.0 * std::numbers::pi * variance_));
        if (points(i, k) > cut_) logs[k] = -INFINITY;
      }
    }
    return logs;
  }

  // A scorer asks for neither.
  [[nodiscard]] Matrix log_gradient(const Matrix& /*points*/) const override { return {}; }
  [[nodiscard]] Rule quadrature(const Surfaces& /*surfaces*/,
                                double /*refinement*/) const override {
    return {};
  }

  void statistics(const Matrix& points, Matrix& values) const override {
    values.reshape(2, points.columns());
    for (std::size_t k = 0; k < points.columns(); ++k) {
      values(0, k) = points(0, k);
      values(1, k) = points(0, k) * points(0, k);
    }
  }

  [[nodiscard]] std::unique_ptr<Density> best_fit(double mass,
                                                  std::span<const double> sums) const override {
    if (std::isfinite(cut_)) throw NumericalError("no fit");
    const double mean = sums[0] / mass;
    return std::make_unique<Normal>(mean, sums[1] / mass - mean * mean, mass);
  }

 private:
  double mean_;
  double variance_;
  double mass_;
  double cut_;
};

// Both end as the standard normal law.
const std::string line = R"(
model = {state = ["x"], drift = [0], noise = [[1]]}
initial = {mean = [0], covariance = [[0.5]]}
time = {end = 0.5, outputs = 1})";
const std::string plane = R"(
model = {state = ["x", "y"], drift = [0, 0], noise = [[1, 0], [0, 1]]}
initial = {mean = [0, 0], covariance = [[0.5, 0], [0, 0.5]]}
time = {end = 0.5, outputs = 1})";

std::vector<Score> scores_at_end(const std::string& text, const GridOptions& options,
                                 const std::vector<Normal>& densities,
                                 const Communicator& comm = Communicator::world()) {
  const Problem problem = problem_from_toml(text);
  const GridSolution truth(comm, problem, options);
  std::vector<Score> scores;
  truth.replay([&](const GridSnapshot& snapshot) {
    if (snapshot.output == 0) return;
    const Scorer scorer(comm, problem.model, snapshot);
    for (const Normal& q : densities) {
      scores.push_back(scorer.score(snapshot, truth.reports().back().edge_mass, q));
      scores.back().best_kl = scorer.best_kl(snapshot, q, scores.back());
      scorer.add_distances(snapshot, q, -0.6, scores.back());
      scores.back().hyvarinen = hyvarinen_divergence(comm, snapshot.fine, q);
    }
  });
  return scores;
}

double exact_kl(double mean, double variance) {
  return 0.5 * (std::log(variance) + (1.0 + mean * mean) / variance - 1.0);
}

double exact_affinity(double mean, double variance) {
  return std::sqrt(2.0 * std::sqrt(variance) / (1.0 + variance)) *
         std::exp(-0.25 * mean * mean / (1.0 + variance));
}

TEST(ParallelScore, MatchesTheClosedFormsOfNormalLaws) {
  const Score score = scores_at_end(plane, {}, {Normal(0.2, 0.8)}).at(0);
  EXPECT_NEAR(score.kl, 2.0 * exact_kl(0.2, 0.8), 2e-6);
  EXPECT_NEAR(score.hellinger, std::sqrt(1.0 - std::pow(exact_affinity(0.2, 0.8), 2)), 2e-6);
  EXPECT_LT(score.best_kl, 1e-7);
  EXPECT_EQ(score.outside_mass, 0.0);
  EXPECT_FALSE(score.is_hidden());
}

TEST(ParallelScore, CountsMassBeyondTheGridsBox) {
  EXPECT_NEAR(scores_at_end(line, {}, {Normal(1.0, 100.0)}).at(0).kl, exact_kl(1.0, 100.0), 1e-3);
  EXPECT_NEAR(scores_at_end(plane, {}, {Normal(1.0, 100.0)}).at(0).kl, 2.0 * exact_kl(1.0, 100.0),
              1e-2);
}

TEST(ParallelScore, DoesNotDependOnTheRanks) {
  const GridOptions options{.points = {25, 31}};
  const Score shared = scores_at_end(plane, options, {Normal(0.3, 4.0)}).at(0);
  const Score alone = scores_at_end(plane, options, {Normal(0.3, 4.0)}, Communicator::self()).at(0);
  EXPECT_NEAR(shared.kl, alone.kl, 1e-12);
  EXPECT_NEAR(shared.best_kl, alone.best_kl, 1e-12);
  EXPECT_NEAR(shared.kl_floor, alone.kl_floor, 1e-12);
  EXPECT_NEAR(shared.hyvarinen, alone.hyvarinen, 1e-10);
}

TEST(ParallelScore, MatchesTheClosedFormsOfFurtherErrors) {
  EXPECT_NEAR(scores_at_end(line, {}, {Normal(1.0, 4.0)}).at(0).hyvarinen, 5.0 / 8.0, 1e-4);
  EXPECT_NEAR(scores_at_end(plane, {}, {Normal(1.0, 4.0)}).at(0).hyvarinen, 5.0 / 4.0, 2e-4);
  const Score score = scores_at_end(line, {.points = {400}}, {Normal(0.5, 1.0)}).at(0);
  EXPECT_NEAR(score.total_variation, std::erf(0.25 / std::sqrt(2.0)), 1e-4);
  EXPECT_NEAR(score.alpha_divergence, -std::expm1(-0.16 * 0.125) / 0.16, 1e-6);
  EXPECT_NEAR(score.fisher_rao, 2.0 * std::acos(exact_affinity(0.5, 1.0)), 1e-6);
}

TEST(Score, TheAlphaDivergenceTendsToKullbackLeiblers) {
  const double limit = 0.3 * std::log(0.3 / 0.7) + 0.4;
  for (const double gap : {0.0, 1e-13}) {
    EXPECT_NEAR(alpha_divergence_term(0.3, 0.7, gap - 1.0), limit, 1e-12);
    EXPECT_NEAR(alpha_divergence_term(0.7, 0.3, 1.0 - gap), limit, 1e-12);
  }
}

TEST(Score, ChargesForAWrongMass) {
  const Score score = scores_at_end(line, {}, {Normal(0.0, 1.0, 0.5)}).at(0);
  EXPECT_NEAR(score.kl, std::log(2.0) - 0.5, 1e-6);
  EXPECT_NEAR(score.hellinger, (1.0 - std::sqrt(0.5)) / std::sqrt(2.0), 1e-6);
  EXPECT_LT(score.best_kl, 1e-7);
}

TEST(Score, ReportsTheTruthOutsideTheBoxAndSurvivesAFailedFit) {
  const Score score = scores_at_end(line, {.points = {400}}, {Normal(0.0, 1.0, 1.0, 1.0)}).at(0);
  EXPECT_NEAR(score.outside_mass, 0.158655, 0.01);
  EXPECT_NEAR(score.hellinger, std::sqrt(0.5 * score.outside_mass), 1e-6);
  EXPECT_LT(score.kl, 1e-8);
  EXPECT_TRUE(std::isnan(score.best_kl));
}

TEST(Score, HasAFloorThatCoversTheGridsError) {
  std::mt19937 random(3);
  std::uniform_real_distribution<double> uniform(-1.0, 1.0);
  std::vector<Normal> densities{Normal(0.0, 1.0)};
  std::vector<double> exact{0.0};
  for (double size = 0.1; size > 1e-7; size /= 2.0) {
    const double mean = size * uniform(random);
    const double variance = 1.0 + size * uniform(random);
    densities.emplace_back(mean, variance);
    exact.push_back(exact_kl(mean, variance));
  }
  for (const double tolerance : {1e-3, 1e-6, 1e-9}) {
    const std::vector<Score> scores = scores_at_end(line, {.tolerance = tolerance}, densities);
    EXPECT_TRUE(scores.at(0).is_hidden());
    for (std::size_t k = 0; k < exact.size(); ++k) {
      EXPECT_NEAR(scores[k].kl, exact[k], 3.0 * scores[k].kl_floor) << tolerance << ' ' << k;
      EXPECT_LT(scores[k].kl_floor, 3.0 * tolerance);
    }
  }
}

}  // namespace
}  // namespace fisherflow
