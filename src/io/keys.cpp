// Every table and key of a case file is declared here, once.

#include "io/keys.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fisherflow/io/case.hpp"

namespace fisherflow {
namespace {

struct Key {
  std::string_view name;
  std::string_view type;
  std::string_view fallback;  ///< The default, in TOML; empty if there is none.
  std::string_view help;
};

struct KeyTable {
  std::string_view name;
  std::string_view help;
  std::vector<Key> keys;
  bool required = false;

  [[nodiscard]] std::string_view top_name() const { return name.substr(0, name.find('.')); }

  [[nodiscard]] const Key* find(std::string_view key) const {
    const auto found = std::ranges::find(keys, key, &Key::name);
    return found == keys.end() ? nullptr : &*found;
  }
};

// clang-format off
const std::vector<KeyTable> key_tables = {
  {"parameters", "Names for use in any formula.", {
    {"NAME", "number", "", "may be a formula in other parameters"}}},
  {"inputs.NAME", "Data that formulas call as NAME(...).", {
    {"file", "text", "", "a CSV file, relative to the case file"},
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
  {"initial", "The law at the start: mean and covariance, or point, or density.", {
    {"mean", "list of numbers", "", "of a Gaussian"},
    {"covariance", "matrix of numbers", "", "of that Gaussian; positive definite"},
    {"point", "list of numbers", "", "all mass starts here"},
    {"density", "formula", "", "any positive multiple of the density"}}, true},
  {"time", "The horizon and the output times.", {
    {"start", "number", "0", "the time of the initial law"},
    {"end", "number", "", "the last time; inf for the stationary density"},
    {"outputs", "count, or list of numbers", "20", "equal intervals, or times; start and end are always written"}}, true},
  {"expectations", "Integrals of a formula times the density, at every output time.", {
    {"NAME", "formula", "", "in the state and t"}}},
  {"grid", "For solve and study.", {
    {"tolerance", "number", "1e-6", "bound on the L1 error at each output time"},
    {"points", "list of counts", "", "fixes the points on each axis; the error is then only estimated"},
    {"density", "true or false", "", "whether the result holds the full density; if unset, when under 1 GiB"},
    {"modes", "count", "0", "how many of the slowest decay rates and eigenfunctions to find; needs end = inf"},
    {"memory", "number", "", "GiB that all ranks together may use; if unset, most of what is free"}}},
  {"family", "For project and study. There may be several, each headed [[family]].", {
    {"kind", "text", R"("tamed")", "the kind of family"},
    {"degree", "count, or list of counts", "[2, 4, 6, 8]", "one member for each even degree"}}},
  {"sample", "For sample.", {
    {"paths", "count", "100000", "how many paths to simulate"},
    {"seed", "count", "1", "with a path's number, fixes its random stream"},
    {"step", "number", "", "the longest time step; if unset, its bias stays below the standard error"}}},
};
// clang-format on

/// Names that the file format reserves, and the features that they stand for.
const std::vector<std::pair<std::string_view, std::string_view>> reserved_names = {
    {"observation", "filtering"},
    {"filter", "filtering"},
    {"ensemble", "ensembles of filters"},
    {"market", "option pricing"},
    {"calibration", "calibration"},
    {"geodesic", "geodesics"},
    {"time.unit", "times given as dates"},
    {"family.statistics", "custom statistics"},
    {"family.background", "a background density"},
    {"family.tolerance", "an automatic degree"}};

void reject_if_reserved(const Value& value, std::string_view name) {
  for (const auto& [reserved, feature] : reserved_names) {
    if (reserved == name) value.reject(fmt::format("this version does not support {}", feature));
  }
}

const KeyTable& declaration(std::string_view name) {
  return *std::ranges::find(key_tables, name, &KeyTable::name);
}

/// A key under the wrong header is likelier than a misspelling that is another table's key.
void reject_if_misplaced(const Value& value) {
  for (const KeyTable& table : key_tables) {
    if (value.kind != Value::Kind::table && table.find(value.name) != nullptr) {
      value.reject(
          fmt::format("unknown key here; '{}' belongs under [{}]", value.name, table.name));
    }
  }
}

}  // namespace

Section::Section(Value table, std::string_view declared)
    : table_(std::move(table)), declared_(declared) {
  const KeyTable& known = declaration(declared_);
  for (const Value& entry : table_.entries()) {
    if (known.find(entry.name) != nullptr || known.find("NAME") != nullptr) continue;
    reject_if_reserved(entry, fmt::format("{}.{}", declared_, entry.name));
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
    reject_if_reserved(entry, entry.name);
    reject_if_misplaced(entry);
    if (entry.kind == Value::Kind::scalar) {
      entry.reject("a key must stand in a table; a name of your own belongs under [parameters]");
    }
    entry.reject("unknown table" + suggest(entry.name, names));
  }
  for (const KeyTable& table : key_tables) {
    if (table.required && root.find(table.name) == nullptr) {
      root.reject(fmt::format("the table [{}] is missing", table.name));
    }
  }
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
