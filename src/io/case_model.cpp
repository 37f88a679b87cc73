#include "io/case_model.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fisherflow/io/case.hpp"
#include "io/keys.hpp"

namespace fisherflow {
namespace {

constexpr std::string_view per_state = "for each state";
constexpr std::string_view per_motion = "for each Brownian motion";

FormulaMatrix read_state_matrix(const Value& value, const Names& names) {
  const std::size_t states = names.states().size();
  return read_matrix(value, names, states, states, per_state, per_state);
}

void read_equation(const Section& section, const Names& names, ModelSpec& spec) {
  if (const Value* conductivity = section.find("conductivity")) {
    reject_beside(section, "conductivity", {"drift", "noise", "correlation", "calculus"});
    spec.conductivity = read_state_matrix(*conductivity, names);
    return;
  }
  const std::size_t states = names.states().size();
  spec.drift = read_vector(section.get("drift"), names, states, per_state);
  const Value noise = section.get("noise");
  const std::size_t motions = noise.items.empty() ? 1 : noise.items[0].one_or_many().size();
  if (motions == 0 || motions > max_states) {
    noise.items[0].reject_for(fmt::format("1 to {} formulas (one {})", max_states, per_motion));
  }
  spec.noise = read_matrix(noise, names, states, motions, per_state, per_motion);
  if (const Value* correlation = section.find("correlation")) {
    spec.correlation = read_matrix(*correlation, names, motions, motions, per_motion, per_motion);
  }
  spec.stratonovich = section.get("calculus").choice({"ito", "stratonovich"}) == 1;
}

Boundary read_boundary(const Value& value) {
  constexpr std::array kinds{Boundary::reflecting, Boundary::absorbing, Boundary::periodic};
  return kinds.at(value.choice({"reflecting", "absorbing", "periodic"}));
}

RangeSpec read_range(const Section& section, const Names& names) {
  const Value lower = section.get("lower");
  const Value upper = section.get("upper");
  const double from = names.extended_number(lower);
  const double to = names.extended_number(upper);
  if (from >= to) upper.reject(fmt::format("must be above lower = {}, and is {}", from, to));

  RangeSpec range;
  if (std::isfinite(from)) range.lower.at = names.formula(lower);
  if (std::isfinite(to)) range.upper.at = names.formula(upper);
  if (!range.lower.at && !range.upper.at) {
    if (const Value* boundary = section.find("boundary")) {
      boundary->reject("needs a finite 'lower' or 'upper'");
    }
    return range;
  }

  const Value boundary = section.get("boundary");
  const std::vector<Value> kinds = boundary.one_or_many();
  const bool has_both = range.lower.at && range.upper.at;
  if (kinds.size() != 1 && !(has_both && kinds.size() == 2)) {
    boundary.reject_for(has_both ? "one kind, or a pair [at lower, at upper]"
                                 : "one kind, as there is one bound");
  }
  if (range.lower.at) range.lower.boundary = read_boundary(kinds.front());
  if (range.upper.at) range.upper.boundary = read_boundary(kinds.back());
  if ((range.lower.boundary == Boundary::periodic) !=
      (range.upper.boundary == Boundary::periodic)) {
    boundary.reject("a periodic state needs both 'lower' and 'upper', and is periodic at both");
  }
  return range;
}

std::vector<RangeSpec> read_domain(const Value& root, const Names& names) {
  const std::vector<std::string>& states = names.states();
  std::vector<RangeSpec> domain(states.size());
  const Value* tables = root.find("domain");
  if (tables == nullptr) return domain;
  for (const Value& table : tables->entries()) {
    if (table.kind != Value::Kind::table) {
      table.reject(fmt::format("bounds belong under a state's name, as in [domain.{}]", states[0]));
    }
    const auto state = std::ranges::find(states, table.name);
    if (state == states.end()) table.reject("there is no such state" + suggest(table.name, states));
    domain[state - states.begin()] = read_range(Section(table, "domain.STATE"), names);
  }
  return domain;
}

InitialSpec read_initial(const Section& section, const Names& names) {
  if (section.find("fit") != nullptr) {
    reject_beside(section, "fit", {"mean", "covariance", "point", "density"});
    return {};  // The caller reads the file.
  }
  const std::size_t states = names.states().size();
  if (const Value* point = section.find("point")) {
    reject_beside(section, "point", {"mean", "covariance", "density"});
    return {.point = read_vector(*point, names, states, per_state)};
  }
  if (const Value* density = section.find("density")) {
    reject_beside(section, "density", {"mean", "covariance"});
    return {.density = names.formula(*density)};
  }
  if (section.table().items.empty()) {
    section.table().reject("give 'mean' and 'covariance', or 'point', or 'density'");
  }
  return {.mean = read_vector(section.get("mean"), names, states, per_state),
          .covariance = read_state_matrix(section.get("covariance"), names)};
}

}  // namespace

std::vector<Formula> read_vector(const Value& value, const Names& names, std::size_t size,
                                 std::string_view each) {
  const std::vector<Value> items = value.one_or_many();
  if (items.size() != size) value.reject_for(fmt::format("a list of {} (one {})", size, each));
  std::vector<Formula> formulas;
  for (const Value& item : items) formulas.push_back(names.formula(item));
  return formulas;
}

FormulaMatrix read_matrix(const Value& value, const Names& names, std::size_t rows,
                          std::size_t columns, std::string_view row, std::string_view column) {
  const std::vector<Value> items = value.one_or_many();
  if (items.size() != rows) {
    value.reject_for(fmt::format("a list of {} row{} (one {})", rows, rows == 1 ? "" : "s", row));
  }
  FormulaMatrix matrix;
  for (const Value& item : items) {
    // A flat list could mean a diagonal or a column.
    if (rows > 1 && item.kind != Value::Kind::list) {
      item.reject_for("a row in brackets, as in [[1, 0], [0, 1]]");
    }
    matrix.push_back(read_vector(item, names, columns, column));
  }
  return matrix;
}

void reject_beside(const Section& section, std::string_view chosen,
                   std::initializer_list<std::string_view> others) {
  for (const std::string_view key : others) {
    if (const Value* other = section.find(key)) {
      other->reject(fmt::format("cannot be given together with '{}'", chosen));
    }
  }
}

ModelSpec read_model_spec(const Value& root, const Names& names) {
  ModelSpec spec{.state = names.states()};
  read_equation(Section::of(root, "model"), names, spec);
  spec.domain = read_domain(root, names);
  spec.initial = read_initial(Section::of(root, "initial"), names);
  return spec;
}

}  // namespace fisherflow
