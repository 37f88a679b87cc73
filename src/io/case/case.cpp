#include "fisherflow/io/case.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

#include <cstring>
#include <fstream>

#include "fisherflow/core/errors.hpp"

#include "io/tables/tables.hpp"

namespace fisherflow {

std::string read_case_text(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(max_case_bytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!file.is_open() || file.bad()) {
    throw InputError(
        fmt::format("{}: cannot read the case file: {}", path.string(), std::strerror(errno)));
  }
  if (!file.eof()) {
    throw InputError(
        fmt::format("{}: a case file may have at most {} bytes", path.string(), max_case_bytes));
  }
  return text.substr(0, static_cast<std::size_t>(file.gcount()));
}

Case parse_case(const std::string& text, const std::filesystem::path& path,
                const std::vector<std::string>& overrides) {
  const Document document = parse_document(text, path.string(), overrides);
  const Value& root = document.root;
  check_tables(root);
  const auto source = std::make_shared<CaseSource>(
      CaseSource{root, Names(root, path.parent_path()), path.parent_path()});
  define_market_names(*source);
  const Names& names = source->names;
  Case input{path.string(), document.text, source, names.parameter_names(), names.parameters()};
  if (!input.has("model")) return input;
  input.model = read_model_spec(*source);
  input.times = read_times(*source);
  input.expectations = read_expectations(*source);
  input.grid = read_grid(*source);
  input.members = read_members(*source);
  input.sample = read_sample(*source);
  return input;
}

bool Case::has(std::string_view table) const { return source->root.find(table) != nullptr; }

}  // namespace fisherflow
