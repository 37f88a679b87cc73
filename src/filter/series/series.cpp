#include "fisherflow/filter/series.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "filter/series/checking.hpp"
#include "filter/traits.hpp"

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
/// @return a description of the worst; empty if there is none
std::string flag_misses(const std::vector<double>& errors, double tolerance, SeriesRun& run) {
  for (std::size_t row = 0; row < std::min(run.rows(), errors.size()); ++row) {
    if (errors[row] > tolerance) run.flags(row) |= bit(FilterFlag::coarse);
  }
  const auto worst = std::ranges::max_element(errors);
  if (worst == errors.end() || *worst <= tolerance) return {};
  return fmt::format("its error reaches {:.2g} at t = {:g}, and filter.tolerance is {:g}", *worst,
                     run.time(worst - errors.begin()), tolerance);
}

/// @return why the run cannot be said to meet the tolerance; empty if it can
std::string apply_verdict(const AccuracyVerdict& verdict, double tolerance, SeriesRun& run) {
  // The grid's flags mark errors far below a tolerance that it has met.
  if (verdict.is_met && run.method().kind == FilterKind::grid) {
    for (std::size_t row = 0; row < run.rows(); ++row) run.flags(row) = 0;
  }
  const std::string miss = flag_misses(verdict.errors, tolerance, run);
  if (verdict.is_met) return {};
  if (miss.empty()) return "no other filter could confirm its accuracy";
  return fmt::format("judged by {}, {}{}", verdict.judge, miss,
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

}  // namespace

FilteredSeries filter_series(const FilterProblem& problem, const FilterMethod& method,
                             const Observations& data, const FilterOutputs& outputs,
                             const Progress& progress, const Checkpoint& checkpoint) {
  const FilterProblem conditioned = condition_on(problem, data);
  const double tolerance = method.check.tolerance;
  const Series series{conditioned, data, progress, tolerance};
  auto [run, verdict, other_seconds] = checked_run(series, method, outputs, checkpoint);
  std::string shortfall = verdict ? apply_verdict(*verdict, tolerance, *run) : "";
  if (outputs.smooth) {
    const std::vector<double> errors = run->smooth();
    const std::string miss = flag_misses(errors, tolerance, *run);
    if (shortfall.empty() && !miss.empty()) shortfall = "in smoothing, " + miss;
    if (verdict) take_larger(verdict->errors, errors);
  }

  FilteredSeries result = run->result();
  result.report.compute_seconds = run->seconds() + other_seconds;
  if (result.report.failure.empty() && method.check.is_binding) result.report.failure = shortfall;
  complete(result, series, *run, verdict);
  if (verdict) result.record.attributes.push_back({"tolerance", tolerance});
  return result;
}

FilterMethod answering_method(const Communicator& comm, const FilterProblem& problem,
                              const FilterMethod& method, const Observations& data,
                              const Progress& progress, const Checkpoint& checkpoint) {
  const FilterProblem conditioned = condition_on(problem, data);
  return checked_method(comm, {conditioned, data, progress, method.check.tolerance}, method,
                        checkpoint);
}

}  // namespace fisherflow
