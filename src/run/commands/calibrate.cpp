#include "fisherflow/finance/calibrate.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/io/fitted_case.hpp"
#include "fisherflow/io/market_case.hpp"
#include "fisherflow/run/command.hpp"
#include "fisherflow/run/report.hpp"

namespace fisherflow {
namespace {

/// The file beside the result that has `ending` in place of its own; empty if none is wanted.
/// @throws InputError, on every rank, if it exists and may not be replaced.
std::filesystem::path beside_result(const Context& context, const char* ending) {
  if (context.result_path.empty()) return {};
  std::filesystem::path file = context.result_path;
  file.replace_extension(ending);
  context.comm.agree([&] {
    if (context.comm.rank() == 0 && !context.may_replace && std::filesystem::exists(file))
      throw InputError(file.string() +
                       ": exists already; give --overwrite, or another name with -o");
  });
  return file;
}

void add_parameters(Record& record, const FreeParameters& free, const Calibration& calibration) {
  Record values{"parameters"};
  Record errors{"standard_errors"};
  const std::size_t n = free.names.size();
  for (std::size_t i = 0; i < n; ++i) {
    values.datasets.push_back(
        {free.names[i], {}, std::vector{calibration.parameters[free.indices[i]]}});
    errors.datasets.push_back(
        {free.names[i], {}, std::vector{std::sqrt(calibration.covariance(i, i))}});
  }
  record.groups.insert(record.groups.end(), {values, errors});
  const std::span<const double> covariance = calibration.covariance.values();
  record.datasets.insert(record.datasets.end(),
                         {{"parameter", {{"parameter", n}}, free.names},
                          {"parameter_2", {{"parameter_2", n}}, free.names},
                          {"covariance",
                           {{"parameter", n}, {"parameter_2", n}},
                           std::vector(covariance.begin(), covariance.end())}});
}

std::string parameter_table(const Case& input, const FreeParameters& free,
                            const Calibration& calibration) {
  std::vector<TextRow> rows{{"parameter", "start", "fitted", "standard error"}};
  for (std::size_t i = 0; i < free.names.size(); ++i) {
    rows.push_back({free.names[i], fmt::format("{:.6g}", input.parameters[free.indices[i]]),
                    fmt::format("{:.6g}", calibration.parameters[free.indices[i]]),
                    calibration.on_bound[i]
                        ? "on its bound"
                        : format_error(std::sqrt(calibration.covariance(i, i)))});
  }
  return format_table(rows);
}

/// Time comes first, whatever the order of the table's arguments.
Record leverage_record(const Leverage& leverage, const InputTableSpec& table) {
  const std::vector<double>& times = leverage.axes[leverage.time_axis];
  const std::vector<double>& levels = leverage.axes[1 - leverage.time_axis];
  std::vector<double> values = leverage.values;
  for (std::size_t k = 0; leverage.time_axis == 1 && k < values.size(); ++k)
    values[k] = leverage.values[k % levels.size() * times.size() + k / levels.size()];
  const Dimension time{"time", times.size()};
  const Dimension level{"level", levels.size()};
  return {"leverage",
          {{"noise", leverage.noise}, {"argument", table.axes[1 - leverage.time_axis]}},
          {{"time", {time}, times}, {"level", {level}, levels}, {"value", {time, level}, values}}};
}

/// Adds each quote's error, and returns a line about them.
std::string add_errors(Record& record, const Market& market, const Prices& prices) {
  std::vector<double> vols;
  std::vector<double> errors;
  std::size_t worst = 0;
  double largest = 0.0;
  for (std::size_t q = 0; q < prices.quotes.size(); ++q) {
    vols.push_back(prices.quotes[q].implied_vol);
    errors.push_back(vols[q] - market.quotes()[q].implied_vol);
    if (market.quotes()[q].weight == 0.0 || !(std::abs(errors[q]) > largest)) continue;
    worst = q;
    largest = std::abs(errors[q]);
  }
  const double sum = squared_error(market, prices);
  const Dimension quote{"quote", vols.size()};
  record.datasets.insert(
      record.datasets.end(),
      {{"implied_vol", {quote}, vols}, {"error", {quote}, errors}, {"sse", {}, std::vector{sum}}});
  return fmt::format(
      "sum of squares {:.6g}; the worst error is {:.3g} bp, at maturity {:g} and strike {:g}\n",
      sum, 1e4 * errors[worst], market.quotes()[worst].maturity, market.quotes()[worst].strike);
}

std::string failure_of(const Market& market, const Fit& fit) {
  if (!fit.shortfall.empty())
    return "the calibration stopped short of an optimum, and its best point is kept: " +
           fit.shortfall;
  if (!fit.prices.failure.empty()) return "the fit could not be checked: " + fit.prices.failure;
  for (std::size_t q = 0; q < market.quotes().size(); ++q) {
    const Quote& quote = market.quotes()[q];
    if (quote.weight > 0.0 && quote.implied_vol > 0.0 &&
        std::isnan(fit.prices.quotes[q].implied_vol))
      return quote.place +
             ": the fitted model's price is too small to give a volatility; give this quote the "
             "weight 0";
  }
  return "";
}

/// Writes on rank 0, and returns a line that says so. The result holds the same, so a file that
/// cannot be written must not cost the run.
std::string write_beside(const Context& context, const std::filesystem::path& file,
                         const std::string& text) {
  if (file.empty() || context.comm.rank() != 0) return "";
  try {
    publish_text(file, text);
  } catch (const std::runtime_error& error) {
    return fmt::format("{}; its content is in the result\n", error.what());
  }
  return fmt::format("wrote {}\n", file.string());
}

}  // namespace

Outcome run_calibrate(const Context& context) {
  const Stopwatch watch;
  const Case& input = context.input;
  const MarketCase given = read_market_case(input);
  CalibrationCase wanted = read_calibration_case(input);
  InputTableSpec& table = wanted.leverage;
  const std::filesystem::path case_file = beside_result(context, ".fitted.toml");
  if (!table.name.empty()) table.file = beside_result(context, ".leverage.csv");

  Market market(input.model, given.market, input.parameters, input.times.front());
  const auto setting = [&](const char* scope) {
    return FitSetting{context.comm, given.options, wanted.iterations, context.progress,
                      context.checkpoint.within(scope)};
  };
  Record record = quotes_record("calibration", market);
  Outcome outcome;
  Calibration calibration{.parameters = input.parameters};
  Fit& fit = calibration.fit;
  if (!wanted.free.names.empty()) {
    calibration = calibrate(setting("parameters"), market, input.parameters, wanted.free);
    add_parameters(record, wanted.free, calibration);
    outcome.report = parameter_table(input, wanted.free, calibration);
  }
  std::string written;
  if (!table.name.empty()) {
    const Leverage leverage =
        fit_leverage(setting("leverage"), market, calibration.parameters, table.name, wanted.place);
    market = with_leverage(market, calibration.parameters, table.name, leverage);
    fit = {leverage.fit.prices, fit.shortfall.empty() ? leverage.fit.shortfall : fit.shortfall,
           fit.iterations + leverage.fit.iterations, fit.solves + leverage.fit.solves};
    record.groups.push_back(leverage_record(leverage, table));
    const auto [least, most] = std::ranges::minmax(leverage.values);
    outcome.report += fmt::format(
        "{} has {} x {} knots, with values from {:.3g} to {:.3g}; it takes the quotes to {:.2g} "
        "bp\n",
        table.name, leverage.axes[0].size(), leverage.axes[1].size(), least, most,
        1e4 * leverage.noise);
    written = write_beside(context, table.file, table_text(table, leverage.axes, leverage.values));
  }
  const std::string text = fitted_case_text(input, calibration.parameters, case_file.parent_path(),
                                            table.file.empty() ? InputTableSpec{} : table);
  written += write_beside(context, case_file, text);

  outcome.report += add_errors(record, market, fit.prices);
  outcome.failure = failure_of(market, fit);
  const double seconds = context.comm.max(watch.seconds());
  record.attributes = {
      {"status", outcome.failure.empty() ? "complete" : "failed: " + outcome.failure},
      {"compute_seconds", seconds},
      {"iterations", static_cast<std::int64_t>(fit.iterations)},
      {"solves", static_cast<std::int64_t>(fit.solves)},
      {"fitted_case", text}};
  context.sink.write("/", record);
  context.sink.write("/", quotes_record("price", market));
  context.sink.write("/price",
                     prices_record(market, market.at(calibration.parameters), fit.prices));
  outcome.report +=
      fmt::format("{} iterations, {} solves, {:.3g} s\n", fit.iterations, fit.solves, seconds) +
      written;
  return outcome;
}

}  // namespace fisherflow
