// The natural gradient of E F is the regression of F on the statistics. Here that is taken over a
// population of Gibbs chains, which follow the law as it changes.

#include <Eigen/Core>
#include <algorithm>
#include <cmath>

#include "finite/ascent_methods.hpp"
#include "fisherflow/numerics/random.hpp"

namespace fisherflow {
namespace {

using Eigen::ArrayXf;
using Eigen::Index;
using Eigen::VectorXf;

/// No theta changes by more in one step.
constexpr double largest_change = 0.02;

constexpr int first_sweeps = 50;
constexpr int regression_steps = 6;

/// Of a statistic's variance: one that has stopped varying keeps its last rate.
constexpr float ridge = 1e-3F;

class Population {
 public:
  explicit Population(const AscentProblem& problem)
      : problem_(problem),
        spins_(problem.samples, problem.spins),
        statistics_(problem.samples, problem.family.size()),
        holders_(problem.spins) {
    spins_.setOnes();
    statistics_.setOnes();
    for (std::size_t k = 0; k < problem.family.size(); ++k) {
      for (const std::uint32_t spin : problem.family[k])
        holders_[spin].push_back(static_cast<Index>(k));
    }
  }

  /// Draws each spin anew, given the others.
  void sweep(const std::vector<double>& theta) {
    ArrayXf gain(spins_.rows());
    ArrayXf flips(spins_.rows());
    std::vector<std::uint32_t> words((spins_.rows() + 3) / 4 * 4);
    for (Index i = 0; i < spins_.cols(); ++i) {
      gain.setZero();
      for (const Index k : holders_[i])
        gain += static_cast<float>(theta[k]) * statistics_.col(k).array();
      RandomStream({problem_.seed, static_cast<std::uint64_t>(i), 0}, sweeps_).fill(words);
      flips = (2.0F * gain).min(40.0F).exp();
#pragma omp simd
      for (Index n = 0; n < flips.size(); ++n) {
        const auto uniform = static_cast<float>(static_cast<std::int32_t>(words[n] >> 8U));
        flips[n] = uniform * (1.0F + flips[n]) < 0x1p24F - 0.5F ? -1.0F : 1.0F;
      }
      spins_.col(i).array() *= flips;
      for (const Index k : holders_[i]) statistics_.col(k).array() *= flips;
    }
    ++sweeps_;
  }

  [[nodiscard]] Eigen::ArrayXd objective() const {
    Eigen::ArrayXd values = Eigen::ArrayXd::Zero(spins_.rows());
    ArrayXf term(spins_.rows());
    for (const auto& [set, coefficient] : problem_.objective) {
      term.setOnes();
      for (const std::uint32_t spin : set) term *= spins_.col(spin).array();
      const double factor = coefficient;
#pragma omp simd
      for (Index n = 0; n < term.size(); ++n) values[n] += factor * term[n];
    }
    return values;
  }

  /// Improves `rate` by conjugate gradients.
  void regress(const Eigen::ArrayXd& values, VectorXf& rate) const {
    const auto size = static_cast<float>(statistics_.rows());
    const auto covariance_with = [&](const VectorXf& samples) -> VectorXf {
      return statistics_.transpose() * (samples.array() - samples.mean()).matrix() / size;
    };
    const VectorXf scales =
        (1.0F + ridge - statistics_.colwise().mean().array().square()).inverse();
    VectorXf residual =
        covariance_with((values - values.mean()).cast<float>().matrix() - statistics_ * rate);
    VectorXf direction = scales.cwiseProduct(residual);
    float square = residual.dot(direction);
    for (int count = 0;
         count < regression_steps && square > 1e-12F * rate.squaredNorm() && square > 0.0F;
         ++count) {
      const VectorXf response = covariance_with(statistics_ * direction) + ridge * direction;
      const float length = square / direction.dot(response);
      rate += length * direction;
      residual -= length * response;
      const float next = residual.dot(scales.cwiseProduct(residual));
      direction = scales.cwiseProduct(residual) + next / square * direction;
      square = next;
    }
  }

  [[nodiscard]] const Eigen::MatrixXf& spins() const { return spins_; }

 private:
  const AscentProblem& problem_;
  Eigen::MatrixXf spins_;  ///< A row for each chain.
  Eigen::MatrixXf statistics_;
  std::vector<std::vector<Index>> holders_;  ///< The statistics that hold each spin.
  std::uint32_t sweeps_ = 0;
};

void keep_best(const Population& population, const Eigen::ArrayXd& values, Ascent& ascent) {
  if (Index best = 0; values.maxCoeff(&best) > ascent.best_value) {
    ascent.best_value = values[best];
    ascent.best_state.assign(population.spins().row(best).begin(),
                             population.spins().row(best).end());
  }
}

}  // namespace

void improve_by_drawing(const AscentProblem& problem, Ascent& ascent) {
  Population population(problem);
  population.sweep(ascent.theta.back());
  keep_best(population, population.objective(), ascent);
}

Ascent ascend_by_sampling(const AscentProblem& problem, std::vector<double> theta,
                          const Progress& progress) {
  Population population(problem);
  for (int count = 0; count < first_sweeps; ++count) population.sweep(theta);
  // The terms that the family holds need no estimate.
  const std::vector<double> held = coefficients_of(problem.objective, problem.family);
  VectorXf rate = Eigen::Map<const Eigen::VectorXd>(held.data(), std::ssize(held)).cast<float>();
  double scale = 1e-300;
  for (const auto& [set, coefficient] : problem.objective)
    scale = std::max(scale, set.empty() ? 0.0 : std::abs(coefficient));

  Ascent ascent{.best_value = -INFINITY};
  const std::vector<double>& times = problem.times;
  for (double t = times[0];;) {
    progress("ascent", (t - times[0]) / (times.back() - times[0]));
    const Eigen::ArrayXd values = population.objective();
    keep_best(population, values, ascent);
    population.regress(values, rate);
    const double variance = (values - values.mean()).square().mean();
    if (t == times[ascent.theta.size()]) {
      const Eigen::VectorXd means = population.spins().cast<double>().colwise().mean();
      ascent.expectation.push_back(values.mean());
      ascent.variance.push_back(variance);
      ascent.means.emplace_back(means.begin(), means.end());
      ascent.theta.push_back(theta);
      ascent.theta_rate.emplace_back(rate.begin(), rate.end());
      if (ascent.theta.size() == times.size()) return ascent;
    }
    // Once all chains agree on the objective, nothing is left to resolve.
    const double step = variance > 1e-12 * scale * scale
                            ? largest_change / std::max<double>(rate.cwiseAbs().maxCoeff(), scale)
                            : INFINITY;
    const double next = std::min(t + step, times[ascent.theta.size()]);
    for (std::size_t k = 0; k < theta.size(); ++k)
      theta[k] += (next - t) * rate[static_cast<Index>(k)];
    t = next;
    population.sweep(theta);
  }
}

}  // namespace fisherflow
