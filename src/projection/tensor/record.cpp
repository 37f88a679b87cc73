#include "projection/tensor/record.hpp"

#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "projection/fixed/eigenfamily.hpp"
#include "projection/fixed/typed_family.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

using M = const TensorMember&;

/// Adds a dataset whose kth value at one time is `entry(member, k)`.
template <class Entry>
void add_series(Record& record, std::span<const FlowState> states, const std::string& name,
                std::vector<Dimension> inner, const Entry& entry) {
  record.datasets.push_back(series(
      name, states, std::move(inner),
      [&](const FlowState& s, std::size_t k) { return entry(dynamic_cast<M>(*s.density), k); }));
}

const BasisAxis& axis_of(M member, std::size_t i) { return member.setting().basis().axes[i]; }

/// A fixed family's normaliser is that of the density in the user's coordinates and statistics.
double log_normaliser(M member, std::size_t /*k*/) {
  const auto& fixed = member.setting().basis().fixed;
  if (!fixed) return member.log_normaliser();
  return member.log_normaliser() + std::log(member.frame().volume()) -
         fixed->recentred(member.theta())[0];
}

void add_members(Record& record, std::span<const FlowState> states, std::size_t d) {
  const Dimension state{"state", d};
  const auto add = [&](const std::string& name, std::vector<Dimension> inner, const auto& entry) {
    add_series(record, states, name, std::move(inner), entry);
  };
  add("log_normaliser", {}, log_normaliser);
  add("frame_origin", {state}, [](M m, std::size_t i) { return m.frame().origin[i]; });
  add("frame_matrix", {state, {"state_2", d}},
      [d](M m, std::size_t k) { return m.frame().matrix[k / d][k % d]; });
  add("span", {state},
      [](M m, std::size_t i) { return static_cast<std::int64_t>(axis_of(m, i).span); });
  for (const auto& [name, field] :
       {std::pair{"lower", &BasisAxis::lower}, std::pair{"upper", &BasisAxis::upper}}) {
    const auto end = [side = field](M m, std::size_t i) { return axis_of(m, i).*side; };
    add(std::string("absorbs_") + name, {state},
        [&](M m, std::size_t i) { return std::int64_t{end(m, i).absorbs ? 1 : 0}; });
    add(std::string("power_") + name, {state}, [&](M m, std::size_t i) { return end(m, i).power; });
  }
}

/// The least or greatest value of a state on the box.
double box_bound(M member, std::size_t state, bool upper) {
  const std::size_t d = member.setting().basis().dimension();
  Matrix corners(d, 4);
  for (std::size_t i = 0; i < d; ++i) {
    const BasisAxis& axis = axis_of(member, i);
    for (std::size_t n = 0; n < 4; ++n)
      corners(i, n) = (n >> i) % 2 == 0 ? axis.lower.at : axis.upper.at;
  }
  const bool is_circle = axis_of(member, state).span == Span::circle;
  const Matrix x = is_circle ? member.frame().to_chart(corners) : member.states(corners);
  return upper ? std::ranges::max(x.row(state)) : std::ranges::min(x.row(state));
}

/// A polynomial member's density in its centred variables, which keep their digits far from zero.
Expr polynomial_density(M member) {
  const FixedStatistics& fixed = *member.setting().basis().fixed;
  const auto& [centre, scale] = fixed.centring();
  Expr exponent = std::log(member.mass() / member.frame().volume()) - member.log_normaliser();
  for (std::size_t k = 0; k < fixed.size(); ++k) {
    Expr term = member.theta()[k];
    for (std::size_t i = 0; i < 2; ++i) {
      const auto order = static_cast<double>(fixed.family().powers[k][i]);
      if (order > 0.0) term = term * power((Expr::variable(i) - centre[i]) / scale[i], order);
    }
    exponent = exponent + term;
  }
  return call(Function::exp, {exponent + fixed.family().log_background.expr});
}

Basis tamed_basis(const Record& record, std::size_t output, const Chart& chart,
                  const MovingFrame& frame) {
  Basis basis{{},
              static_cast<std::size_t>(attribute<std::int64_t>(record, "degree")),
              attribute<double>(record, "reach"),
              attribute<std::int64_t>(record, "linear_tails") != 0};
  const auto spans = at_output<std::int64_t>(record, "span", output);
  for (std::size_t i = 0; i < spans.size(); ++i) {
    const auto& [lower, upper] = chart.domain[i];
    basis.axes.push_back(BasisAxis::spanning(static_cast<Span>(spans[i]), basis.reach,
                                             end_on(frame.matrix[i][i] > 0.0 ? lower : upper),
                                             end_on(upper)));
    if (!basis.axes.back().is_singular()) continue;
    basis.axes.back().lower.power = at_output(record, "power_lower", output)[i];
    basis.axes.back().upper.power = at_output(record, "power_upper", output)[i];
  }
  return basis;
}

