// For independent spins with the means m = tanh(theta), E F is the polynomial F at m, and the
// natural gradient is its gradient by m.
#include <algorithm>
#include <cmath>

#include "finite/ascent_methods.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/cvode.hpp"

namespace fisherflow {
namespace {

constexpr double most_subsets = 2e7;
constexpr double tolerance = 1e-13;

/// F in the centred spins x - m. It has a term for each subset of each of its own.
class CentredObjective {
 public:
  explicit CentredObjective(const SpinPolynomial& objective)
      : terms_(objective.begin(), objective.end()) {
    std::map<SpinSet, std::size_t> numbers{{{}, 0}};
    for (const auto& [set, coefficient] : terms_) {
      for (std::size_t bits = 0; bits < std::size_t{1} << set.size(); ++bits) {
        SpinSet subset;
        for (std::size_t k = 0; k < set.size(); ++k) {
          if ((bits >> k & 1U) != 0) subset.push_back(set[k]);
        }
        const auto [place, is_new] = numbers.emplace(subset, subsets_.size());
        if (is_new) subsets_.push_back(subset);
        places_.push_back(place->second);
      }
    }
  }

  void gradient(std::span<const double> means, std::span<double> result) const {
    std::ranges::fill(result, 0.0);
    for (const auto& [set, coefficient] : terms_) {
      for (const std::uint32_t spin : set) {
        double slope = coefficient;
        for (const std::uint32_t other : set) slope *= other == spin ? 1.0 : means[other];
        result[spin] += slope;
      }
    }
  }

  /// The mean and the variance. The centred products are orthogonal.
  [[nodiscard]] std::pair<double, double> moments(std::span<const double> means) const {
    std::vector<double> centred(subsets_.size());
    auto place = places_.begin();
    for (const auto& [set, coefficient] : terms_) {
      for (std::size_t bits = 0; bits < std::size_t{1} << set.size(); ++bits) {
        double part = coefficient;
        for (std::size_t k = 0; k < set.size(); ++k)
          part *= (bits >> k & 1U) != 0 ? 1.0 : means[set[k]];
        centred[*place++] += part;
      }
    }
    double variance = 0.0;
    for (std::size_t k = 1; k < subsets_.size(); ++k) {
      double square = centred[k] * centred[k];
      for (const std::uint32_t spin : subsets_[k]) square *= 1.0 - means[spin] * means[spin];
      variance += square;
    }
    return {centred[0], variance};
  }

 private:
  std::vector<std::pair<SpinSet, double>> terms_;
  std::vector<SpinSet> subsets_{{}};
  std::vector<std::size_t> places_;  ///< Among those, of each subset of each term.
};

std::vector<double> means_at(std::span<const double> theta) {
  std::vector<double> means;
  for (const double value : theta) means.push_back(std::tanh(value));
  return means;
}

}  // namespace

bool suits_mean_field(const AscentProblem& problem) {
  double subsets = 0.0;
  for (const auto& [set, coefficient] : problem.objective) subsets += std::exp2(set.size());
  return problem.family.size() == problem.spins && subsets <= most_subsets;
}

Ascent ascend_by_mean_field(const AscentProblem& problem, const std::vector<double>& start,
                            const Progress& progress) {
  const CentredObjective objective(problem.objective);
  const auto rate = [&](double /*t*/, std::span<const double> theta, std::span<double> result) {
    objective.gradient(means_at(theta), result);
    return true;
  };
  const std::vector<double>& times = problem.times;
  OdeSolver solver({rate}, times[0], start,
                   {.relative_tolerance = tolerance,
                    .absolute_tolerance = std::vector(start.size(), tolerance),
                    .max_evaluations = 1'000'000,
                    .is_stiff = false});
  Ascent ascent;
  try {
    for (const double t : times) {
      progress("ascent", (t - times[0]) / (times.back() - times[0]));
      solver.advance_to(t);
      const auto& theta = ascent.theta.emplace_back(solver.state().begin(), solver.state().end());
      const auto [mean, variance] = objective.moments(ascent.means.emplace_back(means_at(theta)));
      ascent.expectation.push_back(mean);
      ascent.variance.push_back(variance);
      rate(t, theta, ascent.theta_rate.emplace_back(theta.size()));
    }
  } catch (const NumericalError& error) {
    ascent.failure = error.what();
  }
  for (const double theta : ascent.theta.back()) ascent.best_state.push_back(theta < 0.0 ? -1 : 1);
  ascent.best_value =
      objective.moments(std::vector<double>(ascent.best_state.begin(), ascent.best_state.end()))
          .first;
  if (problem.samples > 0) improve_by_drawing(problem, ascent);
  return ascent;
}

}  // namespace fisherflow
