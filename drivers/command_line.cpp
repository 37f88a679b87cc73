#include "command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"
#include "fisherflow/core/version.hpp"

namespace fisherflow {
namespace {

[[noreturn]] void reject_argument(const CLI::App& app, const std::string& argument) {
  if (argument == "--resume") {
    throw InputError("this version does not support --resume: it writes no checkpoints");
  }
  if (argument.starts_with("--")) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : app.get_options()) {
      for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
    }
    throw InputError(fmt::format("unknown option '{}'; did you mean '{}'?", argument,
                                 nearest_spelling(argument, flags)));
  }
  if (argument.starts_with('-')) {
    throw InputError(fmt::format("unknown option '{}'; options for PETSc follow --", argument));
  }
  throw InputError(fmt::format(
      "unexpected argument '{}'; there is one case file, and each override has its own --set",
      argument));
}

}  // namespace

CommandLine parse_command_line(std::vector<std::string> arguments) {
  CommandLine line;
  Invocation& invocation = line.invocation;
  std::string case_path;
  std::string output;

  CLI::App app("Solves Fokker-Planck equations, and projects them on families of densities.",
               "fisherflow");
  app.add_option("COMMAND", invocation.command, "One of the commands below")->type_name("");
  app.add_option("CASE", case_path, "The case file, in TOML")->type_name("");
  app.add_option("-o,--output", output, "The result; CASE.COMMAND.h5 by default")
      ->type_name("FILE");
  app.add_option("--set", invocation.overrides, "Override a key of the case; may be repeated")
      ->type_name("table.key=value")
      ->allow_extra_args(false);
  app.add_flag("--overwrite", invocation.overwrite, "Replace an existing result");
  app.add_flag("--quiet", line.quiet, "Show no progress");
  app.set_version_flag("--version", fmt::format("fisherflow {} ({})", version(), commit()));
  app.allow_extras();
  app.footer(fmt::format(
      "Commands:\n{}\nOptions for PETSc follow --, as in: fisherflow solve case.toml -- -log_view\n"
      "Exit status: 0 done and checked, 2 bad input, 3 numerical failure, 1 anything else.",
      describe_commands()));

  try {
    std::ranges::reverse(arguments);  // As CLI11 takes them.
    app.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return {.answer = app.help()};
  } catch (const CLI::CallForVersion& version_line) {
    return {.answer = fmt::format("{}\n", version_line.what())};
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what());
  }
  if (app.remaining_size() != 0) reject_argument(app, app.remaining().front());
  if (invocation.command == "help") return {.answer = app.help()};
  if (invocation.command.empty()) {
    throw InputError(
        "give a command and a case file, as in: fisherflow study case.toml; see --help");
  }
  invocation.case_path = case_path;
  invocation.output = output;
  return line;
}

}  // namespace fisherflow
