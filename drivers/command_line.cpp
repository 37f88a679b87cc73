#include "command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"
#include "fisherflow/core/version.hpp"

namespace fisherflow {
namespace {

[[noreturn]] void reject_argument(const CLI::App& app, const std::string& argument) {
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

/// A length of time as Slurm writes it, [[D-]H:]M:S, or as a number with an optional unit.
double parse_seconds(const std::string& flag, const std::string& text) {
  const std::map<std::string, std::vector<double>> forms{{"", {1}},
                                                         {"s", {1}},
                                                         {"m", {60}},
                                                         {"min", {60}},
                                                         {"h", {3600}},
                                                         {"d", {86400}},
                                                         {":", {60, 1}},
                                                         {"::", {3600, 60, 1}},
                                                         {"-", {86400, 3600}},
                                                         {"-:", {86400, 3600, 60}},
                                                         {"-::", {86400, 3600, 60, 1}}};
  std::vector<double> numbers;
  std::string marks;
  for (const char* at = text.c_str(); *at != '\0';) {
    if (std::isdigit(static_cast<unsigned char>(*at)) != 0) {
      char* after = nullptr;
      numbers.push_back(std::strtod(at, &after));
      at = after;
    } else {
      marks += numbers.empty() ? '?' : *at;
      ++at;
    }
  }
  const auto form = forms.find(marks);
  if (form == forms.end() || form->second.size() != numbers.size()) {
    throw InputError(fmt::format(
        "{} {}: expected a time such as 90 (seconds), 30m, 2h, 1:30:00 or 2-00:00:00", flag, text));
  }
  return std::inner_product(numbers.begin(), numbers.end(), form->second.begin(), 0.0);
}

void add_run_options(CLI::App& app, CommandLine& line) {
  Invocation& invocation = line.invocation;
  const auto add = [&](const std::string& flag, const char* type, const char* help, auto read) {
    app.add_option_function<std::string>(flag, read, help)->type_name(type);
  };
  app.add_flag("--resume", invocation.resume, "Go on from the checkpoint, if there is one");
  add("--walltime", "TIME", "Stop at a checkpoint within this time, as in 90s, 2h or 1:30:00",
      [&](const std::string& text) {
        line.walltime = parse_seconds("--walltime", text);
        if (line.walltime == 0.0) throw InputError("--walltime: expected a time above zero");
      });
  add("--checkpoint-interval", "TIME", "Time between checkpoints; a minute by default",
      [&](const std::string& text) {
        invocation.checkpoints.interval = parse_seconds("--checkpoint-interval", text);
      });
  add("--part", "K/N", "Run only the K-th of N shares of a sweep",
      [&](const std::string& text) { invocation.part = parse_part(text); });
  app.add_flag("--allow-missing", invocation.allow_missing, "Let merge do without some parts");
}

/// Merge has files where the other commands have a case.
void take_files(const CLI::App& app, const std::string& first, Invocation& invocation) {
  const bool merges = invocation.command == "merge";
  if (merges && !first.empty()) invocation.part_files.emplace_back(first);
  for (const std::string& argument : app.remaining()) {
    if (!merges || argument.starts_with('-')) reject_argument(app, argument);
    invocation.part_files.emplace_back(argument);
  }
  if (!merges) invocation.case_path = first;
  if (merges ? invocation.part || !invocation.overrides.empty() : invocation.allow_missing) {
    throw InputError(merges ? "merge takes neither --set nor --part"
                            : "--allow-missing is only for merge");
  }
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
  add_run_options(app, line);
  app.add_flag("--quiet", line.quiet, "Show no progress");
  app.set_version_flag("--version", fmt::format("fisherflow {} ({})", version(), commit()));
  app.allow_extras();
  app.footer(fmt::format(
      "Commands:\n{}\nOptions for PETSc follow --, as in: fisherflow solve case.toml -- -log_view\n"
      "Exit status: 0 done and checked, 2 bad input, 3 numerical failure,\n"
      "75 stopped at a checkpoint and resumable, 1 anything else.",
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
  take_files(app, case_path, invocation);
  if (invocation.command == "help") return {.answer = app.help()};
  if (invocation.command.empty()) {
    throw InputError(
        "give a command and a case file, as in: fisherflow study case.toml; see --help");
  }
  invocation.output = output;
  return line;
}

}  // namespace fisherflow
