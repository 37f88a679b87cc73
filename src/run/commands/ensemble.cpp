#include "fisherflow/filter/ensemble.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/io/ensemble_case.hpp"
#include "fisherflow/io/filter_case.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/filter.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

Experiment make_experiment(const Case& input) {
  const EnsembleCase ensemble = read_ensemble_case(input);
  const FilterCase settings = read_filter_case(input);
  const auto problem_at = [&](std::span<const double> parameters) {
    return make_filter_problem(input, settings.observation, parameters, ensemble.options.interval);
  };
  return {problem_at(input.parameters), problem_at(ensemble.true_parameters), settings.methods,
          ensemble.options};
}

/// As in "0.4213 +- 0.0052": the value to as many places as two digits of its error take.
std::string format_statistic(Statistic statistic, double unit = 1.0) {
  const double value = statistic.value / unit;
  const double error = statistic.error / unit;
  if (std::isnan(value)) return "-";
  if (!(error > 0.0) || !std::isfinite(error)) return fmt::format("{:.4g}", value);
  const int places = 1 - static_cast<int>(std::floor(std::log10(error)));
  if (places > 6 || places < -4) return fmt::format("{:.2e} +- {:.0e}", value, error);
  return fmt::format("{0:.{2}f} +- {1:.{2}f}", value, error, std::max(places, 0));
}

std::string table_of(const Experiment& experiment, const std::vector<MethodScore>& scores) {
  const std::vector<double>& levels = experiment.options.levels;
  const std::size_t level = levels.size() / 2;
  const std::optional<std::size_t> reference = reference_method(experiment.methods);
  const bool compares = reference && scores.size() > 1;
  const bool has_grid = compares && experiment.methods[*reference].kind == FilterKind::grid;

  std::vector<TextRow> rows{join_cells(
      {{"method", "RMSE", fmt::format("in {:g}% band", 100.0 * levels[level])},
       compares ? TextRow{"error of mean", has_grid ? "median Hellinger" : "of covariance"}
                : TextRow{},
       {"lost", "flagged", "us a step"}})};
  for (const MethodScore& score : scores) {
    const TextRow comparison{
        format_statistic(score.mean_error),
        format_statistic(has_grid ? score.median_hellinger : score.covariance_error)};
    rows.push_back(join_cells(
        {{score.name, format_statistic(score.rmse), format_statistic(score.coverage[level])},
         compares ? comparison : TextRow{},
         {std::to_string(score.lost), std::to_string(score.flagged),
          format_statistic(score.seconds_per_step, 1e-6)}}));
  }
  return format_table(rows) + (reference
                                   ? fmt::format("errors and lost paths are measured against {}\n",
                                                 scores[*reference].name)
                                   : "only failed paths count as lost; add \"grid\" or "
                                     "\"particle\" to filter.methods for a reference\n");
}

std::string failure_of(const Experiment& experiment, const std::vector<MethodScore>& scores) {
  std::vector<std::string> counts;
  const FailedPath* example = nullptr;
  for (const MethodScore& score : scores) {
    if (score.failed == 0) continue;
    counts.push_back(fmt::format("{} on {}", score.name, score.failed));
    if (example == nullptr) example = &score.failures.front();
  }
  if (example == nullptr) return "";
  return fmt::format(
      "{0} of the {1} paths failed; the first, path {2}, at t = {3:g}: {4}. Rerun it alone with "
      "--set ensemble.first_path={2} --set ensemble.paths=1",
      fmt::join(counts, ", "), experiment.options.paths, example->path, example->time,
      example->cause);
}

}  // namespace

Outcome run_ensemble(const Context& context) {
  const Stopwatch watch;
  Experiment experiment;
  context.comm.agree([&] { experiment = make_experiment(context.input); });
  const EnsembleResult result = run_experiment(
      context.comm, experiment, context.sink, context.progress, context.checkpoint.within("paths"));
  return {table_of(experiment, result.scores) +
              fmt::format("{} paths of {} observations, {:.3g} s\n", experiment.options.paths,
                          result.data, watch.seconds()),
          failure_of(experiment, result.scores)};
}

std::string describe_ensemble(const Case& input, const Problem& problem) {
  if (!input.has("ensemble")) return {};
  const Experiment experiment = make_experiment(input);
  const EnsembleOptions& options = experiment.options;
  const std::optional<std::size_t> reference = reference_method(experiment.methods);
  return fmt::format(
      "ensemble: {} paths of {} observations, seed {}, with {} as the reference\n", options.paths,
      datum_times(problem.times.front(), problem.times.back(), options.interval).size(),
      options.seed, reference ? method_name(experiment.methods[*reference]) : "no filter");
}

}  // namespace fisherflow
