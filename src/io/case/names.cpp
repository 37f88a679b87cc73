#include "io/case/names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/io/case.hpp"
#include "fisherflow/io/input_table.hpp"
#include "io/case/keys.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {

Names::Names(const Value& root, const std::filesystem::path& folder) {
  if (root.find("model") != nullptr) define_states(Section::of(root, "model").get("state"));
  if (const Value* inputs = root.find("inputs")) {
    for (const Value& table : inputs->entries()) define_input(table, root, folder);
  }
  const Value table = Section::of(root, "parameters").table();
  if (table.items.size() > max_parameters) {
    table.reject(fmt::format("there may be at most {} parameters", max_parameters));
  }
  for (const Value& entry : table.items) claim(entry.name, entry);
  std::vector<std::string> chain;
  for (const Value& entry : table.items) define_parameter(entry, table, chain);
}

void Names::claim(const std::string& name, const Value& where) {
  if (!is_name(name)) {
    where.reject(fmt::format(
        "'{}' is not a name: use letters, digits and _, and do not start with a digit", name));
  }
  if (is_reserved(name)) where.reject(fmt::format("'{}' is built in; choose another name", name));
  const auto [first, is_new] = places_.emplace(name, where.place());
  if (!is_new) where.reject(fmt::format("'{}' is defined twice; see {}", name, first->second));
}

void Names::define(const std::string& name, const Expr& meaning, const Value& where) {
  claim(name, where);
  scope_.symbols.emplace(name, meaning);
}

void Names::define_states(const Value& list) {
  const std::vector<Value> items = list.one_or_many();
  if (items.empty() || items.size() > max_states) {
    list.reject_for(fmt::format("1 to {} names", max_states));
  }
  for (const Value& item : items) {
    define(item.text(), Expr::variable(states_.size()), item);
    states_.push_back(item.text());
  }
}

void Names::define_input(const Value& table, const Value& root,
                         const std::filesystem::path& folder) {
  const Section section(table, "inputs.NAME");
  claim(table.name, table);
  const Value axes = section.get("axes");
  std::vector<std::string> columns;
  for (const Value& axis : axes.one_or_many()) columns.push_back(axis.text());
  if (columns.empty() || columns.size() > 2) axes.reject_for("one or two column names");
  const InputTableSpec spec{
      table.name,
      section.get("file").file(folder),
      columns,
      section.get("column").text(),
      static_cast<Interpolation>(section.get("interpolation").choice({"hold", "linear", "cubic"})),
      [&] { return read_calendar(root, folder); }};
  try {
    scope_.tables.emplace(table.name, read_input_table(spec));
  } catch (const InputError& error) {
    table.reject(error.what());
  }
}

void Names::define_parameter(const Value& entry, const Value& table,
                             std::vector<std::string>& chain) {
  if (scope_.symbols.contains(entry.name)) return;
  if (const auto start = std::ranges::find(chain, entry.name); start != chain.end()) {
    entry.reject(fmt::format("is defined by itself: {} -> {}",
                             fmt::join(start, chain.end(), " -> "), entry.name));
  }
  // Those that it uses come first.
  chain.push_back(entry.name);
  const auto* text = entry.as<std::string>();
  for (const std::string& name : names_in(text != nullptr ? *text : "")) {
    if (const Value* used = table.find(name)) define_parameter(*used, table, chain);
  }
  chain.pop_back();

  const double value = finite_number(entry);
  Expr definition = formula(entry).expr;
  if (definition.constant()) {
    definition = Expr::parameter(parameters_.size());
    parameter_names_.push_back(entry.name);
    parameters_.push_back(value);
  }
  scope_.symbols.emplace(entry.name, definition);
}

Formula Names::formula(const Value& value) const {
  if (const auto* whole = value.as<std::int64_t>()) {
    return {static_cast<double>(*whole), value.place()};
  }
  if (const auto* real = value.as<double>(); real != nullptr && std::isfinite(*real)) {
    return {*real, value.place()};
  }
  if (value.as<std::string>() == nullptr) value.reject_for("a finite number or a formula");
  try {
    return {parse(value.text(), scope_), value.place()};
  } catch (const InputError& error) {
    value.reject(error.what());
  }
}

Expr Names::static_formula(const Value& value) const {
  Expr bound = bind_parameters(formula(value).expr, parameters_);
  if (bound.depends_on_time()) value.reject("this cannot depend on t");
  return bound;
}

double Names::extended_number(const Value& value) const {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (const auto* real = value.as<double>(); real != nullptr && std::isinf(*real)) return *real;
  if (const auto* text = value.as<std::string>(); text != nullptr && !places_.contains("inf")) {
    if (*text == "inf" || *text == "+inf") return infinity;
    if (*text == "-inf") return -infinity;
    const std::vector<std::string> used = names_in(*text);
    constexpr std::array others{"Inf", "infinity", "Infinity", "infty", "oo", "\u221e"};
    if (used.size() == 1 && std::ranges::count(others, used[0]) > 0 && !places_.contains(used[0])) {
      value.reject("write infinity as inf");
    }
  }
  return finite_number(value);
}

double Names::finite_number(const Value& value) const {
  const double result = number(formula(value), parameters_);
  if (!std::isfinite(result)) value.reject_for("a finite number");
  return result;
}

double Names::positive_number(const Value& value) const {
  const double result = finite_number(value);
  if (result <= 0.0) value.reject_for("a positive number");
  return result;
}

std::size_t Names::count(const Value& value, std::size_t least, std::size_t most) const {
  const double result = finite_number(value);
  if (result != std::floor(result) || result < static_cast<double>(least) ||
      result > static_cast<double>(most)) {
    value.reject_for(fmt::format("a whole number from {} to {}", least, most));
  }
  // A double would round a large seed.
  const auto* whole = value.as<std::int64_t>();
  return whole != nullptr ? static_cast<std::size_t>(*whole) : static_cast<std::size_t>(result);
}

}  // namespace fisherflow
