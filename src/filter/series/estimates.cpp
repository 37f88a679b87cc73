#include "filter/series/estimates.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numeric>

#include "filter/even_cells.hpp"
#include "filter/marginal.hpp"
#include "filter/weights.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/affine.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

FormulaSpread finite_spread(std::span<const double> values, std::span<const double> weights) {
  const double scale = 1.0 / sum_of(weights);
  const double mean = scale * inner_product(values, weights);
  const auto [second, fourth] = central_sums(values, weights, mean);
  // Negative weights can leave a sum just below zero.
  return {mean, std::abs(scale * second), std::abs(scale * fourth)};
}

/// Points of next to no weight have no say, so a formula may be undefined there.
FormulaSpread weighted_spread(std::span<double> values, std::span<const double> weights) {
  const FormulaSpread spread = finite_spread(values, weights);
  if (std::isfinite(spread.fourth)) return spread;
  for (std::size_t k = 0; k < values.size(); ++k) {
    if (weights[k] == 0.0 || (!std::isfinite(values[k]) && std::abs(weights[k]) < 1e-12))
      values[k] = 0.0;
  }
  return finite_spread(values, weights);
}

std::vector<double> first_rows(const Matrix& matrix, std::size_t rows) {
  const auto values = matrix.values().first(rows * matrix.columns());
  return {values.begin(), values.end()};
}

std::vector<double> columns_of(const Matrix& matrix, std::size_t rows, std::size_t first,
                               std::size_t count) {
  std::vector<double> values;
  for (std::size_t k = 0; k < rows; ++k) {
    std::ranges::copy(matrix.row(k).subspan(first, count), std::back_inserter(values));
  }
  return values;
}

/// `summary_record` of the first rows. A `Summary` for each would take several times their memory.
Record common_record(std::string name, const Problem& signal, const Estimates& all,
                     std::size_t rows) {
  Record record = summary_record(std::move(name), signal, {});
  const auto fill = [rows](Record& group, std::string_view dataset, std::vector<double> values) {
    Dataset& found = *std::ranges::find(group.datasets, dataset, &Dataset::name);
    found.dimensions.front().size = rows;
    found.values = std::move(values);
  };
  const auto times = std::span(all.times).first(rows);
  fill(record, "time", {times.begin(), times.end()});
  fill(record, "mass", std::vector(rows, 1.0));
  fill(record, "mean", first_rows(all.means, rows));
  fill(record, "covariance", first_rows(all.covariances, rows));
  for (std::size_t j = 0; j < signal.expectations.size(); ++j) {
    fill(record.groups.front(), signal.expectations[j].name,
         columns_of(all.expectations, rows, j, 1));
  }
  return record;
}

/// The cloud's density, by cells that are centred on the points of `axes`.
void histogram(const Cloud& cloud, const std::vector<Rule>& axes, std::span<double> density) {
  std::ranges::fill(density, 0.0);
  for (std::size_t k = 0; k < cloud.weights.size(); ++k) {
    double place = 0.0;
    double height = cloud.weights[k];
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const auto count = static_cast<double>(axes[i].weights.size());
      const double cell = axes[i].weights[0];
      const double index = std::round((cloud.points(i, k) - axes[i].nodes(0, 0)) / cell);
      place = index >= 0.0 && index < count ? place * count + index : NAN;
      height /= cell;
    }
    if (!std::isnan(place)) density[static_cast<std::size_t>(place)] += height;
  }
}

}  // namespace

std::vector<Expr> measured_formulas(const FilterProblem& problem) {
  std::vector<Expr> formulas;
  for (const Expectation& wanted : problem.signal.expectations)
    formulas.push_back(wanted.formula.expr);
  std::ranges::copy(problem.observation.sensor, std::back_inserter(formulas));
  return formulas;
}

Summary Estimates::summary(std::size_t row) const {
  const std::size_t d = means.columns();
  Summary result{times[row], 1.0, {{means.row(row).begin(), means.row(row).end()}, Matrix(d, d)}};
  std::ranges::copy(covariances.row(row), result.moments.covariance.values().begin());
  result.expectations.assign(expectations.row(row).begin(), expectations.row(row).end());
  return result;
}

