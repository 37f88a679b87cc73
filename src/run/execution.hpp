// The steps from a case to a published result, which single runs and sweeps share.

#pragma once

#include <string_view>
#include <vector>

#include "fisherflow/io/result_file.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

struct Command {
  std::string_view name;
  std::string_view help;
  Outcome (*run)(const Context&) = nullptr;  ///< For a case with a [model].
  Outcome (*run_without_model)(const Context&) = nullptr;
  bool projects = false;

  /// Whether the result keeps the finished tasks, so that --resume can add paths to it.
  bool is_extensible = false;

  [[nodiscard]] bool computes() const { return run != nullptr || run_without_model != nullptr; }
};

/// Runs `work`, and gives the case's name to an input error that has no place yet.
void blame(const Case& input, const std::function<void()>& work);

/// The case's problem, once it is clear that the command can take it; empty without a model. Never
/// communicates.
/// @throws InputError
[[nodiscard]] Problem pose_problem(const Command& command, const Case& input);

/// Runs the command, and returns a numerical error as its failure. Collective.
/// @param file  the context's sink
/// @throws Stopped, once that file is closed.
[[nodiscard]] Outcome execute(const Command& command, const Context& context, ResultFile& file);

/// The attribute `status` after a failure, or after none.
[[nodiscard]] std::string status_text(const std::string& failure);

/// The attributes that the root of every result has.
[[nodiscard]] std::vector<Attribute> root_attributes(std::string_view command,
                                                     const std::string& case_text, int ranks,
                                                     const std::string& failure);

/// The line that ends a report.
[[nodiscard]] std::string wrote_line(const std::filesystem::path& path, const std::string& failure);

}  // namespace fisherflow
