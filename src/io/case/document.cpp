// The only source that sees toml++.

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <sstream>

#include "fisherflow/core/errors.hpp"
#include "io/case/syntax.hpp"
#include "io/case/value.hpp"

namespace fisherflow {
namespace {

/// Only nodes that come from the file have a path.
bool is_from_file(const toml::source_region& source) { return source.path != nullptr; }

Value convert(const toml::node& node, const std::string& file, const std::string& path);

std::vector<Value> convert_entries(const toml::table& table, const std::string& file,
                                   const std::string& path) {
  std::vector<const toml::key*> keys;
  for (const auto& entry : table) keys.push_back(&entry.first);
  std::ranges::stable_sort(keys, {}, [](const toml::key* key) {
    const toml::source_region& source = key->source();
    return std::tuple(!is_from_file(source), source.begin.line, source.begin.column);
  });
  std::vector<Value> items;
  for (const toml::key* key : keys) {
    const std::string name(key->str());
    items.push_back(convert(*table.get(name), file, path.empty() ? name : path + '.' + name));
    items.back().name = name;
  }
  return items;
}

Value convert(const toml::node& node, const std::string& file, const std::string& path) {
  Value value{.kind = Value::Kind::scalar, .path = path};
  value.origin = is_from_file(node.source()) ? fmt::format("{}:{}:", file, node.source().begin.line)
                                             : file + ": --set";
  if (const toml::table* table = node.as_table()) {
    value.kind = Value::Kind::table;
    value.items = convert_entries(*table, file, path);
  } else if (const toml::array* array = node.as_array()) {
    value.kind = Value::Kind::list;
    value.items.reserve(array->size());
    for (const toml::node& item : *array) {
      value.items.push_back(
          convert(item, file, fmt::format("{}[{}]", path, value.items.size() + 1)));
    }
  } else if (node.is_string()) {
    value.scalar = node.as_string()->get();
  } else if (node.is_integer()) {
    value.scalar = node.as_integer()->get();
  } else if (node.is_floating_point()) {
    value.scalar = node.as_floating_point()->get();
  } else if (node.is_boolean()) {
    value.scalar = node.as_boolean()->get();
  } else {
    value.kind = Value::Kind::date;
    std::ostringstream text;
    text << toml::node_view(node);
    value.scalar = text.str();
  }
  return value;
}

/// An inline table replaces its target, as any value does. A dotted key reaches into a table, or
/// into each of a list of tables.
void merge(toml::table& target, const toml::table& changes) {
  for (const auto& [key, change] : changes) {
    const toml::table* inner = change.as_table();
    toml::node* existing = target.get(key);
    const bool descends = inner != nullptr && !inner->is_inline() && existing != nullptr;
    if (descends && existing->is_table()) {
      merge(*existing->as_table(), *inner);
    } else if (descends && existing->is_array_of_tables()) {
      for (toml::node& entry : *existing->as_array()) merge(*entry.as_table(), *inner);
    } else {
      target.insert_or_assign(key, change);
    }
  }
}

/// A value that is not TOML is taken as text, because the shell removes its quotes.
toml::table parse_override(const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string key = assignment.substr(0, equals);
  const std::string value =
      equals == std::string::npos ? "" : boost::trim_copy(assignment.substr(equals + 1));
  if (key.empty() || value.empty()) {
    throw InputError(fmt::format("--set {}: expected table.key=value", assignment));
  }
  try {
    return toml::parse(assignment);
  } catch (const toml::parse_error& error) {
    if (value.find_first_of("[{\"'\n") != std::string::npos) {
      throw InputError(fmt::format(
          "--set {}: {}; to keep the quotes inside a list, type --set 'table.key=[\"...\"]'",
          assignment, error.description()));
    }
  }
  try {
    return toml::parse(fmt::format("{}='{}'", key, value));
  } catch (const toml::parse_error& error) {
    throw InputError(fmt::format("--set {}: {}", assignment, error.description()));
  }
}

/// A misspelt parameter would be a new one that nothing reads.
void reject_new_parameters(const toml::table& root, const toml::table& changes,
                           const std::string& file) {
  const toml::table* changed = changes["parameters"].as_table();
  if (changed == nullptr) return;
  std::vector<std::string> known;
  if (const toml::table* defined = root["parameters"].as_table()) {
    for (const auto& entry : *defined) known.emplace_back(entry.first.str());
  }
  for (const auto& entry : *changed) {
    const std::string_view name = entry.first.str();
    if (std::ranges::find(known, name) != known.end()) continue;
    throw InputError(fmt::format("{}: --set parameters.{}: the case has no such parameter{}", file,
                                 name, suggest(name, known)));
  }
}

toml::table parse_file(const std::string& text, const std::string& file) {
  reject_long_keys(text, file);
  try {
    return toml::parse(text, std::string_view("case"));
  } catch (const toml::parse_error& error) {
    const toml::source_position where = error.source().begin;
    throw InputError(fmt::format("{}:{}:{}: not valid TOML: {}{}", file, where.line, where.column,
                                 error.description(),
                                 syntax_advice(text, where.line, error.description())));
  }
}

}  // namespace

Document parse_document(const std::string& text, const std::string& file,
                        const std::vector<std::string>& overrides) {
  toml::table root = parse_file(text, file);
  for (const std::string& assignment : overrides) {
    reject_long_keys(assignment, "--set");
    const toml::table changes = parse_override(assignment);
    reject_new_parameters(root, changes, file);
    merge(root, changes);
  }
  Document document{{.items = convert_entries(root, file, ""), .origin = file + ':'}, text};
  if (!overrides.empty()) {
    std::ostringstream applied;
    applied << toml::toml_formatter(root, toml::format_flags::allow_unicode_strings) << '\n';
    document.text = applied.str();
  }
  return document;
}

}  // namespace fisherflow
