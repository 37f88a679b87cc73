#include "fisherflow/filter/series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "filter/series/checking.hpp"
#include "filter/traits.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/filter/predictor.hpp"
#include "fisherflow/model/likelihood.hpp"

namespace fisherflow {
namespace {

/// Zakai's unnormalised mass: the likelihood over that of pure noise, after each datum.
std::vector<double> likelihood_ratios(ObservationModel noise, const Observations& data,
                                      std::vector<double> log_likelihoods) {
  std::ranges::fill(noise.sensor, Expr());
  noise.terms.clear();
  const Matrix anywhere(noise.states, 1);
  Likelihood of_noise(std::move(noise));
  double sum = 0.0;
  for (std::size_t k = 0; k < log_likelihoods.size(); ++k) {
    double term = 0.0;
    of_noise.evaluate(data[k], anywhere, {&term, 1});
    sum += term;
    log_likelihoods[k] -= sum;
  }
  return log_likelihoods;
}

constexpr double none = std::numeric_limits<double>::quiet_NaN();

double largest_of(const std::vector<double>& values) {
  double largest = none;
  for (const double value : values) largest = std::fmax(largest, value);
  return largest;
}

/// Flags the rows that miss the tolerance.
/// @return why the run cannot be said to meet it; empty if it can
std::string apply_verdict(const AccuracyVerdict& verdict, double tolerance, SeriesRun& run) {
  for (std::size_t row = 0; row < run.rows(); ++row) {
    // The grid's flags mark errors far below a tolerance that it has met.
    if (verdict.is_met && run.method().kind == FilterKind::grid) run.flags(row) = 0;
    if (row < verdict.errors.size() && verdict.errors[row] > tolerance) {
      run.flags(row) |= bit(FilterFlag::coarse);
    }
  }
  if (verdict.is_met) return {};
  const auto worst = std::ranges::max_element(verdict.errors);
  if (worst == verdict.errors.end() || *worst <= tolerance) {
    return "no other filter could confirm its accuracy";
  }
  return fmt::format(
      "judged by {}, its error reaches {:.2g} at t = {:g}, and filter.tolerance is {:g}{}",
      verdict.judge, *worst, run.time(worst - verdict.errors.begin()), tolerance,
      verdict.judge == "grid" ? "; use the grid filter" : "");
}

/// Adds what the run's method has beside the estimates.
void complete(FilteredSeries& result, const Series& series, const SeriesRun& run,
              const std::optional<AccuracyVerdict>& verdict) {
  const FilterMethod& method = run.method();
  Record& record = result.record;
  SeriesReport& report = result.report;
  const Dimension time{"time", report.done};
  const FilterProblem& problem = series.problem;
  if (problem.observation.is_continuous()) {
    record.datasets.push_back(
        {"log_likelihood_ratio",
         {time},
         likelihood_ratios(problem.observation, series.data, run.log_likelihoods())});
  }
  record.attributes = {
      {"status", report.failure.empty() ? "complete" : "failed: " + report.failure},
      {"compute_seconds", report.compute_seconds},
      {"flagged", std::ssize(report.flagged)},
      {"flag_meanings", "1 tail, 2 unresolved, 4 unfitted, 8 depleted, 16 coarse"}};
  const bool is_member = method.kind == FilterKind::projection;
  const bool is_exact =
      is_member && method.family.kind == FamilyKind::tamed && stays_gaussian(problem);
  const std::vector<double> unmeasured(report.done, is_exact ? 0.0 : none);
  std::vector<double> errors = verdict                           ? verdict->errors
                               : method.kind == FilterKind::grid ? run.residuals()
                                                                 : unmeasured;
  report.largest_error = largest_of(errors);
  errors.resize(report.done, none);
  if (verdict || is_member || method.kind == FilterKind::grid) {
    record.datasets.push_back({"error_estimate", {time}, std::move(errors)});
  }
  if (verdict && !verdict->judge.empty())
    record.attributes.push_back({"checked_against", verdict->judge});
  if (!is_member) return;
  record.datasets.push_back({"residual", {time}, is_exact ? unmeasured : run.residuals()});
  record.attributes.push_back({"predictor", predictor_name(chosen_predictor(problem, method))});
}

/// The run that answers for a method.
struct CheckedRun {
  std::shared_ptr<SeriesRun> run;
  std::optional<AccuracyVerdict> verdict{};  ///< Unset if there is no check.
  double other_seconds = 0.0;                ///< Of all the other runs.
};

CheckedRun checked_run(const Series& series, const FilterMethod& method,
                       const FilterOutputs& outputs, const Checkpoint& checkpoint) {
  auto run = std::make_shared<SeriesRun>(series, method, outputs);
  // Each kind of filter saves its state in its own form.
  run->filter(reduces_to_kalman(series.problem, method) ? checkpoint.within("kalman") : checkpoint);
  const std::vector<FilterMethod> witnesses = witnesses_of(series, method);
  if (witnesses.empty()) return {run};

  AccuracyVerdict verdict = check_member(series, *run, checkpoint.within("check"));
  double seconds = verdict.seconds;
  if (verdict.substitute) {
    seconds += run->seconds();
    run = verdict.substitute_run;
  }
  if (!run) {
    run = std::make_shared<SeriesRun>(series, witnesses[verdict.substitute.value()], outputs);
    run->filter(checkpoint.within("substitute"));
  }
  return {run, std::move(verdict), seconds};
}

}  // namespace

FilteredSeries filter_series(const FilterProblem& problem, const FilterMethod& method,
                             const Observations& data, const FilterOutputs& outputs,
                             const Progress& progress, const Checkpoint& checkpoint) {
  const FilterProblem conditioned = condition_on(problem, data);
  const Series series{conditioned, data, progress};
  auto [run, verdict, other_seconds] = checked_run(series, method, outputs, checkpoint);
  const std::string shortfall =
      verdict ? apply_verdict(*verdict, method.check.tolerance, *run) : "";
  if (outputs.smooth) run->smooth();

  FilteredSeries result = run->result();
  result.report.compute_seconds = run->seconds() + other_seconds;
  if (result.report.failure.empty() && method.check.is_binding) result.report.failure = shortfall;
  complete(result, series, *run, verdict);
  if (verdict) result.record.attributes.push_back({"tolerance", method.check.tolerance});
  return result;
}

FilterMethod answering_method(const Communicator& comm, const FilterProblem& problem,
                              const FilterMethod& method, const Observations& data,
                              const Progress& progress, const Checkpoint& checkpoint) {
  const FilterProblem conditioned = condition_on(problem, data);
  const Series series{conditioned, data, progress};
  const std::vector<FilterMethod> witnesses = witnesses_of(series, method);
  if (witnesses.empty() || method.check.substitutes == Substitutes::none) return method;
  const auto check = [&](std::size_t /*task*/) {
    SeriesRun member(series, method, {});
    member.filter(checkpoint.within("member"));
    const AccuracyVerdict verdict = check_member(series, member, checkpoint.within("check"));
    return pack_bytes(verdict.substitute.value_or(witnesses.size()));
  };
  std::size_t number = 0;
  unpack_bytes(share_tasks(comm, std::vector{1.0}, check, checkpoint.within("verdict")).front(),
               number);
  return number < witnesses.size() ? witnesses[number] : method;
}

}  // namespace fisherflow
