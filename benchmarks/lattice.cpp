// The projection in three to six states beside `sample`, at equal error in the moments.
//
// The error is the worst over all moments up to the fourth at the end time, each relative to its
// size if that is above 1. The projection takes the lowest degree that meets the target.
// The paths' cost is scaled from short runs, and in their favour: they take
// the fewest steps that keep the bias to half the target, their noise alone may be the whole
// target, and they are timed without the moments.

#include <fmt/format.h>
#include <mpi.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/family/monomials.hpp"
#include "fisherflow/projection/project.hpp"
#include "fisherflow/sampling/sample.hpp"
#include "support/cases.hpp"
#include "support/wells.hpp"
#include "timing.hpp"

namespace {

using namespace fisherflow;

/// A moment's size is its own, or that of the product of the states' root mean squares.
double worst_error(const std::vector<double>& found, const std::vector<double>& truth) {
  std::size_t states = 1;
  while (Monomials::count(states, 4) <= truth.size()) ++states;
  const Monomials monomials(states, 4);
  double worst = 0.0;
  for (std::size_t k = 0; k < truth.size(); ++k) {
    double size = 1.0;
    for (std::size_t i = 0; i < states; ++i) {
      size *= std::pow(truth[monomials.raised(1 + i, i) - 1], 0.5 * monomials.powers(k + 1)[i]);
    }
    worst =
        std::max(worst, std::abs(found[k] - truth[k]) / std::max({1.0, size, std::abs(truth[k])}));
  }
  return worst;
}

std::vector<double> projected_moments(const Problem& problem, const Record& record) {
  const Projection member(problem, record);
  if (!member.failure.empty()) throw std::runtime_error(member.failure);
  std::vector<double> moments;
  for (const Expectation& moment : moments_to_fourth(problem.model.dimension())) {
    moments.push_back(member.densities.back()->mean_of(moment.formula.expr, 0.0));
  }
  return moments;
}

/// What paths cost, as a function of the error.
struct PathCost {
  double step_seconds = 0.0;
  double noise = 0.0;  ///< The mean worst error, times the root of the number of paths.
  double bias = 0.0;   ///< The worst, times the square of the number of steps.

  [[nodiscard]] double paths(double error) const { return std::pow(noise / error, 2); }
  [[nodiscard]] double steps(double error) const { return std::ceil(std::sqrt(2 * bias / error)); }
  [[nodiscard]] double seconds(double error) const {
    return paths(error) * steps(error) * step_seconds;
  }
};

PathCost measure_paths(const Problem& problem, const std::vector<double>& truth) {
  Problem measured = problem;
  measured.expectations = moments_to_fourth(problem.model.dimension());
  SampleResult result;
  const auto error = [&](const SampleOptions& options) {
    result = sample_paths(Communicator::self(), measured, options);
    return worst_error(result.reports.back().estimate.summary.expectations, truth);
  };
  PathCost cost;
  constexpr std::uint64_t seeds = 24;
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    cost.noise += error({.paths = 4096, .seed = seed, .step = 0.025}) * std::sqrt(4096.0) / seeds;
  }
  cost.bias = error({.paths = 1'000'000, .step = 0.125});
  cost.bias *= std::pow(result.steps, 2);
  const SampleOptions timed{.paths = 50'000, .step = 0.02};
  cost.step_seconds =
      best_seconds([&] { result = sample_paths(Communicator::self(), problem, timed); }, 0.4);
  cost.step_seconds /= static_cast<double>(timed.paths * result.steps);
  return cost;
}

void compare(const std::string& name, double target) {
  Problem problem = shipped_problem(name, {"time.outputs=1"});
  problem.expectations.clear();
  // Without a known answer, a far richer member stands for it.
  const std::vector<double> truth =
      name.starts_with("rotated_wells")
          ? rotated_wells_moments(problem.model.dimension())
          : projected_moments(problem, project(problem, {.degree = 10}));
  FamilyOptions member{.degree = 2};
  double error = INFINITY;
  while (error > target && member.degree < max_degree(problem.model.dimension())) {
    member.degree += 2;
    error = worst_error(projected_moments(problem, project(problem, member)), truth);
  }
  const double seconds = best_seconds([&] { static_cast<void>(project(problem, member)); });
  const PathCost cost = measure_paths(problem, truth);
  double even = target;
  while (cost.seconds(even) > seconds) even *= 1.02;
  fmt::print(
      "{:<18}{:>7}{:>8.0e}{:>9.1e}{:>8.3f}{:>10.1e}{:>7}{:>11.1f}{:>9.2f}{:>10.1f}{:>17.1e}{}\n",
      name, member.degree, target, error, seconds, cost.paths(target), cost.steps(target),
      1e9 * cost.step_seconds, cost.seconds(target), cost.seconds(target) / seconds, even,
      error > target ? "  MISSES THE TARGET" : "");
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  fmt::print("{:<18}{:>7}{:>8}{:>9}{:>8}{:>10}{:>7}{:>11}{:>9}{:>10}{:>17}\n", "case", "degree",
             "target", "error", "s", "paths", "steps", "ns a step", "their s", "speed-up",
             "paths win above");
  compare("rotated_wells", 1e-3);
  compare("rotated_wells_4d", 1e-3);
  compare("fitzhugh_nagumo", 1e-3);
  compare("rotated_wells_6d", 2e-3);
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print("peak memory {} MB\n", usage.ru_maxrss / 1024);
  MPI_Finalize();
}
