// Writes a member's record, and reads it back.
#include "projection/history.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <string_view>

#include "fisherflow/formula/parser.hpp"
#include "fisherflow/projection/project.hpp"
#include "projection/engine.hpp"
#include "projection/records.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

constexpr double unknown = std::numeric_limits<double>::quiet_NaN();
constexpr std::string_view failed = "failed: ";

constexpr std::array optional_numbers{std::pair{"q", &FamilyOptions::q},
                                      std::pair{"nu", &FamilyOptions::degrees_of_freedom},
                                      std::pair{"penalty", &FamilyOptions::penalty}};
constexpr std::array formula_lists{std::pair{"statistics", &FamilyOptions::statistics},
                                   std::pair{"components", &FamilyOptions::components}};

void add_absorption(Record& record, const Model& model, const History& history) {
  const std::vector<std::string> names = absorbing_side_names(model);
  if (names.empty()) return;
  Numbers absorbed;
  Numbers flux;
  for (const FlowState& state : history.states) {
    for (std::size_t k = 0; k < 2 * model.dimension(); ++k) {
      const Range& range = model.domain[k / 2];
      if ((k % 2 == 0 ? range.lower : range.upper).boundary != Boundary::absorbing) continue;
      absorbed.push_back(state.absorbed.empty() ? 0.0 : state.absorbed[k]);
      flux.push_back(state.flux.empty() ? 0.0 : state.flux[k]);
    }
  }
  const Dimension time{"time", history.states.size()};
  const Dimension side{"side", names.size()};
  record.datasets.push_back({"side", {side}, names});
  record.datasets.push_back({"absorbed", {time, side}, absorbed});
  record.datasets.push_back({"flux", {time, side}, flux});
  if (!history.summaries.empty() && std::isinf(history.summaries.back().time)) {
    const bool all_leave = history.summaries.back().mass < 1e-9;
    record.datasets.push_back(
        {"mean_exit_time", {}, Numbers{all_leave ? history.states.back().lifetime : unknown}});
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

void add_options(Record& record, const Model& model, const FamilyOptions& family) {
  std::vector<Attribute>& all = record.attributes;
  all.push_back({"kind", std::string(kind_name(family.kind))});
  all.push_back({"degree", static_cast<std::int64_t>(family.degree)});
  if (!family.label.empty()) all.push_back({"label", family.label});
  if (!family.theta.empty() || !family.eta.empty()) {
    all.push_back({"start", family.theta.empty() ? "eta" : "theta"});
  }
  if (family.background) {
    all.push_back({"background", to_string(family.background->expr, model.state)});
  }
  if (family.metric) {
    all.push_back({"metric", family.metric == FamilyMetric::fisher ? "fisher" : "moment"});
  }
  all.push_back(
      {"coordinates", family.coordinates == FamilyCoordinates::moment ? "moment" : "natural"});
  for (const auto& [name, field] : optional_numbers) {
    if (const std::optional<double>& value = family.*field) all.push_back({name, *value});
  }
  for (const auto& [name, field] : formula_lists) {
    std::vector<std::string> texts;
    for (const Formula& formula : family.*field)
      texts.push_back(to_string(formula.expr, model.state));
    if (!texts.empty()) record.datasets.push_back({name, {{"statistic", texts.size()}}, texts});
  }
}

/// All but the start and the switch for the designed drift.
FamilyOptions read_options(const Model& model, const Record& record) {
  Scope scope;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    scope.symbols.emplace(model.state[i], Expr::variable(i));
  }
  const auto text = [&](const char* name) {
    return find_named(record.attributes, name) != nullptr ? attribute<std::string>(record, name)
                                                          : std::string();
  };
  FamilyOptions family{
      .kind = kind_named(text("kind")),
      .degree = static_cast<std::size_t>(attribute<std::int64_t>(record, "degree")),
      .label = text("label")};
  if (!text("background").empty()) family.background = Formula{parse(text("background"), scope)};
  if (!text("metric").empty()) {
    family.metric = text("metric") == "fisher" ? FamilyMetric::fisher : FamilyMetric::moment;
  }
  if (text("coordinates") == "moment") family.coordinates = FamilyCoordinates::moment;
  for (const auto& [name, field] : optional_numbers) {
    if (find_named(record.attributes, name) == nullptr) continue;
    family.*field = attribute<double>(record, name);
  }
  for (const auto& [name, field] : formula_lists) {
    if (find_named(record.datasets, name) == nullptr) continue;
    for (const std::string& formula : values_of<std::string>(record, name)) {
      (family.*field).push_back({parse(formula, scope)});
    }
  }
  return family;
}

/// The densities of `family` from the first of `member`'s, for as long as both go on.
Densities follow_from_start(const Problem& problem, const FamilyOptions& family,
                            const Projection& member) {
  const std::unique_ptr<Flow> flow = make_flow(problem, family);
  for (Densities densities; !member.densities.empty(); densities.clear()) {
    try {
      flow->start_from(problem.model.start, member.densities.front()->quadrature());
      for (std::size_t k = 0; k < member.densities.size() && std::isfinite(problem.times[k]); ++k) {
        flow->advance_to(problem.times[k]);
        densities.push_back(flow->state().density);
      }
      return densities;
    } catch (const NumericalError& error) {
      if (!flow->remedy(error)) return densities;
    }
  }
  return {};
}

/// The L1 distance between two records' absorbed masses at one output. In the long run these are
/// all that is left to differ.
double absorbed_distance(const Record& first, const Record& second, std::size_t output) {
  if (find_named(first.datasets, "absorbed") == nullptr) return 0.0;
  const Numbers own = at_output(first, "absorbed", output);
  const Numbers other = at_output(second, "absorbed", output);
  double sum = 0.0;
  for (std::size_t side = 0; side < own.size(); ++side) sum += std::abs(own[side] - other[side]);
  return sum;
}

}  // namespace

