#include "fisherflow/run/filter.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/filter/predictor.hpp"
#include "fisherflow/filter/series.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/estimation.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

/// A method's result travels between ranks in one message.
constexpr double most_result_bytes = 1.5e9;

/// The case's data, and what they pose.
struct Posed {
  ObservationFile file;
  Observations data;
  FilterProblem problem;
};

/// About the bytes of one method's group.
double result_bytes(const FilterProblem& problem, const FilterOutputs& outputs, std::size_t rows) {
  const auto d = static_cast<double>(problem.signal.model.dimension());
  const auto points = static_cast<double>(outputs.density_points);
  const auto others = problem.signal.expectations.size() + 2 * problem.observation.channels() + 6;
  const double numbers = d * (1.0 + d + static_cast<double>(outputs.levels.size()) + points) +
                         std::pow(points, d) + static_cast<double>(others);
  return sizeof(double) * numbers * static_cast<double>(rows) * (outputs.smooth ? 2.0 : 1.0);
}

Posed pose(const Case& input, const FilterCase& settings) {
  if (std::isinf(input.times.back())) {
    throw InputError(input.name + ": time.end must be finite for a filter");
  }
  Posed posed{read_observation_file(input), {}, {}};
  posed.data = make_observations(posed.file, settings.observation.mode);
  posed.problem = make_filter_problem(input, settings.observation, input.parameters,
                                      usual_interval(posed.data, posed.file.start));
  for (std::size_t k = 0; k < posed.data.size(); ++k) {
    if (const auto fault = datum_fault(posed.problem.observation, posed.data[k])) {
      throw InputError(
          fmt::format("{}:{}: {}", settings.file.string(), posed.file.lines[k], *fault));
    }
  }
  const double bytes = result_bytes(posed.problem, settings.outputs, posed.data.size());
  if (bytes > most_result_bytes) {
    throw InputError(fmt::format(
        "{}: each method's result would take {:.3g} GB, and the limit is {:g}; ask for fewer "
        "points in filter.density, fewer quantiles, or no smoothing",
        input.name, bytes / 1e9, most_result_bytes / 1e9));
  }
  return posed;
}

/// Only the order matters.
double cost_of(const FilterMethod& method, std::size_t states) {
  const auto d = static_cast<double>(states);
  if (method.kind == FilterKind::grid) return 30.0 * std::pow(80.0, d);
  if (method.kind == FilterKind::particle) return d * static_cast<double>(method.particles);
  if (method.kind != FilterKind::projection) return 1.0;
  return std::pow(5.0 * static_cast<double>(method.family.degree), d);
}

Record data_record(const Posed& posed) {
  const ObservationModel& observation = posed.problem.observation;
  const Dimension time{"time", posed.data.size()};
  const Dimension channel{"channel", observation.channels()};
  const auto values = posed.data.values.values();
  Record record{"observations",
                {{"mode", observation.is_continuous() ? "continuous" : "discrete"},
                 {"start", posed.file.start}},
                {{"time", {time}, posed.data.times},
                 {"channel", {channel}, observation.columns},
                 {"period", {channel}, observation.period},
                 {"values", {time, channel}, std::vector(values.begin(), values.end())}}};
  if (const Calendar& calendar = posed.file.calendar; calendar.origin) {
    record.attributes.push_back({"time_unit", calendar.unit});
    record.attributes.push_back({"time_origin", format_date(*calendar.origin)});
  }
  return record;
}

TextRow method_row(const Problem& signal, const std::string& name, const SeriesReport& report) {
  TextRow last(summary_titles(signal).size() + 2);
  if (report.done > 0) {
    last = join_cells({{fmt::format("{:g}", report.last.time)},
                       summary_cells(signal, report.last),
                       {fmt::format("{:.10g}", report.log_likelihood)}});
  }
  return join_cells(
      {{name},
       last,
       {std::isnan(report.largest_error) ? "" : format_error(report.largest_error),
        fmt::format("{}", report.flagged.size()), fmt::format("{:.2g}", report.compute_seconds),
        report.failure.empty() ? "" : "failed"}});
}

