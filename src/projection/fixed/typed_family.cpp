#include "projection/fixed/typed_family.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fisherflow/core/errors.hpp"
#include "projection/tensor/coefficients.hpp"

namespace fisherflow {
namespace {

/// The density goes as this power of the distance from a side, where that is not a free choice.
double forced_power(const Side& side) {
  if (side.boundary == Boundary::absorbing) return 1.0 - side.noise_power;
  return is_reached(side) ? side.shape - 1.0 : 0.0;
}

Expr own_log_background(const Model& model) {
  Expr sum;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const auto& [lower, upper] = model.domain[i];
    const Expr x = Expr::variable(i);
    if (forced_power(lower) != 0.0)
      sum = sum + forced_power(lower) * call(Function::log, {x - lower.at});
    if (forced_power(upper) != 0.0)
      sum = sum + forced_power(upper) * call(Function::log, {upper.at - x});
  }
  return sum;
}

/// Tensor nodes inside the domain, up to `zoom` times the start's own scale from its mean.
Matrix probe_points(const Model& model, double zoom, std::size_t statistics) {
  const Moments& start = model.initial.moments;
  std::vector<Rule> axes;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const double width = std::sqrt(start.covariance(i, i));
    const double half = zoom * (width > 0.0 ? width : 1.0 + std::abs(start.mean[i]));
    const double lower = std::max(model.domain[i].lower.at, start.mean[i] - half);
    const double upper = std::min(model.domain[i].upper.at, start.mean[i] + half);
    Rule& axis = axes.emplace_back(gauss_legendre(
        model.dimension() == 1 ? 2 * statistics + 20 : std::min<std::size_t>(statistics + 8, 48)));
    for (double& x : axis.nodes.values()) x = lower + (upper - lower) * (x + 1.0) / 2.0;
  }
  return tensor_product(axes).nodes;
}

Matrix values_at(const std::vector<Formula>& formulas, const Matrix& points) {
  std::vector<Expr> all;
  for (const Formula& formula : formulas) all.push_back(formula.expr);
  Matrix values;
  Program(all).evaluate(0.0, points, values);
  return values;
}

/// A statistic is dependent if it is so on every scale.
void check_independent(const Model& model, const std::vector<Formula>& statistics) {
  constexpr double least_novelty = 1e-13;
  const Eigen::Index count = std::ssize(statistics);
  std::vector<bool> is_new(statistics.size());
  for (double zoom = 1.0; zoom < 1e7; zoom *= 10.0) {
    const Matrix values = values_at(statistics, probe_points(model, zoom, statistics.size()));
    MatrixXd columns = MatrixXd::Ones(std::ssize(values.row(0)), count + 1);
    for (Eigen::Index k = 0; k < count; ++k) {
      columns.col(k + 1) = as_vector(values.row(k));
      if (zoom == 1.0 && columns.col(k + 1).hasNaN()) return;  // The nodes will name this one.
    }
    const VectorXd sizes = columns.colwise().norm();
    const VectorXd novelties = triangular_factor(columns).diagonal().cwiseAbs();
    for (Eigen::Index k = 1; k <= count && novelties[k] > least_novelty * sizes[k]; ++k) {
      is_new[k - 1] = true;
    }
    if (is_new.back()) return;
  }
  const Formula& dependent =
      statistics[std::find(is_new.begin(), is_new.end(), false) - is_new.begin()];
  throw InputError(fmt::format(
      "{}: the statistics are linearly dependent: {} is a constant plus a combination of those "
      "before it; leave it out",
      dependent.place, to_string(dependent.expr, model.state)));
}

/// The probe points, moved along one state.
Matrix on_side(const Model& model, std::size_t axis, double at) {
  Matrix points = probe_points(model, 1.0, 0);
  std::ranges::fill(points.row(axis), at);
  return points;
}