MovingFrame read_frame(const Record& record, std::size_t output) {
  const Numbers origin = at_output(record, "frame_origin", output);
  const Numbers matrix = at_output(record, "frame_matrix", output);
  const std::size_t d = origin.size();
  MovingFrame frame;
  std::ranges::copy(origin, frame.origin.begin());
  for (std::size_t k = 0; k < matrix.size(); ++k) frame.matrix[k / d][k % d] = matrix[k];
  return frame;
}

}  // namespace

void add_chart(Record& record, const Chart& chart) {
  constexpr std::array names{"identity", "exponential", "softplus",
                             "logistic", "periodic",    "power"};
  const Dimension state{"state", chart.maps.size()};
  std::vector<std::string> kinds;
  for (const AxisMap& map : chart.maps) kinds.emplace_back(names.at(static_cast<int>(map.kind)));
  record.datasets.push_back({"chart", {state}, kinds});
  for (const auto& [name, field] :
       {std::pair{"chart_origin", &AxisMap::origin}, std::pair{"chart_scale", &AxisMap::scale},
        std::pair{"chart_power", &AxisMap::power}}) {
    Numbers values;
    for (const AxisMap& map : chart.maps) values.push_back(map.*field);
    record.datasets.push_back({name, {state}, values});
  }
}

void annotate_exponential(Record& record, const Chart& chart, const Resolution& resolution,
                          std::span<const FlowState> states) {
  record.attributes.insert(record.attributes.end(),
                           {{"reach", resolution.reach},

                            {"linear_tails", std::int64_t{resolution.linear_tails ? 1 : 0}},
                            {"nodes", static_cast<std::int64_t>(resolution.nodes)}});
  add_chart(record, chart);
  add_members(record, states, chart.maps.size());
}

void annotate_fixed(Record& record, const Model& model, const FixedFamily& family,
                    std::span<const FlowState> states) {
  const Dimension statistic{"statistic", family.statistics.size()};
  add_series(record, states, "frame_theta", {statistic},
             [](M m, std::size_t k) { return m.theta()[k]; });
  add_series(record, states, "frame_reach", {},
             [](M m, std::size_t) { return m.setting().basis().reach; });
  for (const bool upper : {false, true}) {
    add_series(record, states, upper ? "box_upper" : "box_lower", {{"state", model.dimension()}},
               [upper](M m, std::size_t i) { return box_bound(m, i, upper); });
  }
  if (find_named(record.attributes, "background") == nullptr) {
    record.attributes.push_back(
        {"background", to_string(call(Function::exp, {family.log_background.expr}), model.state)});
  }
  if (family.powers.empty()) return;
  std::vector<std::string> texts;
  for (const Formula& formula : family.statistics)
    texts.push_back(to_string(formula.expr, model.state));
  record.datasets.push_back({"statistics", {statistic}, texts});
  texts.clear();
  for (const FlowState& state : states) {
    const bool has_mass = state.density && state.density->mass() > 0.0;
    texts.push_back(
        has_mass ? to_string(polynomial_density(dynamic_cast<M>(*state.density)), model.state)
        : state.density ? "0"
                        : "");
  }
  record.datasets.push_back({"density_formula", {{"time", states.size()}}, texts});
}

Densities read_exponential(const Problem& problem, const FamilyOptions& family,
                           const Record& record) {
  const auto chart = std::make_shared<const Chart>(chart_of(problem, family));
  const Resolution resolution{
      .nodes = static_cast<std::size_t>(attribute<std::int64_t>(record, "nodes"))};
  std::optional<FixedFamily> fixed;
  if (const std::optional<EigenTables> tables = read_eigentables(record, problem.model)) {
    fixed = tabulated_family(problem.model, *tables);
  } else if (family.kind != FamilyKind::tamed) {
    fixed = typed_family(problem.model, family);
  }
  const Numbers& masses = values_of(record, "mass");
  Densities densities(masses.size());
  std::shared_ptr<const TensorSetting> setting;
  MovingFrame last_frame;
  for (std::size_t output = 0; output < masses.size(); ++output) {
    Numbers theta = at_output(record, fixed ? "frame_theta" : "theta", output);
    if (std::isnan(theta.front())) continue;
    const MovingFrame frame = read_frame(record, output);
    const auto lay_out = [&](const Basis& basis) {
      if (!setting || setting->basis() != basis)
        setting = std::make_shared<TensorSetting>(chart, basis, resolution.fine_nodes());
    };
    if (!fixed) {
      lay_out(tamed_basis(record, output, *chart, frame));
    } else if (const double reach = at_output(record, "frame_reach", output)[0];
               !setting || setting->basis().reach != reach || frame != last_frame) {
      lay_out(fixed_basis(*fixed, *chart, frame, reach));
    }
    last_frame = frame;
    densities[output] =
        std::make_shared<TensorMember>(setting, frame, std::move(theta), masses[output]);
  }
  return densities;
}

}  // namespace fisherflow
