#include "fisherflow/finite/ascent.hpp"

#include <algorithm>
#include <cmath>

#include "finite/ascent_methods.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/finite/chain.hpp"
#include "fisherflow/numerics/cvode.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

/// A fitted member is accurate to about 1e-10 over the least variance of a statistic.
constexpr double least_fitted_variance = 1e-6;

/// A smooth ascent needs fewer rates than this.
constexpr std::size_t smooth_evaluations = 2000;
constexpr int most_stalls = 50;
constexpr double loosest_tolerance = 1e-6;

/// The objective and a law at every state.
struct Enumeration {
  explicit Enumeration(const AscentProblem& problem)
      : space(Communicator::self(), problem.spins, std::size_t{1} << problem.spins) {
    space.synthesise(problem.objective, objective);
  }

  /// Adds the figures of the scratch's law, which is used up.
  void measure(Ascent& ascent) {
    const auto law = as_vector(scratch.law.local());
    const auto values = as_vector(objective.local());
    const double mean = ascent.expectation.emplace_back(law.dot(values));
    ascent.variance.push_back(law.dot((values.array() - mean).square().matrix()));
    const Mask likeliest = space.likeliest(scratch.law);
    ascent.best_value = values[likeliest];
    ascent.best_state.clear();
    std::vector<Mask> singles;
    for (std::size_t i = 0; i < space.spins(); ++i) {
      singles.push_back(1U << i);
      ascent.best_state.push_back((likeliest >> i & 1U) != 0 ? -1 : 1);
    }
    ascent.means.push_back(space.analyse(scratch.law, singles));
  }

  StateSpace space;
  SpinFamily::Scratch scratch{space.vector(), space.vector()};
  StateVector objective = space.vector();
};

/// The terms that are neither constant nor among the sets.
SpinPolynomial terms_outside(SpinPolynomial polynomial, const std::vector<SpinSet>& sets) {
  polynomial.erase(SpinSet());
  for (const SpinSet& set : sets) polynomial.erase(set);
  return polynomial;
}

/// The member nearest the start.
std::vector<double> first_member(const AscentProblem& problem) {
  const auto* exponent = std::get_if<SpinPolynomial>(&problem.start);
  if (exponent != nullptr && terms_outside(*exponent, problem.family).empty())
    return coefficients_of(*exponent, problem.family);
  Enumeration all(problem);
  const SpinFamily family(all.space, problem.family, all.scratch);
  fill_law(all.space, problem.start, all.scratch.work);
  const std::vector<double> means = all.space.analyse(all.scratch.work, family.sets());
  if (1.0 - as_vector(means).cwiseAbs2().maxCoeff() < least_fitted_variance) {
    throw NumericalError(
        "the start is on the family's edge, as one of its statistics is all but certain; give a "
        "log_weight in the family");
  }
  return family.fit(means, std::vector<double>(family.dimension()));
}

/// The score is the centred objective, so the law is the start times exp(t objective).
Ascent ascend_among_all_laws(const AscentProblem& problem, const Progress& progress) {
  Enumeration all(problem);
  StateVector& logs = all.scratch.work;
  if (const auto* exponent = std::get_if<SpinPolynomial>(&problem.start)) {
    all.space.synthesise(*exponent, logs);
  } else {
    fill_law(all.space, problem.start, logs);
    for (double& value : logs.local()) value = std::log(value);
  }
  const std::vector<double>& times = problem.times;
  Ascent ascent;
  for (const double t : times) {
    progress("ascent", (t - times[0]) / (times.back() - times[0]));
    Eigen::Map<VectorXd>(all.scratch.law.local().data(), std::ssize(logs.local())) =
        as_vector(logs.local()) + (t - times[0]) * as_vector(all.objective.local());
    all.space.normalise(all.scratch.law);
    all.measure(ascent);
  }
  return ascent;
}

/// The natural gradient is the objective's regression on the statistics. Terms that the family
/// holds are their own regression, however certain they have become.
Ascent ascend_by_sums(const AscentProblem& problem, const std::vector<double>& start,
                      const Progress& progress) {
  Enumeration all(problem);
  const SpinFamily family(all.space, problem.family, all.scratch);
  const std::vector<double> held = coefficients_of(problem.objective, problem.family);
  const SpinPolynomial others = terms_outside(problem.objective, problem.family);
  StateVector rest = all.space.vector();
  all.space.synthesise(others, rest);
  const LawRate rise = [&](const StateVector& law, StateVector& rate) {
    const auto values = as_vector(rest.local());
    Eigen::Map<Eigen::ArrayXd>(rate.local().data(), values.size()) =
        as_vector(law.local()).array() * (values.array() - values.dot(as_vector(law.local())));
  };
  const auto rate = [&](double /*t*/, std::span<const double> theta, std::span<double> result) {
    constexpr double least_variance = 1e-240;  // Probabilities stop at exp(-600).
    const std::vector<double> projected = others.empty()
                                              ? std::vector<double>(held.size())
                                              : family.project(theta, rise, least_variance);
    std::ranges::transform(projected, held, result.begin(), std::plus());
    return !projected.empty();
  };
  double tolerance = 1e-12;
  const auto tolerances = [&](std::span<const double> theta, std::span<double> allowed) {
    for (std::size_t k = 0; k < theta.size(); ++k)
      allowed[k] = tolerance * (1.0 + std::abs(theta[k]));
  };
  const std::vector<double>& times = problem.times;
  OdeSolver solver({.rate = rate, .tolerances = tolerances}, times[0], start,
                   {.max_evaluations = smooth_evaluations, .is_stiff = false});
  // Rounding blurs the rate once statistics all but determine each other. Then their theta matters
  // as little, and a stall is met with a looser tolerance.
  const auto advance_to = [&](double t) {
    for (int stalls = 0;; ++stalls) {
      try {
        return solver.advance_to(t);
      } catch (const NumericalError&) {
        if (stalls == most_stalls) throw;
        tolerance = std::min(100.0 * tolerance, loosest_tolerance);
        solver.restart(solver.time(), std::vector(solver.state().begin(), solver.state().end()));
      }
    }
  };
  Ascent ascent;
  try {
    for (const double t : times) {
      progress("ascent", (t - times[0]) / (times.back() - times[0]));
      advance_to(t);
      rate(t, solver.state(), ascent.theta_rate.emplace_back(start.size(), NAN));
      family.weigh(ascent.theta.emplace_back(solver.state().begin(), solver.state().end()));
      all.measure(ascent);
    }
  } catch (const NumericalError& error) {
    ascent.failure = error.what();
  }
  return ascent;
}

}  // namespace

std::vector<double> coefficients_of(const SpinPolynomial& polynomial,
                                    const std::vector<SpinSet>& sets) {
  std::vector<double> values;
  for (const SpinSet& set : sets)
    values.push_back(polynomial.contains(set) ? polynomial.at(set) : 0.0);
  return values;
}

Ascent ascend(const AscentProblem& problem, const Progress& progress) {
  if (problem.family.empty()) return ascend_among_all_laws(problem, progress);
  const std::vector<double> start = first_member(problem);
  if (suits_mean_field(problem)) return ascend_by_mean_field(problem, start, progress);
  return problem.samples > 0 ? ascend_by_sampling(problem, start, progress)
                             : ascend_by_sums(problem, start, progress);
}

}  // namespace fisherflow
