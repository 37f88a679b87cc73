#include "filter/weights.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <xsimd/xsimd.hpp>

#include "filter/moment/rows.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using moment::Lanes;

/// The sum of `term(load)`, where `load` reads one set of lanes of an array, or one number.
template <class Term>
double sum_terms(std::size_t count, const Term& term) {
  Lanes sums(0.0);
  std::size_t k = 0;
  for (; k + moment::width <= count; k += moment::width) {
    sums += term([k](std::span<const double> values) { return moment::load(&values[k]); });
  }
  double rest = 0.0;
  for (; k < count; ++k) rest += term([k](std::span<const double> values) { return values[k]; });
  return moment::total(sums) + rest;
}

}  // namespace

double sum_of(std::span<const double> values) {
  return sum_terms(values.size(), [&](auto load) { return load(values); });
}

double sum_of_sizes(std::span<const double> values) {
  return sum_terms(values.size(), [&](auto load) { return xsimd::abs(load(values)); });
}

double l1_distance(std::span<const double> a, std::span<const double> b) {
  return sum_terms(a.size(), [&](auto load) { return xsimd::abs(load(a) - load(b)); });
}

double inner_product(std::span<const double> a, std::span<const double> b) {
  return sum_terms(a.size(), [&](auto load) { return load(a) * load(b); });
}

std::array<double, 2> central_sums(std::span<const double> values, std::span<const double> weights,
                                   double centre) {
  const auto square = [](auto x) { return x * x; };
  return {sum_terms(values.size(),
                    [&](auto load) { return load(weights) * square(load(values) - centre); }),
          sum_terms(values.size(), [&](auto load) {
            return load(weights) * square(square(load(values) - centre));
          })};
}

double normalise(std::span<double> weights) {
  const double sum = sum_of(weights);
  const double scale = 1.0 / sum;
#pragma omp simd
  for (std::size_t k = 0; k < weights.size(); ++k) weights[k] *= scale;
  return sum;
}

double multiply_weights(std::span<double> weights, std::span<const double> factors) {
#pragma omp simd
  for (std::size_t k = 0; k < weights.size(); ++k) weights[k] *= factors[k];
  return normalise(weights);
}

double reweigh(std::span<double> logs, std::span<double> weights) {
  using Batch = xsimd::batch<double>;
  constexpr double none = -std::numeric_limits<double>::infinity();
  const std::size_t count = logs.size();
  double top = none;
#pragma omp simd reduction(max : top)
  for (std::size_t k = 0; k < count; ++k) {
    logs[k] = weights[k] == 0.0 ? none : logs[k];
    top = logs[k] > top ? logs[k] : top;
  }
  if (!std::isfinite(top)) return top;

  Batch sums(0.0);
  std::size_t k = 0;
  for (; k + Batch::size <= count; k += Batch::size) {
    const Batch weight =
        Batch::load_unaligned(&weights[k]) * xsimd::exp(Batch::load_unaligned(&logs[k]) - top);
    weight.store_unaligned(&weights[k]);
    sums += weight;
  }
  std::array<double, Batch::size> lanes{};
  sums.store_unaligned(lanes.data());
  double sum = std::reduce(lanes.begin(), lanes.end());
  for (; k < count; ++k) sum += weights[k] *= std::exp(logs[k] - top);
  const double scale = 1.0 / sum;
  if (!std::isfinite(scale)) return none;
#pragma omp simd
  for (std::size_t j = 0; j < count; ++j) weights[j] *= scale;
  return top + std::log(sum);
}

void log_weighted_sums(const Matrix& logs, std::span<const double> weights,
                       std::span<double> sums) {
  using Batch = xsimd::batch<double>;
  const Batch none(-std::numeric_limits<double>::infinity());
  for (std::size_t first = 0; first < sums.size(); first += Batch::size) {
    const std::size_t count = std::min(Batch::size, sums.size() - first);
    std::array<double, Batch::size> lanes{};
    const auto row = [&](std::size_t j) {
      const double* const from = &logs.row(j)[first];
      if (count < Batch::size) std::copy_n(from, count, lanes.begin());
      const Batch values = Batch::load_unaligned(count < Batch::size ? lanes.data() : from);
      return xsimd::select(values > none, values, none);
    };
    Batch top = none;
    for (std::size_t j = 0; j < weights.size(); ++j) top = xsimd::max(top, row(j));
    Batch sum(0.0);
    for (std::size_t j = 0; j < weights.size(); ++j) sum += weights[j] * xsimd::exp(row(j) - top);
    (top + xsimd::log(sum)).store_unaligned(lanes.data());
    std::copy_n(lanes.begin(), count, &sums[first]);
  }
}

double effective_count(std::span<const double> weights) {
  double squares = 0.0;
#pragma omp simd reduction(+ : squares)
  for (std::size_t k = 0; k < weights.size(); ++k) squares += weights[k] * weights[k];
  return 1.0 / squares;
}

void reject_datum(double t, std::string_view where) {
  throw NumericalError(
      fmt::format("the likelihood of the datum at t = {:g} is zero or not finite at {}", t, where));
}

void reject_later_data(double t) {
  throw NumericalError(fmt::format("the later data contradict the filter at t = {:g}", t));
}

}  // namespace fisherflow
