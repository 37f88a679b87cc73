#include "fisherflow/finite/ascent.hpp"

#include <algorithm>
#include <cmath>

#include "finite/ascent_sampled.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/finite/chain.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "fisherflow/numerics/cvode.hpp"

namespace fisherflow {
namespace {

void measure(const StateSpace& space, const StateVector& objective, SpinFamily::Scratch& scratch,
             Ascent& ascent) {
  const auto law = scratch.law.local();
  const std::vector<double> excess = bundle::centred(law, objective.local());
  ascent.expectation.push_back(bundle::mean(law, objective.local()));
  ascent.variance.push_back(bundle::inner(law, excess, excess));
  const auto likeliest = static_cast<std::size_t>(std::ranges::max_element(law) - law.begin());
  ascent.best_value = objective.local()[likeliest];
  ascent.best_state.clear();
  std::vector<Mask> singles;
  for (std::size_t i = 0; i < space.spins(); ++i) {
    singles.push_back(1U << i);
    ascent.best_state.push_back((likeliest >> i & 1U) != 0 ? -1 : 1);
  }
  ascent.means.push_back(space.analyse(scratch.law, singles));
}

}  // namespace

Ascent ascend(const AscentProblem& problem, const Progress& progress) {
  if (problem.samples > 0) return ascend_by_sampling(problem, progress);
  const StateSpace space(Communicator::self(), problem.spins, std::size_t{1} << problem.spins);
  SpinFamily::Scratch scratch{space.vector(), space.vector()};
  StateVector objective = space.vector();
  space.synthesise(problem.objective, objective);
  fill_law(space, problem.start, scratch.work);
  const std::vector<double>& times = problem.times;
  Ascent ascent;
  if (problem.family.empty()) {
    // The score is the centred objective, so the law is the start times exp(t objective).
    for (const double t : times) {
      for (std::size_t n = 0; n < space.size(); ++n) {
        scratch.law.local()[n] =
            std::log(scratch.work.local()[n]) + (t - times[0]) * objective.local()[n];
      }
      space.normalise(scratch.law);
      measure(space, objective, scratch, ascent);
    }
    return ascent;
  }

  const SpinFamily family(space, problem.family, scratch);
  const LawRate rise = [&](const StateVector& law, StateVector& rate) {
    const double mean = bundle::mean(law.local(), objective.local());
    for (std::size_t n = 0; n < space.size(); ++n)
      rate.local()[n] = law.local()[n] * (objective.local()[n] - mean);
  };
  const auto rate = [&](double /*t*/, std::span<const double> theta, std::span<double> result) {
    const std::vector<double> projected = family.project(theta, rise);
    std::ranges::copy(projected, result.begin());
    return !projected.empty();
  };
  // Rounding blurs the rate as the law closes in on a few states, where theta matters as little.
  const auto tolerances = [](std::span<const double> theta, std::span<double> allowed) {
    double size = 0.0;
    for (const double value : theta) size += std::abs(value);
    std::ranges::fill(allowed, std::min(1e-12 * std::exp(size), 1e-6));
  };
  try {
    const std::vector<double> start = family.fit(space.analyse(scratch.work, family.sets()),
                                                 std::vector<double>(family.dimension()));
    OdeSolver solver({.rate = rate, .tolerances = tolerances}, times[0], start,
                     {.is_stiff = false});
    for (const double t : times) {
      progress("ascent", (t - times[0]) / (times.back() - times[0]));
      solver.advance_to(t);
      family.weigh(ascent.theta.emplace_back(solver.state().begin(), solver.state().end()));
      measure(space, objective, scratch, ascent);
    }
  } catch (const NumericalError& error) {
    ascent.failure = error.what();
  }
  return ascent;
}

}  // namespace fisherflow
