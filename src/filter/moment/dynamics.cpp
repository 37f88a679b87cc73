#include "filter/moment/dynamics.hpp"

#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/time_spans.hpp"

namespace fisherflow::moment {
namespace {

/// The derivative of `formula` along `field`.
Expr along(const std::vector<Expr>& field, const Expr& formula) {
  Expr sum;
  for (std::size_t i = 0; i < field.size(); ++i) {
    sum = sum + field[i] * derivative(formula, Expr::variable(i));
  }
  return sum;
}

std::vector<double> stops_of(const Problem& signal) {
  // Spans between so many breaks are too short to be worth searching for pulses.
  constexpr std::size_t many_breaks = 64;
  const Model& model = signal.model;
  const double end = signal.times.back();
  if (model.breaks.size() > many_breaks || !std::isfinite(end) || end <= model.start) {
    return model.breaks;
  }
  std::vector<double> stops = time_spans(model, model.start, end);
  stops.pop_back();
  return stops;
}

}  // namespace

bool has_jump(const Expr& formula) {
  return std::ranges::any_of(parts_of(formula), [](const Expr& part) {
    const Function function = part.node().function;
    return part.node().kind == ExprNode::Kind::call && part.depends_on_variables() &&
           (function == Function::step || function == Function::sign || function == Function::floor);
  });
}

bool is_affine(const Expr& formula, std::size_t states) {
  for (std::size_t i = 0; i < states; ++i) {
    if (derivative(formula, Expr::variable(i)).depends_on_variables()) return false;
  }
  return std::ranges::none_of(switches(formula), &Expr::depends_on_variables);
}

Dynamics::Dynamics(const Problem& signal)
    : states(signal.model.dimension()),
      chart(make_chart(signal.model, signal.times.back() - signal.model.start)),
      is_charted(std::ranges::any_of(
          chart.maps, [](const AxisMap& map) { return map.kind != AxisMap::Kind::identity; })),
      stops(stops_of(signal)) {
  const ExprMatrix& noise = signal.model.noise;
  for (std::size_t j = 0; j < noise[0].size(); ++j) {
    std::vector<Expr> field;
    for (std::size_t i = 0; i < states; ++i) {
      field.push_back(substitute(noise[i][j], chart.state) /
                      derivative(chart.state[i], Expr::variable(i)));
    }
    if (!std::ranges::all_of(field, &Expr::is_zero)) fields.push_back(std::move(field));
  }
  noise_varies = std::ranges::any_of(chart.diffusion, [](const std::vector<Expr>& row) {
    return std::ranges::any_of(row, &Expr::depends_on_variables);
  });
  is_linear = !noise_varies &&
              std::ranges::all_of(chart.drift, [&](const Expr& f) { return is_affine(f, states); });
}

double Dynamics::span_end(double from, double to) const {
  if (stops.empty()) return to;
  // A stop within rounding of either end is that end.
  const double slack = 1e-14 * std::max(std::abs(from), std::abs(to));
  const auto next = std::ranges::upper_bound(stops, from + slack);
  return next != stops.end() && *next < to - slack ? *next : to;
}

std::vector<Expr> Dynamics::stratonovich_drift() const {
  std::vector<Expr> drift = chart.drift;
  if (!noise_varies) return drift;
  for (const std::vector<Expr>& field : fields) {
    for (std::size_t i = 0; i < states; ++i) drift[i] = drift[i] - 0.5 * along(field, field[i]);
  }
  return drift;
}

bool Dynamics::fields_commute() const {
  for (std::size_t j = 0; j < fields.size(); ++j) {
    for (std::size_t k = 0; k < j; ++k) {
      for (std::size_t i = 0; i < states; ++i) {
        const Expr bracket = along(fields[j], fields[k][i]) - along(fields[k], fields[j][i]);
        if (!bracket.is_zero()) return false;
      }
    }
  }
  return true;
}

std::vector<bool> Dynamics::stirred_states() const {
  std::vector<bool> stirred(states);
  for (std::size_t round = 0; round < states; ++round) {
    for (std::size_t i = 0; i < states; ++i) {
      if (!chart.diffusion[i][i].is_zero()) stirred[i] = true;
      for (std::size_t j = 0; j < states; ++j) {
        if (stirred[j] && chart.drift[i].depends_on(j)) stirred[i] = true;
      }
    }
  }
  return stirred;
}

}  // namespace fisherflow::moment
