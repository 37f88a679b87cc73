#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fisherflow/io/case.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

/// The problem that the text of a case file poses. Each override is "table.key=value".
[[nodiscard]] inline Problem problem_from_toml(const std::string& text,
                                               const std::vector<std::string>& overrides = {}) {
  return make_problem(parse_case(text, "case.toml", overrides));
}

/// The path of inputs/NAME.toml.
[[nodiscard]] inline std::filesystem::path shipped_case_path(const std::string& name) {
  return std::filesystem::path(FISHERFLOW_INPUTS) / (name + ".toml");
}

/// The problem of inputs/NAME.toml.
[[nodiscard]] inline Problem shipped_problem(const std::string& name,
                                             const std::vector<std::string>& overrides = {}) {
  const std::filesystem::path path = shipped_case_path(name);
  return make_problem(parse_case(read_case_text(path), path, overrides));
}

}  // namespace fisherflow
