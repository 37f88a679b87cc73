#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fisherflow/run/invocation.hpp"

namespace fisherflow {

struct CommandLine {
  Invocation invocation{};
  bool quiet = false;
  std::optional<double> walltime{};  ///< In seconds.
  std::string answer{};  ///< If not empty, print this and do nothing else, as for --help.
};

/// @param arguments  those after the program's name and before any "--"
/// @throws InputError
[[nodiscard]] CommandLine parse_command_line(std::vector<std::string> arguments);

}  // namespace fisherflow
