#include "sampling/outputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

namespace {

/// Whether a formula depends on the states only through jumps.
bool is_indicator(const Expr& formula, std::size_t dimension) {
  for (std::size_t i = 0; i < dimension; ++i) {
    if (!derivative(formula, Expr::variable(i)).is_zero()) return false;
  }
  return formula.depends_on_variables();
}

}  // namespace

double effective_paths(double mean_weight, double deviation, double paths) {
  return mean_weight > 0.0 ? paths / (1.0 + std::pow(deviation / mean_weight, 2)) : 0.0;
}

Outputs::Outputs(const Problem& problem)
    : problem_(problem),
      dimension_(problem.model.dimension()),
      expectations_(covariance(dimension_, 0)),
      absorbed_(expectations_ + problem.expectations.size()),
      time_inside_(absorbed_ + absorbing_side_names(problem.model).size()) {
  std::vector<Expr> formulas;
  for (const Expectation& expectation : problem.expectations)
    formulas.push_back(expectation.formula.expr);
  formulas_ = Program(formulas);
  for (std::size_t i = 0; i < dimension_; ++i) unbounded_.push_back(covariance(i, i));
  for (std::size_t output = expectations_; output < absorbed_; ++output)
    unbounded_.push_back(output);
}

bool Outputs::is_probability(std::size_t output) const {
  if (output == mass) return problem_.model.absorbs();
  if (is_moment(output) || output == time_inside_) return false;
  return output >= absorbed_ ||
         is_indicator(problem_.expectations[output - expectations_].formula.expr, dimension_);
}

std::size_t Outputs::covariance(std::size_t i, std::size_t j) const {
  const std::size_t row = std::max(i, j);
  return 1 + dimension_ + row * (row + 1) / 2 + std::min(i, j);
}

void Outputs::terms(double t, const Paths& paths, std::span<const double> centre, Matrix& result) {
  const std::size_t count = paths.size();
  result.reshape(size(), count);
  const double* weight = paths.weight.data();
  for (std::size_t i = 0; i < dimension_; ++i) {
    const double* x = paths.state.row(i).data();
    const double x_centre = centre[mean(i)];
    double* term = result.row(mean(i)).data();
#pragma omp simd
    for (std::size_t k = 0; k < count; ++k) term[k] = weight[k] * (x[k] - x_centre);
    for (std::size_t j = 0; j <= i; ++j) {
      const double* y = paths.state.row(j).data();
      const double y_centre = centre[mean(j)];
      const double product_centre = centre[covariance(i, j)];
      double* product = result.row(covariance(i, j)).data();
#pragma omp simd
      for (std::size_t k = 0; k < count; ++k) {
        product[k] = term[k] * (y[k] - y_centre) - weight[k] * product_centre;
      }
    }
  }

  std::ranges::copy(paths.weight, result.row(mass).begin());
  expectation_terms(t, paths, result);
  std::ranges::copy(paths.absorbed.values(), result.row(absorbed_).data());
  std::ranges::copy(paths.time_inside, result.row(time_inside_).begin());
  for (std::size_t output = 0; output < size(); ++output) {
    if (is_moment(output)) continue;
    double* term = result.row(output).data();
    const double shift = centre[output];
#pragma omp simd
    for (std::size_t k = 0; k < count; ++k) term[k] -= shift;
  }
}

void Outputs::expectation_terms(double t, const Paths& paths, Matrix& result) {
  if (formulas_.outputs() == 0) return;
  formulas_.evaluate(t, paths.state, values_);
  for (std::size_t e = 0; e < values_.rows(); ++e) {
    const std::span<double> term = result.row(expectations_ + e);
    for (std::size_t k = 0; k < paths.size(); ++k) {
      term[k] = paths.weight[k] == 0.0 ? 0.0 : paths.weight[k] * values_(e, k);
      if (std::isfinite(term[k])) continue;
      throw InputError(fmt::format(
          "{}: the formula is {} at ({:.6g}), where a path is at t = {:.6g}",
          problem_.expectations[e].formula.place, std::isnan(term[k]) ? "not a number" : "infinite",
          fmt::join(paths.point(k), ", "), t));
    }
  }
}

std::vector<double> Outputs::estimate(std::span<const double> centre, std::span<const double> sum,
                                      double paths) const {
  const double weight = centre[mass] * paths + sum[mass];
  const auto shift = [&](std::size_t output) {
    return sum[output] / (is_moment(output) ? weight : paths);
  };
  std::vector<double> values(size());
  for (std::size_t output = 0; output < size(); ++output)
    values[output] = centre[output] + shift(output);
  for (std::size_t i = 0; i < dimension_; ++i) {
    for (std::size_t j = 0; j <= i; ++j)
      values[covariance(i, j)] -= shift(mean(i)) * shift(mean(j));
    double& variance = values[covariance(i, i)];
    if (variance < 0.0) variance = 0.0;  // By rounding, where all paths agree.
  }
  return values;
}

void Outputs::recentre(double t, const Paths& paths, std::span<double> centre) {
  constexpr double enough_survivors = 16.0;
  const auto count = static_cast<double>(paths.size());
  Matrix scratch;
  // The second pass finds the covariance about a mean that is already right.
  for (int pass = 0; pass < 2; ++pass) {
    Sums sums(1, size());
    terms(t, paths, centre, scratch);
    sums.add(0, scratch);
    const std::vector<double> values = estimate(centre, sums.plain.row(0), count);
    const bool enough =
        effective_paths(values[mass], sums.deviation(0, mass, count), count) >= enough_survivors;
    for (std::size_t output = 0; output < size(); ++output) {
      if (enough || !is_moment(output)) centre[output] = values[output];
    }
  }
}

SampleValues Outputs::unpack(double t, std::span<const double> values) const {
  const auto part = [&](std::size_t begin, std::size_t end) {
    return std::vector<double>(values.data() + begin, values.data() + end);
  };
  Moments moments{part(mean(0), mean(dimension_)), Matrix(dimension_, dimension_)};
  for (std::size_t i = 0; i < dimension_; ++i) {
    for (std::size_t j = 0; j < dimension_; ++j)
      moments.covariance(i, j) = values[covariance(i, j)];
  }
  return {{t, values[mass], moments, part(expectations_, absorbed_)},
          part(absorbed_, time_inside_),
          values[time_inside_]};
}

}  // namespace fisherflow
