#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "fisherflow/io/checkpoint_folder.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

/// Every `count`-th point of a sweep, starting with the `number`-th, counted from 1.
struct Part {
  std::size_t number = 1;
  std::size_t count = 1;
};

/// As in "2/8".
[[nodiscard]] std::string to_text(const Part& part);

/// @throws InputError
[[nodiscard]] Part parse_part(const std::string& text);

/// What the name of a part's result has before ".h5".
[[nodiscard]] std::string part_tag(const Part& part);

/// What a command line asks for.
struct Invocation {
  std::string command{};
  std::filesystem::path case_path{};
  std::vector<std::string> overrides{};
  std::filesystem::path output{};  ///< Empty for CASE.COMMAND.h5 in the working folder.
  bool overwrite = false;
  bool resume = false;
  CheckpointOptions checkpoints{};
  std::optional<Part> part{};

  // For merge, which takes no case.
  std::vector<std::filesystem::path> part_files{};
  bool allow_missing = false;
};

[[nodiscard]] std::filesystem::path output_path(const Invocation& invocation);

/// Whether a command of that name can be stopped and resumed.
[[nodiscard]] bool keeps_checkpoints(const std::string& command);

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
