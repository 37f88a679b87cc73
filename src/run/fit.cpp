#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/fit_case.hpp"
#include "geometry/sample_moments.hpp"
#include "run/small_result.hpp"

namespace fisherflow {
namespace {

using Starts = std::vector<std::vector<double>>;

constexpr std::size_t samples_for_a_start = 2000;

void require_independent_columns(const SampleMoments& moments) {
  if (moments.factor.size() == 0)
    throw InputError("fit.columns: one column is a linear function of the others");
}

/// From the central samples, and then ever narrower, for ever heavier tails.
Starts student_starts(const FitCase& input, const SampleMoments& moments) {
  SampleMoments central(central_samples(thinned(input.samples, samples_for_a_start)));
  if (central.factor.size() == 0) central = moments;
  require_independent_columns(central);
  Starts starts;
  for (const auto& [scale, nu] : {std::pair(0.7, 3.0), {0.1, 0.5}, {1e-3, 0.2}})
    starts.emplace_back(central.with(scale * central.factor)).resize(input.family->dimension(), nu);
  return starts;
}

/// The monomials of the standardised variables, and a start near the standard normal law.
Starts make_polynomial(FitCase& input, const SampleMoments& moments) {
  struct Monomial {
    Expr value = 1.0;
    std::size_t first = 0;  ///< Its last factor, and the first that may follow.
    bool is_pure = true;
  };
  const std::size_t size = input.variables.size();
  const std::vector<std::string> names =
      size == 1 ? std::vector<std::string>{"z"} : numbered("z", size);
  std::vector<Expr> z;
  for (std::size_t i = 0; i < size; ++i)
    z.push_back((Expr::variable(i) - moments.mean[i]) / std::sqrt(moments.covariance(i, i)));
  std::vector<Expr> statistics;
  std::vector<std::string> texts;
  std::vector<double> start;
  std::vector<Monomial> layer(1);
  for (std::size_t degree = 1; degree <= input.degree; ++degree) {
    std::vector<Monomial> next;
    for (const Monomial& lower : layer) {
      for (std::size_t i = lower.first; i < size; ++i) {
        next.push_back({lower.value * Expr::variable(i), i,
                        lower.is_pure && (degree == 1 || i == lower.first)});
        statistics.push_back(substitute(next.back().value, z));
        texts.push_back(to_string(next.back().value, names));
        start.push_back(next.back().is_pure && degree % 2 == 0
                            ? -0.5 * std::pow(0.3, static_cast<double>(degree) - 2.0)
                            : 0.0);
      }
    }
    layer = next;
  }
  const auto is_open = [](const ValueRange& support) {
    return std::isinf(support.lower) && std::isinf(support.upper);
  };
  if (input.degree % 2 == 1 && std::ranges::any_of(input.supports, is_open)) {
    throw InputError(
        "fit.degree: on the whole line, a polynomial of odd degree cannot be normalised");
  }
  input.family = exponential_family(statistics, texts, input.supports);
  Starts starts = exponential_starts(*input.family, input.samples);
  starts.insert(starts.begin() + 1, start);
  // On an open support, Newton's steps would creep along the edge of the densities that can be
  // normalised. On a box around the samples there is no such edge.
  std::vector<ValueRange> box = input.supports;
  for (std::size_t i = 0; i < size; ++i) {
    const auto [low, high] = std::ranges::minmax(input.samples.row(i));
    box[i] = {std::max(box[i].lower, low - (high - low) / 2.0),
              std::min(box[i].upper, high + (high - low) / 2.0)};
  }
  if (!input.estimator.matches_scores) {
    if (const auto boxed = likeliest_parameters(*exponential_family(statistics, texts, box),
                                                input.samples, {starts[0], start}))
      return {*boxed, starts[0], start};
  }
  return starts;
}

Starts starts_of(FitCase& input, const SampleMoments& moments) {
  const double mean = moments.mean[0];
  const double variance = moments.covariance(0, 0);
  switch (input.kind) {
    case FitFamily::normal:
      return {moments.with(input.variables.size() == 1 ? moments.factor : moments.covariance)};
    case FitFamily::student:
      return student_starts(input, moments);
    case FitFamily::gamma:
      return {{mean * mean / variance, mean}};
    case FitFamily::beta:
      return {{mean * (mean * (1.0 - mean) / variance - 1.0),
               (1.0 - mean) * (mean * (1.0 - mean) / variance - 1.0)}};
    case FitFamily::polynomial:
      return make_polynomial(input, moments);
    default:
      return exponential_starts(*input.family, input.samples);
  }
}

SampleFit estimate(FitCase& input, const SampleMoments& moments) {
  if (input.kind != FitFamily::student) require_independent_columns(moments);
  if (input.kind == FitFamily::normal && input.estimator.q == 1.0) return fit_normal(input.samples);
  const Starts starts = input.start.empty() ? starts_of(input, moments) : Starts{input.start};
  const bool is_nu_free = input.family->formula().parameters.back() == "nu";
  if (input.kind == FitFamily::student && is_nu_free && input.estimator.q == 1.0 &&
      !input.estimator.matches_scores && has_light_tails(input.samples, moments)) {
    // An infinite nu is then a local optimum. A few samples tell quickly if there is another.
    constexpr double nearly_normal = 10.0;
    const auto rough =
        likeliest_parameters(*input.family, thinned(input.samples, samples_for_a_start), starts);
    if (!(rough && rough->back() < nearly_normal)) {
      throw NumericalError(
          "the samples' tails are no heavier than a normal law's, so nu grows without bound; fix "
          "nu, or take the normal family");
    }
  }
  try {
    return fit_samples(*input.family, input.samples, input.estimator, starts);
  } catch (const NumericalError& error) {
    if (input.kind != FitFamily::polynomial) throw;
    throw NumericalError(
        fmt::format("{}; try another degree, or bounds in fit.variables", error.what()));
  }
}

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
  const SampleFit fit = estimate(input, moments);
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
