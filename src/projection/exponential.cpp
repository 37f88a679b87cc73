#include "projection/exponential.hpp"

#include <array>
#include <cmath>
#include <utility>

#include "projection/records.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

void add_members(Record& record, std::span<const FlowState> states, std::size_t d) {
  const Dimension state{"state", d};
  const auto add = [&](const char* name, std::vector<Dimension> inner, const auto& entry) {
    record.datasets.push_back(
        series(name, states, std::move(inner), [&](const FlowState& s, std::size_t k) {
          return entry(dynamic_cast<const Member&>(*s.density), k);
        }));
  };
  using M = const Member&;
  const auto add_axes = [&](const char* name, auto field) {
    add(name, {state}, [field](M m, std::size_t i) {
      return static_cast<std::int64_t>(m.setting().basis().axes[i].*field);
    });
  };
  add("log_normaliser", {}, [](M m, std::size_t) { return m.log_normaliser(); });
  add("frame_origin", {state}, [](M m, std::size_t i) { return m.frame().origin[i]; });
  add("frame_matrix", {state, {"state_2", d}},
      [d](M m, std::size_t k) { return m.frame().matrix[k / d][k % d]; });
  add_axes("span", &BasisAxis::span);
  add_axes("absorbs_lower", &BasisAxis::absorbs_lower);
  add_axes("absorbs_upper", &BasisAxis::absorbs_upper);
}

Basis read_basis(const Record& record, std::size_t output) {
  Basis basis{{},
              static_cast<std::size_t>(attribute<std::int64_t>(record, "degree")),
              attribute<double>(record, "reach"),
              attribute<std::int64_t>(record, "linear_tails") != 0};
  const auto spans = at_output<std::int64_t>(record, "span", output);
  for (std::size_t i = 0; i < spans.size(); ++i) {
    basis.axes.push_back({static_cast<Span>(spans[i]),
                          at_output<std::int64_t>(record, "absorbs_lower", output)[i] != 0,
                          at_output<std::int64_t>(record, "absorbs_upper", output)[i] != 0});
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
  constexpr std::array names{"identity", "exponential", "softplus", "logistic", "periodic"};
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

Densities read_exponential(const Problem& problem, const FamilyOptions& /*family*/,
                           const Record& record) {
  const auto chart = std::make_shared<const Chart>(chart_of(problem));
  const Resolution resolution{
      .nodes = static_cast<std::size_t>(attribute<std::int64_t>(record, "nodes"))};
  const Numbers& masses = values_of(record, "mass");
  Densities densities(masses.size());
  std::shared_ptr<const Setting> setting;
  for (std::size_t output = 0; output < masses.size(); ++output) {
    Numbers theta = at_output(record, "theta", output);
    if (std::isnan(theta.front())) continue;
    if (const Basis basis = read_basis(record, output); !setting || setting->basis() != basis) {
      setting = std::make_shared<Setting>(chart, basis, resolution.fine_nodes());
    }
    densities[output] = std::make_shared<Member>(setting, read_frame(record, output),
                                                 std::move(theta), masses[output]);
  }
  return densities;
}

}  // namespace fisherflow
