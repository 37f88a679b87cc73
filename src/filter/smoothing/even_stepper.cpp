#include "filter/smoothing/even_stepper.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "filter/even_cells.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {
namespace {

std::vector<double> plain_variances(const Model& model) {
  std::vector<double> variances;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const std::vector<Expr>& row = model.diffusion[i];
    const Range& range = model.domain[i];
    const bool is_plain = (range.lower.is_wall() || range.upper.is_wall()) &&
                          std::ranges::count_if(row, &Expr::is_zero) + 1 == std::ssize(row);
    variances.push_back(is_plain ? row[i].constant().value_or(0.0) : 0.0);
  }
  return variances;
}

/// The domain without its reflecting square-root edges.
std::vector<Range> without_root_edges(std::vector<Range> domain) {
  for (Range& range : domain) {
    if (is_root_edge(range.lower)) range.lower = Range{}.lower;
    if (is_root_edge(range.upper)) range.upper = Range{}.upper;
  }
  return domain;
}

/// Beyond a wall or an edge, where they may have no value, the coefficients keep the one that they
/// have on it.
Model without_walls(Model model, const std::vector<double>& variances) {
  std::vector<Expr> inside;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    Expr& x = inside.emplace_back(Expr::variable(i));
    const auto [lower, upper] = model.domain[i];
    const bool is_plain = variances[i] != 0.0;
    if (is_plain) model.domain[i] = {};
    if ((is_plain && lower.is_wall()) || is_root_edge(lower))
      x = call(Function::max, {x, lower.at});
    if ((is_plain && upper.is_wall()) || is_root_edge(upper))
      x = call(Function::min, {x, upper.at});
  }
  model.domain = without_root_edges(std::move(model.domain));
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    model.drift[i] = substitute(model.drift[i], inside);
    for (Expr& entry : model.noise[i]) entry = substitute(entry, inside);
  }
  return model;
}

}  // namespace

EvenStepper::EvenStepper(const Model& model)
    : domain_(without_root_edges(model.domain)),
      variances_(plain_variances(model)),
      rest_(without_walls(model, variances_)),
      stepper_(rest_) {}

void EvenStepper::advance(const Step& step, const Matrix& increments, Matrix& points,
                          std::span<double> logs) {
  const std::size_t count = logs.size();
  Paths paths{.state = points,
              .weight = std::vector(count, 1.0),
              .absorbed = Matrix(absorbing_side_names(rest_).size(), count),
              .time_inside = std::vector<double>(count)};
  paths.seed = ++draws_;
  stepper_.advance(step, increments, paths);
  for (std::size_t i = 0; i < domain_.size(); ++i) {
    for (const Side& side : {domain_[i].lower, domain_[i].upper}) {
      if (variances_[i] == 0.0 || side.boundary != Boundary::absorbing) continue;
      for (std::size_t k = 0; k < count; ++k) {
        const double product = (points(i, k) - side.at) * (paths.state(i, k) - side.at);
        paths.weight[k] *=
            -std::expm1(-2.0 * std::max(product, 0.0) / (variances_[i] * step.length));
      }
    }
  }
  for (std::size_t k = 0; k < count; ++k) {
    if (paths.weight[k] != 1.0) logs[k] += std::log(paths.weight[k]);
  }
  points = std::move(paths.state);
  fold_into(domain_, points);
}

}  // namespace fisherflow
