// The tables that pose a problem: the model, its domain, its start and the expectations.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "io/hdf5/stored_result.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_name_bytes = 200;
constexpr std::string_view per_state = "for each state";
constexpr std::string_view per_motion = "for each Brownian motion";

FormulaMatrix read_state_matrix(const Value& value, const Names& names) {
  const std::size_t states = names.states().size();
  return read_matrix(value, names, states, states, per_state, per_state);
}

void read_equation(const Section& section, const Names& names, ModelSpec& spec) {
  if (const Value* conductivity =
          section.find_instead("conductivity", {"drift", "noise", "correlation", "calculus"})) {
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

Formula read_fitted_start(const Value& file, const std::filesystem::path& folder,
                          std::size_t states) {
  const std::filesystem::path path = file.file(folder);
  try {
    const StoredFit fit = read_stored_fit(path);
    if (fit.variables.size() != states)
      throw InputError(fmt::format("the fit has {} variables, and the model {} states",
                                   fit.variables.size(), states));
    Scope scope;
    Expr inside = 1.0;
    for (std::size_t i = 0; i < states; ++i) {
      // Outside its support a formula may be undefined, so it is not asked there.
      Expr x = Expr::variable(i);
      const auto [lower, upper, is_discrete] = fit.supports[i];
      for (const auto& [bound, sign] : {std::pair(lower, 1.0), std::pair(upper, -1.0)}) {
        if (std::isinf(bound)) continue;
        const Expr depth = sign * (Expr::variable(i) - bound);
        inside = inside * call(Function::step, {depth});
        x = call(sign > 0.0 ? Function::max : Function::min,
                 {x, bound + sign * std::max(1e-100, 1e-16 * std::abs(bound))});
      }
      scope.symbols.emplace(fit.variables[i], x);
    }
    return {inside * parse(fit.density, scope), file.place()};
  } catch (const InputError& error) {
    file.reject(error.what());
  }
}

InitialSpec read_initial(const CaseSource& source) {
  const Section section = Section::of(source.root, "initial");
  const Names& names = source.names;
  const std::size_t states = names.states().size();
  if (const Value* fit = section.find_instead("fit", {"mean", "covariance", "point", "density"})) {
    return {.density = read_fitted_start(*fit, source.folder, states)};
  }
  if (const Value* point = section.find_instead("point", {"mean", "covariance", "density"})) {
    return {.point = read_vector(*point, names, states, per_state)};
  }
  if (const Value* density = section.find_instead("density", {"mean", "covariance"})) {
    return {.density = names.formula(*density)};
  }
  if (section.table().items.empty()) {
    section.table().reject("give 'mean' and 'covariance', or 'point', or 'density'");
  }
  return {.mean = read_vector(section.get("mean"), names, states, per_state),
          .covariance = read_state_matrix(section.get("covariance"), names)};
}

}  // namespace

std::vector<KeyTable> model_keys() {
  // clang-format off
return {
  {"parameters", "Names for use in any formula.", {
    {"NAME", "number", "", "may be a formula in other parameters"}}},
  {"inputs.NAME", "Data that formulas call as NAME(...).", {
    {"file", file_name, "", "a CSV file, relative to the case file"},
    {"axes", "list of text", "", "the one or two columns that are the arguments"},
    {"column", "text", "", "the column of values"},
    {"interpolation", "text", R"("linear")", R"("hold", "linear" or "cubic")"}}},
  {"model", "dX = drift dt + noise dW, or dp/dt = div(conductivity grad p).", {
    {"state", "list of names", "", "the components of X"},
    {"drift", "list of formulas", "", "one for each state"},
    {"noise", "matrix of formulas", "", "a row for each state, a column for each Brownian motion"},
    {"correlation", "matrix of formulas", "", "of the Brownian motions; without it they are independent"},
    {"calculus", "text", R"("ito")", R"("ito" or "stratonovich")"},
    {"conductivity", "matrix of formulas", "", "in place of drift and noise"}}, true},
  {"domain.STATE", "Bounds of one state; without them it has the whole line.", {
    {"lower", "number", "-inf", "the lower bound"},
    {"upper", "number", "inf", "the upper bound"},
    {"boundary", "text, or a pair", "", R"("reflecting", "absorbing" or "periodic"; or [at lower, at upper])"}}},
  {"initial", "The law at the start: mean and covariance, or point, or density, or fit.", {
    {"mean", "list of numbers", "", "of a Gaussian"},
    {"covariance", "matrix of numbers", "", "of that Gaussian; positive definite"},
    {"point", "list of numbers", "", "all mass starts here"},
    {"density", "formula", "", "any positive multiple of the density"},
    {"fit", file_name, "", "a result of fit, whose variables are the states in order"}}, true},
  {"expectations", "Integrals of a formula times the density, at every output time.", {
    {"NAME", "formula", "", "in the state and t"}}},
  };
  // clang-format on
}

ModelSpec read_model_spec(const CaseSource& source) {
  ModelSpec spec{.state = source.names.states()};
  read_equation(Section::of(source.root, "model"), source.names, spec);
  spec.domain = read_domain(source.root, source.names);
  spec.initial = read_initial(source);
  return spec;
}

std::vector<Value> expectation_entries(const CaseSource& source) {
  const Section section = Section::of(source.root, "expectations");
  if (section.table().items.size() > max_expectations) {
    section.table().reject(fmt::format("there may be at most {} expectations", max_expectations));
  }
  for (const Value& entry : section.table().items) {
    const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == '\x7f'; };
    if (entry.name.empty() || entry.name.size() > max_name_bytes ||
        std::ranges::any_of(entry.name, is_control)) {
      entry.reject(fmt::format("a name needs 1 to {} printable characters", max_name_bytes));
    }
    if (entry.name == "time") entry.reject("the result keeps 'time' for the times; rename this");
  }
  return section.table().items;
}

std::vector<Expectation> read_expectations(const CaseSource& source) {
  std::vector<Expectation> expectations;
  for (const Value& entry : expectation_entries(source)) {
    Formula formula = source.names.formula(entry);
    formula.expr = bind_parameters(formula.expr, source.names.parameters());
    expectations.push_back({entry.name, formula});
  }
  return expectations;
}

}  // namespace fisherflow
