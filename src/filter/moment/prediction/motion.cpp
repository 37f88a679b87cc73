#include "filter/moment/prediction/motion.hpp"

namespace fisherflow::moment {
namespace {

using Kind = AxisMap::Kind;

/// No formula is asked about a point nearer to an edge than this share of the chart's scale.
constexpr double least_distance = 1e-14;

bool moves_as_state(const AxisMap& map) {
  return map.kind == Kind::softplus || map.kind == Kind::logistic;
}

Expr log_of(const Expr& x) { return call(Function::log, {x}); }

Expr away_from_zero(const Expr& distance) {
  return call(Function::max, {distance, least_distance});
}

/// The state `x`, held within its edges.
Expr confined(const AxisMap& map, const Expr& x) {
  Expr distance = away_from_zero((x - map.origin) / map.scale);
  if (map.kind == Kind::logistic) distance = call(Function::min, {distance, 1.0 - least_distance});
  return map.origin + map.scale * distance;
}

/// As `AxisMap::coordinate`, after mirroring in the edges.
Expr coordinate_of(const AxisMap& map, const Expr& x) {
  const auto mirrored = [](const Expr& distance) {
    return away_from_zero(call(Function::abs, {distance}));
  };
  const Expr distance = (x - map.origin) / map.scale;
  if (map.kind == Kind::logistic)
    return log_of(mirrored(distance)) - log_of(mirrored(1.0 - distance));
  const Expr soft = power(mirrored(distance), 1.0 / map.power);
  return std::copysign(1.0, map.scale) * (soft + log_of(-call(Function::expm1, {-soft})));
}

/// The derivative of `formula` along `field`.
Expr along(const std::vector<Expr>& field, const Expr& formula) {
  Expr sum;
  for (std::size_t i = 0; i < field.size(); ++i) {
    sum = sum + field[i] * derivative(formula, Expr::variable(i));
  }
  return sum;
}

bool commute(const std::vector<Expr>& a, const std::vector<Expr>& b) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!(along(a, b[i]) - along(b, a[i])).is_zero()) return false;
  }
  return true;
}

}  // namespace

Motion::Motion(const Model& model, const Chart& chart) : diffusion(model.diffusion) {
  const std::size_t d = model.dimension();
  std::vector<Expr> state;  // x(w)
  std::vector<Expr> slopes;
  std::vector<Expr> inside;
  for (std::size_t i = 0; i < d; ++i) {
    const AxisMap& map = chart.maps[i];
    const Expr w = Expr::variable(i);
    const bool is_state = moves_as_state(map);
    differs |= is_state;
    state.push_back(is_state ? w : chart.state[i]);
    slopes.push_back(derivative(state[i], w));
    inside.push_back(is_state ? confined(map, w) : w);
    from_chart.push_back(is_state ? chart.state[i] : w);
    to_chart.push_back(is_state ? coordinate_of(map, w) : w);
  }
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      diffusion[i][j] = substitute(diffusion[i][j], state) / slopes[i] / slopes[j];
      noise_varies |= diffusion[i][j].depends_on_variables();
    }
    const Expr bend = derivative(slopes[i], Expr::variable(i));
    drift.push_back(substitute(model.drift[i], state) / slopes[i] -
                    0.5 * diffusion[i][i] * (bend / slopes[i]));
  }
  for (std::size_t j = 0; j < model.noise[0].size(); ++j) {
    std::vector<Expr> field;
    for (std::size_t i = 0; i < d; ++i)
      field.push_back(substitute(model.noise[i][j], state) / slopes[i]);
    if (std::ranges::all_of(field, &Expr::is_zero)) continue;
    ++noises;
    if (!noise_varies) continue;
    for (std::size_t i = 0; i < d; ++i) drift[i] = drift[i] - 0.5 * along(field, field[i]);
    for (const std::vector<Expr>& other : fields) fields_commute &= commute(field, other);
    fields.push_back(std::move(field));
  }
  for (Expr& formula : drift) formula = substitute(formula, inside);
  for (std::vector<Expr>& field : fields) {
    for (Expr& formula : field) formula = substitute(formula, inside);
  }
}

}  // namespace fisherflow::moment
