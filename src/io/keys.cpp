// Holds a case file to its declared keys, and declares those that describe the problem.

#include "io/keys.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "io/case_geometry.hpp"

namespace fisherflow {
namespace {

// clang-format off
const std::vector<KeyTable> problem_keys = {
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

/// Those of a case that has no [model].
const std::vector<KeyTable> geometry_tables = [] {
  std::vector<KeyTable> tables;
  for (const auto declare : {flow_keys, spin_keys, spin_dynamics_keys, geodesic_keys, fit_keys}) {
    std::ranges::copy(declare(), std::back_inserter(tables));
  }
  return tables;
}();

const std::vector<KeyTable> key_tables = [] {
  std::vector<KeyTable> tables = problem_keys;
  for (const auto declare : {time_keys, grid_keys, family_keys, study_keys, sample_keys,
                             filter_keys, ensemble_keys, market_keys, sweep_keys}) {
    std::ranges::copy(declare(), std::back_inserter(tables));
  }
  std::ranges::copy(geometry_tables, std::back_inserter(tables));
  return tables;
}();

const KeyTable& declaration(std::string_view name) {
  return *std::ranges::find(key_tables, name, &KeyTable::name);
}

/// A key under the wrong header is likelier than a misspelling that is another table's key.
void reject_if_misplaced(const Value& value) {
  for (const KeyTable& table : key_tables) {
    // The many short keys of those tables would catch what are misspellings.
    if (std::ranges::count(geometry_tables, table.name, &KeyTable::name) > 0) continue;
    if (value.kind != Value::Kind::table && table.find(value.name) != nullptr) {
      value.reject(
          fmt::format("unknown key here; '{}' belongs under [{}]", value.name, table.name));
    }
  }
}

void collect_data_files(const Value& table, std::string_view top_name, std::vector<Value>& found) {
  for (const Value& entry : table.items) {
    const auto names_a_file = [&](const KeyTable& declared) {
      const Key* key = declared.top_name() == top_name ? declared.find(entry.name) : nullptr;
      return key != nullptr && key->type == file_name;
    };
    if (entry.as<std::string>() != nullptr && std::ranges::any_of(key_tables, names_a_file)) {
      found.push_back(entry);
    }
    collect_data_files(entry, top_name, found);
  }
}

}  // namespace

const Key* KeyTable::find(std::string_view key) const {
  const auto found = std::ranges::find(keys, key, &Key::name);
  return found == keys.end() ? nullptr : &*found;
}

Section::Section(Value table, std::string_view declared)
    : table_(std::move(table)), declared_(declared) {
  const KeyTable& known = declaration(declared_);
  for (const Value& entry : table_.entries()) {
    if (known.find(entry.name) != nullptr || known.find("NAME") != nullptr) continue;

    reject_if_misplaced(entry);
    std::vector<std::string> names;
    for (const Key& key : known.keys) names.emplace_back(key.name);
    entry.reject("unknown key" + suggest(entry.name, names));
  }
}

Section Section::of(const Value& root, std::string_view name) {
  const Value* table = root.find(name);
  return {table != nullptr ? *table : Value{.path = std::string(name), .origin = root.origin},
          name};
}

Value Section::get(std::string_view key) const {
  if (const Value* given = find(key)) return *given;
  const Key& declared = *declaration(declared_).find(key);
  if (declared.fallback.empty()) {
    table_.reject(fmt::format("'{}' is missing ({}: {})", key, declared.type, declared.help));
  }
  Value value = parse_document(fmt::format("v = {}", declared.fallback), "default").root.items[0];
  value.origin = table_.origin;
  value.path = fmt::format("{}.{}", table_.path, key);
  return value;
}

void check_tables(const Value& root) {
  std::vector<std::string> names;
  for (const KeyTable& table : key_tables) names.emplace_back(table.top_name());
  for (const Value& entry : root.items) {
    if (std::ranges::find(names, entry.name) != names.end()) continue;
    reject_if_misplaced(entry);
    if (entry.kind == Value::Kind::scalar) {
      entry.reject("a key must stand in a table; a name of your own belongs under [parameters]");
    }
    entry.reject("unknown table" + suggest(entry.name, names));
  }
  const auto is_geometry = [](const Value& entry) {
    return std::ranges::count(geometry_tables, entry.name, &KeyTable::top_name) > 0;
  };
  if (root.find("model") == nullptr && std::ranges::any_of(root.items, is_geometry)) {
    constexpr std::array<std::string_view, 5> shared{"parameters", "inputs", "time", "expectations",
                                                     "sweep"};
    for (const Value& entry : root.items) {
      if (!is_geometry(entry) && std::ranges::count(shared, entry.name) == 0)
        entry.reject("this table needs a [model]");
    }
    return;
  }
  for (const KeyTable& table : key_tables) {
    if (table.required && root.find(table.name) == nullptr) {
      root.reject(fmt::format("the table [{}] is missing", table.name));
    }
  }
  const auto stray = std::ranges::find_if(root.items, is_geometry);
  if (stray != root.items.end()) stray->reject("this table belongs in a case without [model]");
}

std::vector<std::filesystem::path> data_files(const Case& input) {
  std::vector<Value> names;
  for (const Value& table : input.source->root.items) collect_data_files(table, table.name, names);
  std::vector<std::filesystem::path> files;
  for (const Value& name : names) files.push_back(input.source->folder / name.text());
  return files;
}

std::string describe_case_keys() {
  std::string text =
      "A case file is TOML. Wherever a number or a count is expected, a formula in the\n"
      "parameters is accepted, in double quotes.\n";
  for (const KeyTable& table : key_tables) {
    text +=
        fmt::format("\n[{}]  {}{}\n", table.name, table.help, table.required ? " Required." : "");
    for (const Key& key : table.keys) {
      text += fmt::format("  {:<14} {}{}{}\n  {:<14}   {}\n", key.name, key.type,
                          key.fallback.empty() ? "" : ", default ", key.fallback, "", key.help);
    }
  }
  return text;
}

}  // namespace fisherflow
