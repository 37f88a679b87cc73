#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "run/commands/fit_search.hpp"
#include "run/commands/small_result.hpp"

namespace fisherflow {
namespace {

/// For the figure: each variable's share of the samples in even bins, without the outermost ones.
void add_histogram(const Matrix& samples, Record& record) {
  const auto count = static_cast<double>(samples.columns());
  const Dimension state{"state", samples.rows()};
  const Dimension bin{"bin",
                      static_cast<std::size_t>(std::clamp(2.0 * std::cbrt(count), 5.0, 100.0))};
  Matrix edges(state.size, bin.size + 1);
  Matrix heights(state.size, bin.size);
  for (std::size_t i = 0; i < state.size; ++i) {
    std::vector<double> x(samples.row(i).begin(), samples.row(i).end());
    std::size_t outer = x.size() / 500;
    const auto set_ends = [&] {
      std::ranges::nth_element(x, x.end() - 1 - static_cast<long>(outer));
      const auto inner = std::span(x).first(x.size() - 1 - outer);
      std::ranges::nth_element(inner, inner.begin() + static_cast<long>(outer));
    };
    set_ends();
    if (x[outer] == x[x.size() - 1 - outer]) {
      outer = 0;
      set_ends();
    }
    const double width = (x[x.size() - 1 - outer] - x[outer]) / static_cast<double>(bin.size);
    for (std::size_t k = 0; k <= bin.size; ++k)
      edges(i, k) = x[outer] + static_cast<double>(k) * width;
    for (std::size_t n = outer; n + outer < x.size(); ++n) {
      heights(i, std::min(static_cast<std::size_t>((x[n] - x[outer]) / width), bin.size - 1)) +=
          1.0 / (count * width);
    }
  }
  record.datasets.push_back({"histogram_edges", {state, {"edge", bin.size + 1}}, flat(edges)});
  record.datasets.push_back({"histogram", {state, bin}, flat(heights)});
}

Outcome fit(FitCase input, Record& record) {
  const SampleMoments moments(input.samples);
  const SampleFit fit = search_fit(input, moments);
  const std::vector<std::string>& names = input.family->formula().parameters;
  const Dimension state{"state", input.variables.size()};
  const Dimension parameter{"parameter", names.size()};
  std::vector<TextRow> rows{{"parameter", "estimate", "standard error"}};
  std::vector<double> errors;
  for (std::size_t k = 0; k < names.size(); ++k) {
    errors.push_back(std::sqrt(fit.covariance(k, k)));
    rows.push_back({names[k], fmt::format("{:.9g}", fit.parameters[k]), format_error(errors[k])});
  }
  std::vector<double> lower;
  std::vector<double> upper;
  for (const ValueRange& support : input.supports) {
    lower.push_back(support.lower);
    upper.push_back(support.upper);
  }
  const std::vector<std::string> formula{"exp(" + to_string(fit.log_density, input.variables) +
                                         ")"};
  const VectorXd deviations = moments.covariance.diagonal().cwiseSqrt();
  record.datasets = {
      {"state", {state}, input.variables},
      {"parameter", {parameter}, names},
      {"parameter_2", {{"parameter_2", names.size()}}, names},
      {"estimate", {parameter}, fit.parameters},
      {"standard_error", {parameter}, errors},
      {"covariance", {parameter, {"parameter_2", names.size()}}, flat(fit.covariance)},
      {"log_likelihood", {}, flat(fit.log_likelihood)},
      {input.supports[0].is_discrete ? "probability_formula" : "density_formula",
       {{"formula", 1}},
       formula},
      {"lower", {state}, lower},
      {"upper", {state}, upper},
      {"sample_mean", {state}, std::vector(moments.mean.begin(), moments.mean.end())},
      {"sample_deviation", {state}, std::vector(deviations.begin(), deviations.end())}};
  record.attributes = {{"samples", static_cast<std::int64_t>(input.samples.columns())},
                       {"skipped_rows", static_cast<std::int64_t>(input.skipped_rows)}};
  add_histogram(input.samples, record);
  return {format_table(rows) +
          fmt::format(
              "log-likelihood {:.9g} of {} samples{}\n", fit.log_likelihood,
              input.samples.columns(),
              input.skipped_rows > 0
                  ? fmt::format("; {} rows with a missing value were left out", input.skipped_rows)
                  : "")};
}

}  // namespace

Outcome run_fit(const Context& context) {
  const Stopwatch watch;
  Record record{"fit"};
  Outcome outcome;
  context.comm.agree([&] { outcome = fit(read_fit_case(context.input), record); });
  return finish(context, std::move(record), watch, outcome);
}

}  // namespace fisherflow
