#include "fisherflow/io/fitted_case.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "fisherflow/core/errors.hpp"
#include "io/files.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {
namespace {

std::string toml_string(const std::string& text) {
  std::string quoted = "\"";
  for (const unsigned char letter : text) {
    const bool plain = letter >= ' ' && letter != '"' && letter != '\\' && letter != '\x7f';
    quoted += plain ? std::string(1, static_cast<char>(letter)) : fmt::format("\\u{:04x}", letter);
  }
  return quoted + '"';
}

std::string csv_cell(const std::string& text) {
  if (text.find_first_of(",;\t\n\"") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

/// A file in or below `folder` is named from there, so that the two can move together.
std::string name_from(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const std::filesystem::path whole =
      std::filesystem::weakly_canonical(std::filesystem::absolute(file));
  const std::filesystem::path near = whole.lexically_relative(
      std::filesystem::weakly_canonical(std::filesystem::current_path() / folder / "."));
  return toml_string((near.empty() || *near.begin() == ".." ? whole : near).string());
}

/// A new value, in TOML, for one key.
struct Edit {
  std::vector<std::string> table;
  std::string key;
  std::string value;

  [[nodiscard]] std::string as_override() const {
    std::string path;
    for (const std::string& name : table) path += toml_string(name) + '.';
    return path + toml_string(key) + '=' + value;
  }
};

void rename_files(const Value& table, const std::vector<std::string>& path, const Case& input,
                  const std::filesystem::path& folder, std::vector<Edit>& edits) {
  const std::vector<std::filesystem::path> files = data_files(input);
  for (const Value& entry : table.items) {
    std::vector<std::string> inner = path;
    inner.push_back(entry.name);
    if (entry.kind == Value::Kind::table) rename_files(entry, inner, input, folder, edits);
    if (entry.as<std::string>() == nullptr) continue;
    const std::filesystem::path file = input.source->folder / entry.text();
    if (std::ranges::find(files, file) != files.end())
      edits.push_back({path, entry.name, name_from(file, folder)});
  }
}

/// Works where the table has a plain header and the key a line of its own, or none.
void edit_in_place(std::vector<std::string>& lines, const Edit& edit) {
  const std::string title = fmt::format("[{}]", fmt::join(edit.table, "."));
  const auto header = std::ranges::find_if(
      lines, [&](const std::string& line) { return boost::trim_copy(line).starts_with(title); });
  if (header == lines.end()) return;
  for (auto line = header + 1; line != lines.end() && !line->starts_with('['); ++line) {
    const std::size_t equals = line->find('=');
    if (boost::trim_copy(line->substr(0, equals)) != edit.key) continue;
    const std::size_t end = line->find_last_not_of(" \t\r", line->find('#') - 1);
    line->replace(equals + 1, end - equals, ' ' + edit.value);
    return;
  }
  lines.insert(header + 1, edit.key + " = " + edit.value);
}

/// Keeps the user's layout and comments if that gives the right case, and otherwise writes it anew.
std::string edited(const Case& input, const std::vector<Edit>& edits) {
  std::vector<std::string> lines;
  boost::split(lines, input.text, [](char letter) { return letter == '\n'; });
  std::vector<std::string> overrides;
  for (const Edit& edit : edits) {
    edit_in_place(lines, edit);
    overrides.push_back(edit.as_override());
  }
  std::string kept = fmt::format("{}", fmt::join(lines, "\n"));
  std::string anew = parse_document(input.text, input.name, overrides).text;
  // Any override makes the parser write a document out in its one standard form.
  const auto standard = [](const std::string& text) {
    return parse_document(text, "", {"_=0"}).text;
  };
  try {
    return standard(kept) == standard(anew) ? kept : anew;
  } catch (const InputError&) {
    return anew;
  }
}

}  // namespace

std::string fitted_case_text(const Case& input, std::span<const double> parameters,
                             const std::filesystem::path& folder, const InputTableSpec& table) {
  std::vector<Edit> edits;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i] != input.parameters[i])
      edits.push_back({{"parameters"}, input.parameter_names[i], fmt::format("{}", parameters[i])});
  }
  rename_files(input.source->root, {}, input, folder, edits);
  if (!table.name.empty()) {
    edits.push_back({{"inputs", table.name}, "file", name_from(table.file, folder)});
    edits.push_back({{"inputs", table.name}, "interpolation", toml_string("cubic")});
  }
  return edited(input, edits);
}

std::string table_text(const InputTableSpec& spec, const std::vector<std::vector<double>>& axes,
                       std::span<const double> values) {
  std::string text = fmt::format("{},{},{}\n", csv_cell(spec.axes[0]), csv_cell(spec.axes[1]),
                                 csv_cell(spec.column));
  for (std::size_t k = 0; k < values.size(); ++k)
    text += fmt::format("{},{},{}\n", axes[0][k / axes[1].size()], axes[1][k % axes[1].size()],
                        values[k]);
  return text;
}

void publish_text(const std::filesystem::path& file, const std::string& text) {
  replace_file(file, text, false);
}

}  // namespace fisherflow
