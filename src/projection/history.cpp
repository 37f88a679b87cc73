// Writes a member's record, and reads it back.
#include "projection/history.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string_view>

#include "fisherflow/projection/project.hpp"
#include "projection/measure.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;
using Integers = std::vector<std::int64_t>;

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
constexpr std::string_view failed = "failed: ";

template <class Item>
const Item& named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  if (found == items.end()) throw std::invalid_argument("the record has no " + std::string(name));
  return *found;
}

template <class Value>
Value attribute(const Record& record, std::string_view name) {
  return std::get<Value>(named(record.attributes, name).value);
}

/// A dataset's values at one output time.
template <class Values = Numbers>
Values at_output(const Record& record, std::string_view name, std::size_t output) {
  const Dataset& dataset = named(record.datasets, name);
  const Values& all = std::get<Values>(dataset.values);
  const std::size_t count = all.size() / dataset.dimensions.front().size;
  return {all.data() + output * count, all.data() + (output + 1) * count};
}

/// A dataset over time and `inner`. `entry(snapshot, k)` gives the kth value at one time.
template <class Entry>
Dataset series(std::string name, const History& history, std::vector<Dimension> inner,
               const Entry& entry) {
  using Value = decltype(entry(Snapshot{}, 0));
  std::size_t count = 1;
  for (const Dimension& dimension : inner) count *= dimension.size;
  std::vector<Value> values;
  for (const Snapshot& snapshot : history.snapshots) {
    for (std::size_t k = 0; k < count; ++k) {
      values.push_back(snapshot.density ? entry(snapshot, k)
                                        : std::numeric_limits<Value>::quiet_NaN());
    }
  }
  inner.insert(inner.begin(), {"time", history.snapshots.size()});
  return {std::move(name), std::move(inner), std::move(values)};
}

void add_densities(Record& record, const History& history, std::size_t d) {
  const Dimension state{"state", d};
  const Dimension statistic{"statistic", Basis::count_statistics(d, history.resolution.degree)};
  const auto add = [&](const char* name, std::vector<Dimension> inner, const auto& entry) {
    record.datasets.push_back(series(name, history, std::move(inner), entry));
  };
  const auto add_axes = [&](const char* name, auto field) {
    add(name, {state}, [field](const Snapshot& s, std::size_t i) {
      return static_cast<std::int64_t>(s.density->setting().basis().axes[i].*field);
    });
  };
  using S = const Snapshot&;
  add("residual", {}, [](S s, std::size_t) { return s.residual; });
  add("theta", {statistic}, [](S s, std::size_t k) { return s.density->theta()[k]; });
  add("eta", {statistic}, [](S s, std::size_t k) { return s.eta[k]; });
  add("log_normaliser", {}, [](S s, std::size_t) { return s.density->log_normaliser(); });
  add("frame_origin", {state}, [](S s, std::size_t i) { return s.density->frame().origin[i]; });
  add("frame_matrix", {state, {"state_2", d}},
      [d](S s, std::size_t k) { return s.density->frame().matrix[k / d][k % d]; });
  add_axes("span", &BasisAxis::span);
  add_axes("absorbs_lower", &BasisAxis::absorbs_lower);
  add_axes("absorbs_upper", &BasisAxis::absorbs_upper);
}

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

void add_absorption(Record& record, const Model& model, const History& history) {
  const std::vector<std::string> names = absorbing_side_names(model);
  if (names.empty()) return;
  Numbers absorbed;
  Numbers flux;
  for (const Snapshot& snapshot : history.snapshots) {
    for (std::size_t k = 0; k < 2 * model.dimension(); ++k) {
      const Range& range = model.domain[k / 2];
      if ((k % 2 == 0 ? range.lower : range.upper).boundary != Boundary::absorbing) continue;
      absorbed.push_back(snapshot.budget.absorbed[k]);
      flux.push_back(snapshot.flux[k]);
    }
  }
  const Dimension time{"time", history.snapshots.size()};
  const Dimension side{"side", names.size()};
  record.datasets.push_back({"side", {side}, names});
  record.datasets.push_back({"absorbed", {time, side}, absorbed});
  record.datasets.push_back({"flux", {time, side}, flux});
  if (!history.summaries.empty() && std::isinf(history.summaries.back().time)) {
    const bool all_leave = history.summaries.back().mass < 1e-9;
    record.datasets.push_back(
        {"mean_exit_time",
         {},
         Numbers{all_leave ? history.snapshots.back().budget.lifetime : unknown}});
  }
}