void check_periodic(const Model& model, const Formula& formula, std::size_t axis) {
  const auto values = [&](const Matrix& points) -> VectorXd {
    return as_vector(values_at({formula}, points).row(0));
  };
  const auto& [lower, upper] = model.domain[axis];
  const double size = values(probe_points(model, 1e9, 0)).cwiseAbs().maxCoeff();
  const VectorXd gap =
      values(on_side(model, axis, lower.at)) - values(on_side(model, axis, upper.at));
  if (gap.cwiseAbs().maxCoeff() <= 1e-8 * size) return;
  throw InputError(fmt::format("{}: {} is periodic, so this must be the same at {:g} and at {:g}",
                               formula.place, model.state[axis], lower.at, upper.at));
}

void check_background(const Model& model, const Formula& background) {
  for (const double zoom : {1.0, 10.0}) {
    const Matrix values = values_at({background}, probe_points(model, zoom, 0));
    if (std::ranges::any_of(values.row(0), [](double value) { return !(value >= 0.0); }) ||
        background.expr.is_zero()) {
      throw InputError(background.place + ": the background must be positive inside the domain");
    }
  }
  const Formula logarithm{expanded_log(background.expr)};
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if (model.domain[i].is_periodic()) check_periodic(model, background, i);
    for (const Side& side : {model.domain[i].lower, model.domain[i].upper}) {
      if (side.boundary != Boundary::absorbing && !is_reached(side)) continue;
      const double step = 1e-7 * (model.initial.moments.mean[i] - side.at);
      const double power = (values_at({logarithm}, on_side(model, i, side.at + 2.0 * step))(0, 0) -
                            values_at({logarithm}, on_side(model, i, side.at + step))(0, 0)) /
                           std::numbers::ln2;
      if (step == 0.0 || std::abs(power - forced_power(side)) < 1e-3) continue;
      throw InputError(
          fmt::format("{}: the density goes as the distance from {} = {:g} to the power {:.6g}, so "
                      "the background must too",
                      background.place, model.state[i], side.at, forced_power(side)));
    }
  }
}

void check_polynomial(const Model& model, const FamilyOptions& family) {
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Range& range = model.domain[i];
    if (range.is_periodic()) {
      throw InputError(fmt::format(
          R"({}: {} is periodic, and polynomials are not; use "tamed", or "custom" with sines and cosines)",
          family.place, model.state[i]));
    }
    if (family.degree % 2 == 1 && !family.background && std::isinf(range.lower.at) &&
        std::isinf(range.upper.at)) {
      throw InputError(
          fmt::format("{}: {} cannot be normalised: a polynomial of odd degree rises toward one "
                      "end of the line; "
                      "take an even degree, or add a background or bounds to the domain",
                      family.place, member_name(family)));
    }
  }
}

}  // namespace

FixedFamily typed_family(const Model& model, const FamilyOptions& family) {
  FixedFamily fixed = family.kind == FamilyKind::polynomial
                          ? polynomial_family(model.dimension(), family.degree)
                          : FixedFamily{family.statistics};
  fixed.log_background =
      family.background ? Formula{expanded_log(family.background->expr), family.background->place}
                        : Formula{own_log_background(model), family.place};
  return fixed;
}

Model with_plain_edges(Model model, const FamilyOptions& family) {
  const FixedFamily fixed = typed_family(model, family);
  std::vector<Formula> formulas = fixed.statistics;
  formulas.push_back(fixed.log_background);
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (Side* side : {&model.domain[i].lower, &model.domain[i].upper}) {
      if (side->noise_power == 0.0 || is_reached(*side)) continue;
      const Matrix values = values_at(formulas, on_side(model, i, side->at));
      if (as_vector(values.values()).allFinite()) *side = {side->at, Boundary::reflecting};
    }
  }
  return model;
}

void check_typed_family(const Model& model, const FamilyOptions& family) {
  if (family.background) check_background(model, *family.background);
  if (family.kind == FamilyKind::polynomial) return check_polynomial(model, family);
  for (const Formula& statistic : family.statistics) {
    if (jumps_in_space(statistic.expr)) {
      throw InputError(statistic.place + ": a statistic may not jump; smooth the jump with tanh");
    }
    for (std::size_t i = 0; i < model.dimension(); ++i) {
      if (model.domain[i].is_periodic()) check_periodic(model, statistic, i);
    }
  }
  check_independent(model, family.statistics);
}

}  // namespace fisherflow
