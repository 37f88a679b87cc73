// Holds a case file to its declared keys.

#include "io/case/keys.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

/// Those of a case that has no [model].
const std::vector<KeyTable> geometry_tables = [] {
  std::vector<KeyTable> tables;
  for (const auto declare : {flow_keys, spin_keys, spin_dynamics_keys, geodesic_keys, fit_keys}) {
    std::ranges::copy(declare(), std::back_inserter(tables));
  }
  return tables;
}();

const std::vector<KeyTable> key_tables = [] {
  std::vector<KeyTable> tables;
  for (const auto declare : {model_keys, time_keys, grid_keys, family_keys, study_keys, sample_keys,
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
void reject_if_misplaced(const Value& value, const std::string& choices = "") {
  for (const KeyTable& table : key_tables) {
    // The many short keys of those tables would catch what are misspellings.
    if (std::ranges::count(geometry_tables, table.name, &KeyTable::name) > 0) continue;
    if (value.kind != Value::Kind::table && table.find(value.name) != nullptr) {
      value.reject(fmt::format("unknown key here; '{}' belongs under [{}]{}", value.name,
                               table.name, choices));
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

    std::vector<std::string> names;
    for (const Key& key : known.keys) names.emplace_back(key.name);
    const std::string choices = fmt::format(" ([{}] has {})", declared_, fmt::join(names, ", "));
    reject_if_misplaced(entry, choices);
    entry.reject("unknown key" + suggest(entry.name, names) + choices);
  }
}

Section Section::of(const Value& root, std::string_view name) {
  const Value* table = root.find(name);
  return {table != nullptr ? *table : Value{.path = std::string(name), .origin = root.origin},
          name};
}

Section Section::required(const Value& root, std::string_view name) {
  if (root.find(name) == nullptr) root.reject(fmt::format("the table [{}] is missing", name));
  return of(root, name);
}

std::string_view Section::one_of(std::initializer_list<std::string_view> keys) const {
  std::string_view found;
  for (const std::string_view key : keys) {
    if (find(key) == nullptr) continue;
    if (!found.empty()) find(key)->reject(fmt::format("cannot be given together with '{}'", found));
    found = key;
  }
  return found;
}

void Section::allow(std::initializer_list<std::string_view> keys, bool used,
                    std::string_view use) const {
  for (const std::string_view key : keys) {
    if (!used && find(key) != nullptr) find(key)->reject(fmt::format("this is used only {}", use));
  }
}

const Value* Section::find_instead(std::string_view key,
                                   std::initializer_list<std::string_view> others) const {
  for (const std::string_view other : others) static_cast<void>(one_of({key, other}));
  return find(key);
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