std::string flag_notice(const Posed& posed, const SeriesReport& report) {
  constexpr std::size_t most_shown = 4;
  std::vector<std::string> places;
  for (const std::size_t k : report.flagged) {
    if (places.size() == most_shown) break;
    places.push_back(fmt::format("t = {:g} (line {})", posed.data.times[k], posed.file.lines[k]));
  }
  if (places.empty()) places.emplace_back("a forecast");
  const std::size_t more = report.flagged.size() - std::min(report.flagged.size(), most_shown);
  return fmt::format("flagged ({}) at {}{}", describe_flags(report.flags), fmt::join(places, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

/// The method that a script should read: the first, or the last of the members that come first.
std::size_t leading_method(const std::vector<FilterMethod>& methods) {
  const auto is_member = [](const FilterMethod& method) {
    return method.kind == FilterKind::projection;
  };
  return std::max<std::ptrdiff_t>(std::ranges::find_if_not(methods, is_member) - methods.begin(),
                                  1) -
         1;
}

/// These flags mark a posterior that may be wrong. A particle filter is noisy by nature, and a fit
/// that stops early still gives a density.
constexpr FilterFlags grave_flags = bit(FilterFlag::tail) | bit(FilterFlag::unresolved);

/// Shares the methods among the ranks. Every rank gets every result. Collective.
std::vector<FilteredSeries> filter_with_each(const Context& context, const FilterCase& settings,
                                             const Posed& posed) {
  const auto filter_with = [&](const FilterMethod& method) {
    return filter_series(posed.problem, method, posed.data, settings.outputs, context.progress,
                         context.checkpoint.within(method_name(method)));
  };
  std::vector<FilteredSeries> results;
  // With nothing to share, a long result is spared several copies.
  if (context.comm.size() == 1 && settings.methods.size() == 1) {
    results.push_back(filter_with(settings.methods.front()));
    return results;
  }
  std::vector<double> costs;
  for (const FilterMethod& method : settings.methods) {
    costs.push_back(cost_of(method, posed.problem.signal.model.dimension()));
  }
  const auto task = [&](std::size_t number) {
    const auto [record, forecast, report] = filter_with(settings.methods[number]);
    return pack_bytes(report, to_bytes(record), to_bytes(forecast));
  };
  for (std::string& bytes :
       share_tasks(context.comm, costs, task, context.checkpoint.within("methods"))) {
    SeriesReport report;
    std::string record;
    std::string forecast;
    unpack_bytes(std::exchange(bytes, {}), report, record, forecast);
    results.push_back({record_from_bytes(record), record_from_bytes(forecast), std::move(report)});
  }
  return results;
}

Outcome run_methods(const Context& context, const FilterCase& settings, const Posed& posed) {
  const Problem& signal = posed.problem.signal;
  const std::vector<FilteredSeries> results = filter_with_each(context, settings, posed);
  context.sink.write("/", data_record(posed));
  std::vector<TextRow> rows{join_cells({{"method", "t"},
                                        summary_titles(signal),
                                        {"log-likelihood", "error", "flagged", "seconds"}})};
  std::string notices;
  std::vector<std::string> failures;
  for (std::size_t number = 0; number < results.size(); ++number) {
    const auto& [record, forecast, report] = results[number];
    context.sink.write("/filter", record);
    if (!forecast.datasets.empty()) context.sink.write("/forecast", forecast);
    rows.push_back(method_row(signal, record.name, report));
    if (!report.failure.empty()) failures.push_back(record.name + ": " + report.failure);
    if (number == leading_method(settings.methods)) {
      context.sink.write("/", Record{"filter", {{"answer", record.name}}});
    }
    if (const std::string asked = method_name(settings.methods[number]); asked != record.name) {
      notices +=
          fmt::format("{} misses filter.tolerance, so {} takes its place\n", asked, record.name);
    }
    if (report.flags == 0) continue;
    const std::string notice = record.name + ": " + flag_notice(posed, report);
    notices += notice + '\n';
    if ((report.flags & grave_flags) != 0) failures.push_back(notice);
  }
  return {format_table(rows) + notices, fmt::format("{}", fmt::join(failures, "; "))};
}

std::string describe_channels(const ObservationModel& observation, const Model& model) {
  std::vector<std::string> names = model.state;
  names.insert(names.end(), observation.columns.begin(), observation.columns.end());
  std::string text;
  for (std::size_t j = 0; j < observation.sensor.size(); ++j) {
    constexpr std::array kinds{"Bernoulli", "Poisson", "normal", "Student"};
    const char* kind = observation.is_gaussian()
                           ? "normal"
                           : kinds.at(static_cast<std::size_t>(observation.distributions[j].kind));
    text += fmt::format(
        "{}: {} with mean {} and variance {}{}{}\n", observation.columns[j], kind,
        to_string(observation.sensor[j], names), to_string(observation.covariance[j][j], names),
        observation.is_continuous() ? ", per unit of time" : "",
        observation.period[j] > 0.0 ? fmt::format(", modulo {:g}", observation.period[j]) : "");
  }
  for (const Expr& term : observation.terms) {
    text += fmt::format("the log-likelihood has the term {}\n", to_string(term, names));
  }
  return text + (observation.is_correlated() ? "the noise is correlated with the state's\n" : "");
}

}  // namespace

FilterProblem make_filter_problem(const Case& input, const ObservationSpec& observation,
                                  std::span<const double> parameters, double interval) {
  Model model = make_model(input.model, parameters, input.times.front(), input.times.back());
  ObservationModel bound = make_observation_model(observation, input.model, model, parameters);
  return {{std::move(model), input.times, input.expectations}, std::move(bound), interval};
}

Observations make_observations(const ObservationFile& file, ObservationMode mode) {
  Observations data{file.times, file.values};
  for (std::size_t k = 0; k < data.size() && mode == ObservationMode::continuous; ++k) {
    // A row that covers no time has no values.
    const double interval = file.times[k] - (k > 0 ? file.times[k - 1] : file.start);
    data.intervals.push_back(interval > 0.0 ? interval : 1.0);
  }
  return data;
}

double usual_interval(const Observations& data, double start) {
  std::vector<double> gaps;
  for (const double t : data.times) {
    if (t > start) gaps.push_back(t - std::exchange(start, t));
  }
  if (gaps.empty()) return 1.0;
  const auto middle = gaps.begin() + std::ssize(gaps) / 2;
  std::ranges::nth_element(gaps, middle);
  return *middle;
}

Outcome run_filter(const Context& context) {
  FilterCase settings;
  Posed posed;
  context.comm.agree([&] {
    settings = read_filter_case(context.input);
    posed = pose(context.input, settings);
  });
  if (!context.input.has("estimation")) return run_methods(context, settings, posed);

  const FittedCase fitted = fit_case(context, settings, posed.data);
  context.comm.agree([&] {
    settings = read_filter_case(fitted.input);
    posed = pose(fitted.input, settings);
  });
  const Outcome filtered = run_methods(context, settings, posed);
  const std::string& shortfall = fitted.outcome.failure;
  return {fitted.outcome.report + filtered.report,
          shortfall.empty() ? filtered.failure : shortfall};
}

std::string describe_observation(const Case& input, const Problem& problem) {
  const FilterCase settings = read_filter_case(input);
  std::vector<std::string> names;
  for (const FilterMethod& method : settings.methods) names.push_back(method_name(method));
  std::string text = describe_channels(make_observation_model(settings.observation, input.model,
                                                              problem.model, input.parameters),
                                       problem.model) +
                     fmt::format("methods: {}\n", fmt::join(names, ", "));
  if (settings.file.empty()) return text;
  const Posed posed = pose(input, settings);
  const Observations& data = posed.data;
  const FilterProblem conditioned = condition_on(posed.problem, data);
  for (const FilterMethod& method : settings.methods) {
    if (method.kind != FilterKind::projection) continue;
    text += fmt::format("{} has the predictor {}\n", method_name(method),
                        predictor_name(chosen_predictor(conditioned, method)));
  }
  const auto is_missing = [](double value) { return std::isnan(value); };
  return text + fmt::format(
                    "{} rows from t = {:g} to {:g}, usually {:g} apart; values missing: {}\n"
                    "each method's result takes about {:.2g} MB\n",
                    data.size(), data.times.front(), data.times.back(), posed.problem.interval,
                    std::ranges::count_if(data.values.values(), is_missing),
                    result_bytes(posed.problem, settings.outputs, data.size()) / 1e6);
}

}  // namespace fisherflow