Record history_record(const Problem& problem, const FamilyOptions& family, const History& history) {
  const Dimension statistic{"statistic", family_dimension(problem.model, family)};
  Record record = summary_record(member_name(family), problem, history.summaries);
  record.attributes = {
      {"status", history.failure.empty() ? "complete" : std::string(failed) + history.failure},
      {"dimension", static_cast<std::int64_t>(statistic.size)}};
  add_options(record, problem.model, family);
  using S = const FlowState&;
  const std::vector<FlowState>& states = history.states;
  record.datasets.insert(
      record.datasets.end(),
      {series("residual", states, {}, [](S s, std::size_t) { return s.residual; }),
       series("theta", states, {statistic}, [](S s, std::size_t k) { return s.theta.at(k); }),
       series("eta", states, {statistic}, [](S s, std::size_t k) { return s.eta.at(k); })});
  add_absorption(record, problem.model, history);
  return record;
}

Projection::Projection(const Problem& problem, const Record& record)
    : family(read_options(problem.model, record)),
      dimension(static_cast<std::size_t>(attribute<std::int64_t>(record, "dimension"))),
      compute_seconds(attribute<double>(record, "compute_seconds")),
      residuals(values_of(record, "residual")),
      densities(engine_for(problem.model, family).read(problem, family, record)) {
  const auto status = attribute<std::string>(record, "status");
  if (status.starts_with(failed)) failure = status.substr(failed.size());
  for (std::size_t output = 0; output < residuals.size(); ++output) {
    summaries.push_back(read_summary(problem, record, output));
  }
}

FamilyOptions reference_member(const FamilyOptions& family) {
  // Other kinds need not converge as they grow, so a rich tamed member stands for the truth.
  constexpr std::size_t rich_degree = 12;
  if (family.kind != FamilyKind::tamed) return {.degree = rich_degree};
  // Four more would gain too little on a high degree to show its error.
  const std::size_t more = std::max<std::size_t>(4, family.degree / 8 * 2);
  return {.degree = family.degree + more, .label = family.label, .penalty = family.penalty};
}

void add_error_estimate(const Problem& problem, Record& member, const Record& reference) {
  const Projection own(problem, member);
  const Projection finer(problem, reference);
  const bool has_own_start = find_named(member.attributes, "start") != nullptr;
  const Densities truths =
      has_own_start ? follow_from_start(problem, finer.family, own) : finer.densities;
  Numbers distances(own.densities.size(), unknown);
  for (std::size_t k = 0; k < std::min(distances.size(), truths.size()); ++k) {
    if (own.densities[k] && truths[k]) {
      distances[k] = l1_distance(*own.densities[k], *truths[k]);
      if (!has_own_start)
        distances[k] = std::max(distances[k], absorbed_distance(member, reference, k));
    } else if (!own.densities[k] && !truths[k]) {
      distances[k] = 0.0;
    }
  }
  member.datasets.push_back({"error_estimate", {{"time", distances.size()}}, distances});
}

}  // namespace fisherflow