Estimator::Estimator(const FilterProblem& problem, FilterOutputs outputs, double tolerance)
    : problem_(problem),
      outputs_(std::move(outputs)),
      states_(problem.signal.model.dimension()),
      formulas_(measured_formulas(problem)) {
  const auto with_margins = [=](double p) {
    const double step =
        std::min(margin_share * tolerance * std::sqrt(p * (1.0 - p)), 0.5 * std::min(p, 1.0 - p));
    return std::array{p - step, p, p + step};
  };
  for (const double p : outputs_.levels)
    std::ranges::copy(with_margins(p), std::back_inserter(all_levels_));
  std::ranges::sort(all_levels_);
  for (const double p : outputs_.levels) {
    std::ranges::transform(
        with_margins(p), level_places_.emplace_back().begin(), [&](double level) {
          return std::ranges::lower_bound(all_levels_, level) - all_levels_.begin();
        });
  }
  for (const Expectation& wanted : problem.signal.expectations) {
    has_kinks_.push_back(
        std::ranges::any_of(switches(wanted.formula.expr), &Expr::depends_on_variables));
  }
  const std::vector<Expr>& sensors = problem.observation.sensor;
  if (has_kinks_.empty() && outputs_.density_points == 0 &&
      std::ranges::all_of(sensors,
                          [&](const Expr& sensor) { return is_affine(sensor, states_); }) &&
      std::ranges::all_of(problem.observation.period,
                          [](double period) { return period == 0.0; })) {
    tangents_.emplace(entries_of({{sensors}, jacobian_of(sensors, states_)}));
  }
}

Estimates Estimator::blank(std::vector<double> times, EstimateParts parts) const {
  const auto rows = [count = times.size()](std::size_t columns) {
    return Matrix(count, columns, std::numeric_limits<double>::quiet_NaN());
  };
  const std::size_t sensors = problem_.observation.sensor.size();
  const std::size_t points = parts.density ? outputs_.density_points : 0;
  return {std::move(times),
          rows(states_),
          rows(states_ * states_),
          rows(states_ * outputs_.levels.size()),
          rows(has_kinks_.size()),
          rows(sensors),
          rows(sensors),
          rows(states_ * points),
          rows(static_cast<std::size_t>(std::pow(points, states_))),
          rows(has_kinks_.size() + sensors),
          rows(parts.margins ? 2 * states_ * outputs_.levels.size() : 0)};
}

void Estimator::measure_moments(const Posterior& posterior, std::size_t row, Estimates& all) {
  const double t = all.times[row];
  const Moments moments = posterior.moments();
  const auto covariance = moments.covariance.values();
  if (!std::isfinite(std::reduce(covariance.begin(), covariance.end(), moments.mean[0]))) {
    throw NumericalError(fmt::format("the posterior's moments are not finite at t = {:g}", t));
  }
  std::ranges::copy(moments.mean, all.means.row(row).begin());
  std::ranges::copy(covariance, all.covariances.row(row).begin());
}

void Estimator::measure_quantiles(const Posterior& posterior, std::size_t row,
                                  Estimates& all) const {
  if (all.quantile_margins.columns() == 0) {
    std::ranges::copy(posterior.quantiles(outputs_.levels).values(),
                      all.quantiles.row(row).begin());
    return;
  }
  const Matrix found = posterior.quantiles(all_levels_);
  for (std::size_t i = 0, k = 0; i < states_; ++i) {
    for (const auto& [lower, own, upper] : level_places_) {
      all.quantile_margins(row, 2 * k) = found(i, own) - found(i, lower);
      all.quantile_margins(row, 2 * k + 1) = found(i, upper) - found(i, own);
      all.quantiles(row, k++) = found(i, own);
    }
  }
}

void Estimator::measure(const Posterior& posterior, std::size_t row, Estimates& all) {
  const double t = all.times[row];
  measure_moments(posterior, row, all);
  if (!outputs_.levels.empty()) measure_quantiles(posterior, row, all);
  if (tangents_) return measure_affine_sensors(row, all);

  const bool tabulates = all.densities.columns() > 0;
  const bool needs_density = tabulates || std::ranges::any_of(has_kinks_, std::identity());
  needs_density ? posterior.fill_cloud(cloud_) : posterior.fill_nodes(cloud_);
  formulas_.evaluate(t, cloud_.points, values_);
  for (std::size_t j = 0; j < has_kinks_.size(); ++j) {
    const Expr& formula = problem_.signal.expectations[j].formula.expr;
    const bool splits = has_kinks_[j] && !cloud_.log_density.empty() &&
                        (states_ <= 3 || std::has_single_bit(formula.node().variables));
    const FormulaSpread spread = splits ? kinked_spread(posterior, formula, t)
                                        : weighted_spread(values_.row(j), cloud_.weights);
    all.expectations(row, j) = spread.mean;
    all.spreads(row, j) = std::sqrt(spread.second);
  }
  measure_sensors(row, all);
  if (tabulates) tabulate(posterior, row, all);
}

