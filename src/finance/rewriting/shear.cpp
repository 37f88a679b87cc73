#include "finance/rewriting/shear.hpp"

#include <cmath>

#include "finance/rewriting/quiet_states.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

/// Below this correlation, the oblique kinks of the payoffs cost more than the shear saves.
constexpr double strong_correlation = 0.8;

/// Puts `old` in the place of the leading state, which now starts from `start`.
void restate(AssetModel& asset, const Expr& old, double start) {
  std::vector<Expr> variables;
  for (std::size_t i = 0; i < asset.model.dimension(); ++i) variables.push_back(Expr::variable(i));
  variables[asset.leading_state] = old;
  substitute_states(asset.model, asset.asset, variables);
  std::vector<double> point = asset.model.initial.moments.mean;
  point[asset.leading_state] = start;
  asset.model.initial = point_law(point);
}

/// Rewrites a leading state that lives on (0, inf), and never reaches 0, as its logarithm.
AssetModel in_logarithm(AssetModel asset) {
  Model& model = asset.model;
  const std::size_t x = asset.leading_state;
  const Range& range = model.domain[x];
  if (range.lower.at != 0.0 || range.lower.noise_power != 2.0 ||
      range.upper.boundary != Boundary::open || model.initial.kind != InitialLaw::Kind::point) {
    return asset;
  }
  const Expr state = Expr::variable(x);
  for (Expr& noise : model.noise[x]) noise = noise / state;
  for (std::size_t j = 0; j < model.dimension(); ++j) {
    model.diffusion[x][j] = model.diffusion[x][j] / state;
    model.diffusion[j][x] = model.diffusion[j][x] / state;
  }
  model.drift[x] = model.drift[x] / state - 0.5 * model.diffusion[x][x];
  model.domain[x] = {};
  restate(asset, call(Function::exp, {state}), std::log(model.initial.moments.mean[x]));
  return asset;
}

}  // namespace

std::vector<double> helpful_shear(const AssetModel& given) {
  const AssetModel asset = in_logarithm(given);
  const Model& model = asset.model;
  const std::size_t x = asset.leading_state;
  const Range& range = model.domain[x];
  if (range.lower.boundary != Boundary::open || range.upper.boundary != Boundary::open ||
      model.initial.kind != InitialLaw::Kind::point || !jump_surfaces(model).empty()) {
    return {};
  }
  const ExprMatrix& a = model.diffusion;
  for (std::size_t j = 0; j < model.dimension(); ++j) {
    const Expr slope = a[x][j] / a[j][j];
    if (j == x || slope.depends_on_variables() || slope.depends_on_time()) continue;
    const double square =
        Program({slope * a[x][j] / a[x][x]}).at(model.start, model.initial.moments.mean)[0];
    if (!(std::sqrt(square) > strong_correlation)) continue;
    std::vector<double> slopes(model.dimension(), 0.0);
    slopes[j] = slope.constant().value_or(0.0);
    return slopes;
  }
  return {};
}

AssetModel sheared(AssetModel asset, const std::vector<double>& slopes) {
  if (!slopes.empty()) asset = in_logarithm(asset);
  Model& model = asset.model;
  const std::size_t x = asset.leading_state;
  for (std::size_t j = 0; j < slopes.size(); ++j) {
    if (slopes[j] == 0.0) continue;
    const auto subtract = [&](std::vector<Expr>& values) {
      values[x] = values[x] - slopes[j] * values[j];
    };
    subtract(model.drift);
    for (std::vector<Expr>& row : model.diffusion) subtract(row);
    for (ExprMatrix* matrix : {&model.noise, &model.diffusion}) {
      for (std::size_t k = 0; k < matrix->front().size(); ++k)
        (*matrix)[x][k] = (*matrix)[x][k] - slopes[j] * (*matrix)[j][k];
    }
    // What is left of the mixed term may be rounding alone, and would cost a stencil.
    const auto left = (model.diffusion[x][j] / model.diffusion[j][j]).constant();
    if (left && std::abs(*left) < 1e-13 * std::abs(slopes[j]))
      model.diffusion[x][j] = model.diffusion[j][x] = 0.0;

    const std::vector<double>& start = model.initial.moments.mean;
    restate(asset, Expr::variable(x) + slopes[j] * Expr::variable(j),
            start[x] - slopes[j] * start[j]);
  }
  return asset;
}

}  // namespace fisherflow
