#include "filter/moment/prediction/dynamics.hpp"

#include "fisherflow/formula/affine.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/time_spans.hpp"

namespace fisherflow::moment {
namespace {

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
           (function == Function::step || function == Function::sign ||
            function == Function::floor);
  });
}

Dynamics::Dynamics(const Problem& signal)
    : states(signal.model.dimension()),
      chart(make_chart(signal.model, signal.times.back() - signal.model.start)),
      is_charted(std::ranges::any_of(
          chart.maps, [](const AxisMap& map) { return map.kind != AxisMap::Kind::identity; })),
      stops(stops_of(signal)) {
  const bool noise_varies = std::ranges::any_of(chart.diffusion, [](const std::vector<Expr>& row) {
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

}  // namespace fisherflow::moment
