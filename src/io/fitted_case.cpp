#include "fisherflow/io/fitted_case.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <fstream>

#include "io/case_tables.hpp"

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

void rename_files(const Value& table, const std::string& prefix, const Case& input,
                  const std::filesystem::path& folder, std::vector<std::string>& overrides) {
  const std::vector<std::filesystem::path> files = data_files(input);
  for (const Value& entry : table.items) {
    const std::string key = prefix + toml_string(entry.name);
    if (entry.kind == Value::Kind::table) rename_files(entry, key + '.', input, folder, overrides);
    if (entry.as<std::string>() == nullptr) continue;
    const std::filesystem::path file = input.source->folder / entry.text();
    if (std::ranges::find(files, file) != files.end())
      overrides.push_back(key + '=' + name_from(file, folder));
  }
}

}  // namespace

std::string fitted_case_text(const Case& input, std::span<const double> parameters,
                             const std::filesystem::path& folder, const InputTableSpec& table) {
  std::vector<std::string> overrides;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i] == input.parameters[i]) continue;
    overrides.push_back(
        fmt::format("parameters.{}={:.16e}", toml_string(input.parameter_names[i]), parameters[i]));
  }
  rename_files(input.source->root, "", input, folder, overrides);
  if (!table.name.empty()) {
    const std::string key = "inputs." + toml_string(table.name);
    overrides.push_back(key + ".file=" + name_from(table.file, folder));
    overrides.push_back(key + R"(.interpolation="cubic")");
  }
  return parse_document(input.text, input.name, overrides).text;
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
  const std::filesystem::path draft = fmt::format("{}.{}.part", file.string(), getpid());
  std::ofstream stream(draft, std::ios::binary);
  stream << text;
  stream.close();
  std::error_code error;
  if (stream) std::filesystem::rename(draft, file, error);
  if (stream && !error) return;
  std::filesystem::remove(draft, error);
  throw std::runtime_error(fmt::format("{}: cannot write this file", file.string()));
}

}  // namespace fisherflow
