#include "fisherflow/run/invocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"
#include "fisherflow/core/version.hpp"
#include "fisherflow/io/result_file.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {
namespace {

constexpr std::int64_t format_version = 1;

struct Command {
  std::string_view name;
  std::string_view help;
  Outcome (*run)(const Context&) = nullptr;  ///< Null for those that write no result.
  bool projects = false;
};

constexpr std::array commands = {
    Command{"solve", "the full equation on a grid", run_solve},
    Command{"project", "the projected equation for each member of the family", run_project, true},
    Command{"study", "both, and the errors as the family grows", run_study, true},
    Command{"sample", "Monte Carlo paths of the SDE", run_sample},
    Command{"filter", "filter a file of observations", run_filter},
    Command{"ensemble", "simulate, filter and score many paths", run_ensemble},
    Command{"price", "option prices and implied volatilities", run_price},
    Command{"calibrate", "fit parameters to quoted volatilities", run_calibrate},
    Command{"check", "print the equation as understood, the plan and its memory"},
    Command{"keys", "print every key of a case file; takes no CASE"}};

constexpr std::array<std::string_view, 3> reserved_commands = {"flow", "geodesic", "fit"};

const Command& find_command(const std::string& name) {
  const auto* found = std::ranges::find(commands, name, &Command::name);
  if (found != commands.end()) return *found;
  if (std::ranges::find(reserved_commands, name) != reserved_commands.end()) {
    throw InputError(fmt::format("this version does not support the command '{}'", name));
  }
  if (name.ends_with(".toml")) {
    throw InputError(fmt::format("the command comes first, as in: fisherflow study {}", name));
  }
  std::vector<std::string> names;
  for (const Command& command : commands) names.emplace_back(command.name);
  throw InputError(
      fmt::format("unknown command '{}'; did you mean '{}'?", name, nearest_spelling(name, names)));
}

/// Only rank 0 reads the file, so that all ranks see one text.
Case load_case(const Communicator& comm, const Invocation& invocation) {
  std::string text;
  comm.agree([&] {
    if (comm.rank() == 0) text = read_case_text(invocation.case_path);
  });
  text = comm.all_gather(text).front();
  Case input;
  comm.agree([&] { input = parse_case(text, invocation.case_path, invocation.overrides); });
  return input;
}

std::filesystem::path output_path(const Invocation& invocation) {
  if (invocation.output.empty()) {
    return fmt::format("{}.{}.h5", invocation.case_path.stem().string(), invocation.command);
  }
  return invocation.output;
}

/// Runs `work`, and gives the case's name to an input error that has no place yet.
void blame(const Case& input, const std::function<void()>& work) {
  try {
    work();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).starts_with(input.name + ':')) throw;
    throw InputError(fmt::format("{}: {}", input.name, error.what()));
  }
}

Outcome run_to_file(const Communicator& comm, const Command& command, const Invocation& invocation,
                    const Case& input, const Problem& problem, const Progress& progress) {
  const std::filesystem::path output = output_path(invocation);
  comm.agree([&] {
    std::error_code absent;
    if (std::filesystem::equivalent(output, invocation.case_path, absent)) {
      throw InputError(input.name + ": the result would replace the case file");
    }
  });
  ResultFile file(comm, output, invocation.overwrite);
  Outcome outcome;
  try {
    blame(input, [&] { outcome = command.run({comm, input, problem, file, progress}); });
  } catch (const NumericalError& error) {
    outcome.failure = error.what();
  }
  const bool is_complete = outcome.failure.empty();
  file.publish({{"format_version", format_version},
                {"version", version()},
                {"commit", commit()},
                {"command", invocation.command},
                {"case", input.text},
                {"ranks", std::int64_t{comm.size()}},
                {"status", is_complete ? "complete" : "failed: " + outcome.failure}});
  outcome.report +=
      fmt::format("wrote {}{}\n", output.string(), is_complete ? "" : ", which is incomplete");
  return outcome;
}

}  // namespace

Outcome invoke(const Communicator& comm, const Invocation& invocation, const Progress& progress) {
  const Command& command = find_command(invocation.command);
  if (command.name == "keys") return {describe_case_keys()};
  if (invocation.case_path.empty()) {
    throw InputError(fmt::format("give a case file, as in: fisherflow {} case.toml", command.name));
  }
  const Case input = load_case(comm, invocation);
  Problem problem;
  Outcome description;
  comm.agree([&] {
    blame(input, [&] {
      problem = make_problem(input);
      // Refuses a model that cannot be projected, before any work is done.
      if (command.projects) static_cast<void>(describe_projection(problem, input.members.back()));
      if (command.run == nullptr) description.report = describe_case(input, problem);
    });
  });
  if (command.run == nullptr) return description;
  return run_to_file(comm, command, invocation, input, problem, progress);
}

std::string describe_commands() {
  std::string text;
  for (const Command& command : commands) {
    text += fmt::format("  {:<9} {}\n", command.name, command.help);
  }
  return text;
}

}  // namespace fisherflow
