#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "family/dense.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/fit_case.hpp"
#include "run/small_result.hpp"

namespace fisherflow {
namespace {

using Starts = std::vector<std::vector<double>>;

struct SampleMoments {
  explicit SampleMoments(const Matrix& samples) {
    const MatrixXd points =
        as_vector(samples.values()).reshaped(samples.columns(), samples.rows()).transpose();
    mean = points.rowwise().mean();
    covariance = gram(points, mean,
                      VectorXd::Constant(points.cols(), 1.0 / static_cast<double>(points.cols())));
    Cholesky cholesky;
    if (cholesky.factor(covariance)) factor = outer(covariance, cholesky.inverse_factor());
    if (factor.size() == 0 ||
        (factor.diagonal().cwiseAbs2() - 1e-13 * covariance.diagonal()).minCoeff() < 0.0) {
      throw InputError("fit.columns: one column is a linear function of the others");
    }
  }

  /// The mean, then a lower triangle by rows.
  [[nodiscard]] std::vector<double> with(const MatrixXd& matrix) const {
    std::vector<double> values(mean.begin(), mean.end());
    for (long i = 0; i < mean.size(); ++i)
      values.insert(values.end(), matrix.row(i).begin(), matrix.row(i).begin() + i + 1);
    return values;
  }

  VectorXd mean;
  MatrixXd covariance;
  MatrixXd factor;
};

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
  return starts;
}

Starts starts_of(FitCase& input, const SampleMoments& moments) {
  const double mean = moments.mean[0];
  const double variance = moments.covariance(0, 0);
  switch (input.kind) {
    case FitFamily::normal:
      return {moments.with(input.variables.size() == 1 ? moments.factor : moments.covariance)};
    case FitFamily::student: {
      Starts starts{moments.with(moments.factor), moments.with(0.1 * moments.factor)};
      for (std::vector<double>& start : starts) start.resize(input.family->dimension(), 4.0);
      return starts;
    }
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
    std::ranges::sort(x);
    std::size_t outer = x.size() / 500;
    if (x[outer] == x[x.size() - 1 - outer]) outer = 0;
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
  const Starts starts = input.start.empty() ? starts_of(input, moments) : Starts{input.start};
  const SampleFit fit = fit_samples(*input.family, input.samples, input.estimator, starts);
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
