#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "fisherflow/run/command.hpp"

namespace fisherflow {

/// What a command line asks for.
struct Invocation {
  std::string command{};
  std::filesystem::path case_path{};
  std::vector<std::string> overrides{};
  std::filesystem::path output{};  ///< Empty for CASE.COMMAND.h5 in the working folder.
  bool overwrite = false;
};

/// Reads the case, runs the command and publishes its result, also after a numerical failure.
/// Collective.
/// @throws InputError on every rank. Other exceptions may come from one rank alone.
[[nodiscard]] Outcome invoke(const Communicator& comm, const Invocation& invocation,
                             const Progress& progress = ignore_progress);

/// A line for each command.
[[nodiscard]] std::string describe_commands();

/// The equation as understood, each method's plan, and the memory it needs. Never communicates.
[[nodiscard]] std::string describe_case(const Case& input, const Problem& problem);

}  // namespace fisherflow