/// A cloud integrates only smooth formulas well, so this one gets panels that end at its kinks.
FormulaSpread Estimator::kinked_spread(const Posterior& posterior, const Expr& formula,
                                       double t) const {
  Rule rule;
  Expr integrand = formula;
  if (const std::uint64_t used = formula.node().variables; std::has_single_bit(used)) {
    const Marginal marginal(posterior, cloud_, std::countr_zero(used));
    integrand = substitute(formula, std::vector(states_, Expr::variable(0)));
    rule = piecewise_rule({marginal.edges()}, Marginal::order, surfaces_of(integrand, t));
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      rule.weights[k] *= marginal.density(rule.nodes(0, k));
    }
  } else {
    std::vector<std::vector<double>> edges;
    for (std::size_t i = 0; i < states_; ++i)
      edges.push_back(Marginal(posterior, cloud_, i).edges());
    rule = piecewise_rule(edges, states_ == 2 ? Marginal::order : 4, surfaces_of(formula, t));
    const std::vector<double> logs = posterior.log_density(rule.nodes);
    for (std::size_t k = 0; k < logs.size(); ++k) rule.weights[k] *= std::exp(logs[k]);
  }
  Matrix values;
  Program({integrand}).evaluate(t, rule.nodes, values);
  return weighted_spread(values.values(), rule.weights);
}

void Estimator::measure_affine_sensors(std::size_t row, Estimates& all) {
  const std::size_t sensors = all.sensor_means.columns();
  if (sensors == 0) return;
  cloud_.points.reshape(states_, 1);
  std::ranges::copy(all.means.row(row), cloud_.points.values().begin());
  tangents_->evaluate(all.times[row], cloud_.points, values_);
  for (std::size_t j = 0; j < sensors; ++j) {
    const auto slope = values_.values().subspan(sensors + j * states_, states_);
    double variance = 0.0;
    for (std::size_t a = 0; a < states_; ++a) {
      for (std::size_t b = 0; b < states_; ++b) {
        variance += slope[a] * all.covariances(row, a * states_ + b) * slope[b];
      }
    }
    all.sensor_means(row, j) = values_(j, 0);
    all.sensor_deviations(row, j) = std::sqrt(std::max(variance, 0.0));
    all.spreads(row, j) =
        0.0;  // It would take a cloud; without it the sensor is measured as a state is.
  }
}

void Estimator::measure_sensors(std::size_t row, Estimates& all) {
  for (std::size_t j = 0; j < all.sensor_means.columns(); ++j) {
    const std::span<double> values = values_.row(has_kinks_.size() + j);
    if (const double period = problem_.observation.period[j]; period > 0.0) {
      const double centre =
          values[std::ranges::max_element(cloud_.weights) - cloud_.weights.begin()];
      for (double& value : values) value -= period * std::rint((value - centre) / period);
    }
    const auto [mean, second, fourth] = weighted_spread(values, cloud_.weights);
    all.sensor_means(row, j) = mean;
    all.sensor_deviations(row, j) = std::sqrt(second);
    all.spreads(row, has_kinks_.size() + j) = std::sqrt(std::abs(fourth - second * second));
  }
}

void Estimator::tabulate(const Posterior& posterior, std::size_t row, Estimates& all) const {
  constexpr double tail = 1e-6;
  const std::size_t count = outputs_.density_points;
  const Matrix ends = posterior.quantiles(std::array{tail, 1.0 - tail});
  std::vector<Rule> axes;
  for (std::size_t i = 0; i < states_; ++i) {
    axes.push_back(equal_steps(ends(i, 0), ends(i, 1), count));
    std::ranges::copy(axes.back().nodes.values(), &all.axes(row, i * count));
    if (ends(i, 0) == ends(i, 1)) return;  // A point mass has no density.
  }
  const std::span<double> density = all.densities.row(row);
  if (cloud_.log_density.empty()) {
    histogram(cloud_, axes, density);
    return;
  }
  std::ranges::transform(posterior.log_density(tensor_product(axes).nodes), density.begin(),
                         [](double log) { return std::exp(log); });
}

Record Estimator::record(std::string name, const Estimates& all, std::size_t rows) const {
  const Model& model = problem_.signal.model;
  Record record = common_record(std::move(name), problem_.signal, all, rows);
  const auto add = [&](Dataset dataset) { record.datasets.push_back(std::move(dataset)); };
  const Dimension time{"time", rows};
  if (const Dimension level{"level", outputs_.levels.size()}; level.size > 0) {
    add({"level", {level}, outputs_.levels});
    add({"quantiles", {time, {"state", states_}, level}, first_rows(all.quantiles, rows)});
  }
  if (const Dimension channel{"channel", all.sensor_means.columns()}; channel.size > 0) {
    add({"channel", {channel}, problem_.observation.columns});
    add({"sensor_mean", {time, channel}, first_rows(all.sensor_means, rows)});
    add({"sensor_deviation", {time, channel}, first_rows(all.sensor_deviations, rows)});
  }
  const std::size_t count = outputs_.density_points;
  if (count == 0) return record;
  std::vector<std::int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::vector<Dimension> shape{time};
  for (std::size_t i = 0; i < states_; ++i) {
    const Dimension point = shape.emplace_back(Dimension{"point_" + model.state[i], count});
    add({point.name, {point}, numbers});
    add({"axis_" + model.state[i], {time, point}, columns_of(all.axes, rows, i * count, count)});
  }
  add({"density", shape, first_rows(all.densities, rows)});
  return record;
}

}  // namespace fisherflow
