#include "run/commands/fit_search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "run/commands/small_result.hpp"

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

}  // namespace

SampleFit search_fit(FitCase& input, const SampleMoments& moments) {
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

}  // namespace fisherflow