Summary read_summary(const Problem& problem, const Record& record, std::size_t output) {
  const std::size_t d = problem.model.dimension();
  Summary summary{at_output(record, "time", output)[0],
                  at_output(record, "mass", output)[0],
                  {at_output(record, "mean", output), Matrix(d, d)}};
  std::ranges::copy(at_output(record, "covariance", output),
                    summary.moments.covariance.values().begin());
  for (const Expectation& wanted : problem.expectations) {
    summary.expectations.push_back(
        at_output(named(record.groups, "expectations"), wanted.name, output)[0]);
  }
  return summary;
}

Basis read_basis(const Record& record, std::size_t output) {
  Basis basis{{},
              static_cast<std::size_t>(attribute<std::int64_t>(record, "degree")),
              attribute<double>(record, "reach"),
              attribute<std::int64_t>(record, "linear_tails") != 0};
  const auto spans = at_output<Integers>(record, "span", output);
  for (std::size_t i = 0; i < spans.size(); ++i) {
    basis.axes.push_back({static_cast<Span>(spans[i]),
                          at_output<Integers>(record, "absorbs_lower", output)[i] != 0,
                          at_output<Integers>(record, "absorbs_upper", output)[i] != 0});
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

double horizon_of(const Problem& problem) { return problem.times.back() - problem.model.start; }

Record history_record(const Problem& problem, const FamilyOptions& family, const Chart& chart,
                      const History& history) {
  const auto integer = [](std::size_t value) { return static_cast<std::int64_t>(value); };
  Record record = summary_record(member_name(family), problem, history.summaries);
  record.attributes = {
      {"status", history.failure.empty() ? "complete" : std::string(failed) + history.failure},
      {"compute_seconds", history.seconds},
      {"kind", "tamed"},
      {"degree", integer(family.degree)},
      {"dimension", integer(family_dimension(problem.model, family))},
      {"reach", history.resolution.reach},
      {"linear_tails", integer(history.resolution.linear_tails ? 1 : 0)},
      {"nodes", integer(history.resolution.nodes)},
      {"evaluations", integer(history.evaluations)}};
  add_chart(record, chart);
  add_densities(record, history, problem.model.dimension());
  add_absorption(record, problem.model, history);
  return record;
}

Projection::Projection(const Problem& problem, const Record& record)
    : family{.degree = static_cast<std::size_t>(attribute<std::int64_t>(record, "degree"))},
      dimension(family_dimension(problem.model, family)),
      compute_seconds(attribute<double>(record, "compute_seconds")),
      residuals(std::get<Numbers>(named(record.datasets, "residual").values)) {
  const auto status = attribute<std::string>(record, "status");
  if (status.starts_with(failed)) failure = status.substr(failed.size());
  const auto chart = std::make_shared<const Chart>(make_chart(problem.model, horizon_of(problem)));
  const Resolution resolution{
      .nodes = static_cast<std::size_t>(attribute<std::int64_t>(record, "nodes"))};
  std::shared_ptr<const Setting> setting;
  for (std::size_t output = 0; output < residuals.size(); ++output) {
    summaries.push_back(read_summary(problem, record, output));
    Numbers theta = at_output(record, "theta", output);
    densities.emplace_back();
    if (std::isnan(theta.front())) continue;
    if (const Basis basis = read_basis(record, output); !setting || setting->basis() != basis) {
      setting = std::make_shared<Setting>(chart, basis, resolution.fine_nodes());
    }
    densities.back() = std::make_shared<Member>(setting, read_frame(record, output),
                                                std::move(theta), summaries.back().mass);
  }
}

FamilyOptions reference_member(const FamilyOptions& family) {
  return {family.kind, family.degree + 4};
}

void add_error_estimate(const Problem& problem, Record& member, const Record& reference) {
  const Projection own(problem, member);
  const Projection finer(problem, reference);
  Numbers distances(own.densities.size(), unknown);
  for (std::size_t k = 0; k < std::min(distances.size(), finer.densities.size()); ++k) {
    distances[k] = own.densities[k] ? l1_distance(static_cast<const Member&>(*own.densities[k]),
                                                  static_cast<const Member&>(*finer.densities[k]))
                                    : 0.0;
  }
  member.datasets.push_back({"error_estimate", {{"time", distances.size()}}, distances});
}

}  // namespace fisherflow
