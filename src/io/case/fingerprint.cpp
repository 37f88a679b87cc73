#include "fisherflow/io/fingerprint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "fisherflow/core/digest.hpp"
#include "fisherflow/core/errors.hpp"
#include "io/files.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

constexpr std::string_view separator = " = ";

/// The same text for values that mean the same, such as 2 and 2.0.
std::string canonical(const Value& value) {
  std::vector<std::string> parts;
  for (const Value& item : value.items) parts.push_back(item.name + '=' + digest(canonical(item)));
  if (value.kind == Value::Kind::table) std::ranges::sort(parts);
  std::string text = std::visit([](const auto& x) { return fmt::format("{}", x); }, value.scalar);
  for (const std::string& part : parts) text += ',' + part;
  return text;
}

std::string one_line(std::string name) {
  std::ranges::replace(name, '\n', ' ');
  return name;
}

/// Saved work holds the entries of some tables by their places.
void add_order(const Value* table, Fingerprint& fingerprint) {
  if (table == nullptr || table->items.empty()) return;
  std::string names;
  for (const Value& entry : table->items) names += entry.name + '\n';
  fingerprint["the list of " + table->path] = digest(names);
}

}  // namespace

Fingerprint fingerprint_of(const Case& input) {
  const CaseSource& source = *input.source;
  Fingerprint fingerprint;
  for (const Value& table : source.root.items) {
    for (const Value& entry : table.items) {
      fingerprint[one_line(entry.path)] = digest(canonical(entry));
    }
  }
  add_order(source.root.find("expectations"), fingerprint);
  add_order(source.root.find("parameters"), fingerprint);
  if (const Value* sweep = source.root.find("sweep"))
    add_order(sweep->find("parameters"), fingerprint);
  fingerprint["sample.paths"] = std::to_string(input.sample.paths);
  if (input.has("ensemble")) {
    const Value paths = Section::of(source.root, "ensemble").get("paths");
    fingerprint["ensemble.paths"] = fmt::format("{:.0f}", source.names.finite_number(paths));
  }
  for (const std::filesystem::path& file : data_files(input)) {
    try {
      // The command itself says so if it needs a file that is missing.
      fingerprint["the data file " + one_line(file.filename().string())] +=
          std::filesystem::is_regular_file(file) ? digest(read_file(file).value_or("")) : "none";
    } catch (const std::system_error& error) {
      throw InputError(error.what());
    }
  }
  return fingerprint;
}

std::string to_text(const Fingerprint& fingerprint) {
  std::string text;
  for (const auto& [name, value] : fingerprint) {
    text += fmt::format("{}{}{}\n", name, separator, value);
  }
  return text;
}

Fingerprint fingerprint_from_text(const std::string& text) {
  Fingerprint fingerprint;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t at = line.rfind(separator);
    if (at != line.npos) fingerprint[line.substr(0, at)] = line.substr(at + separator.size());
  }
  return fingerprint;
}

std::vector<std::string> differences(const Fingerprint& a, const Fingerprint& b) {
  Fingerprint unshared;
  std::ranges::set_symmetric_difference(a, b, std::inserter(unshared, unshared.end()));
  std::vector<std::string> names;
  for (const auto& entry : unshared) names.push_back(entry.first);
  return names;
}

}  // namespace fisherflow
