#include "fisherflow/run/invocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"
#include "fisherflow/run/geometry_commands.hpp"
#include "run/sweep/sweep.hpp"

namespace fisherflow {
namespace {

constexpr std::array commands = {
    Command{"solve", "the full equation on a grid", run_solve},
    Command{"project", "the projected equation for each member of the family", run_project, nullptr,
            true},
    Command{"study", "both, and the errors as the family grows", run_study, run_master_study, true},
    Command{"sample", "Monte Carlo paths of the SDE", run_sample},
    Command{"filter", "filter a file of observations", run_filter},
    Command{"ensemble", "simulate, filter and score many paths", run_ensemble, nullptr, false,
            true},
    Command{"price", "option prices and implied volatilities", run_price},
    Command{"calibrate", "fit parameters to quoted volatilities", run_calibrate},
    Command{"flow", "a flow on a finite space, or a graphical model", nullptr, run_flow},
    Command{"geodesic", "geodesics and distances between distributions", nullptr, run_geodesic},
    Command{"fit", "fit a family to samples", nullptr, run_fit},
    Command{"merge", "join the parts of a sweep; takes their files in place of CASE"},
    Command{"check", "print the equation as understood, the plan and its memory"},
    Command{"keys", "print every key of a case file; takes no CASE"}};

const Command& find_command(const std::string& name) {
  const auto* found = std::ranges::find(commands, name, &Command::name);
  if (found != commands.end()) return *found;
  if (name.ends_with(".toml")) {
    throw InputError(fmt::format("the command comes first, as in: fisherflow study {}", name));
  }
  std::vector<std::string> names;
  for (const Command& command : commands) names.emplace_back(command.name);
  throw InputError(
      fmt::format("unknown command '{}'; did you mean '{}'?", name, nearest_spelling(name, names)));
}

/// Only rank 0 reads the file, so that all ranks see one text.
std::string load_text(const Communicator& comm, const Invocation& invocation) {
  std::string text;
  comm.agree([&] {
    if (comm.rank() == 0) text = read_case_text(invocation.case_path);
  });
  return comm.broadcast(text);
}

Outcome run_to_file(const Communicator& comm, const Command& command, const Invocation& invocation,
                    const Case& input, const Progress& progress) {
  Problem problem;
  comm.agree([&] { problem = pose_problem(command, input); });
  Destination destination(comm, invocation, input, output_path(invocation));
  return destination.fill([&](const Checkpoint& checkpoint) {
    ResultFile file(comm, destination.path(), destination.may_replace(),
                    destination.folder().path());
    Outcome outcome = execute(command,
                              {comm, input, problem, file, progress, checkpoint, destination.path(),
                               destination.may_replace()},
                              file);
    if (command.is_extensible) destination.folder().embed_work(file);
    std::vector<Attribute> attributes =
        root_attributes(command.name, input.text, comm.size(), outcome.failure);
    attributes.push_back({"fingerprint", destination.fingerprint()});
    file.publish(attributes);
    outcome.report += wrote_line(destination.path(), outcome.failure);
    return outcome;
  });
}

Outcome merge_on_one_rank(const Communicator& comm, const Invocation& invocation) {
  Outcome outcome;
  comm.agree([&] {
    if (comm.rank() == 0) outcome = merge_parts(invocation);
  });
  outcome.failure = comm.broadcast(outcome.failure);
  return outcome;
}

std::string describe_sweep(const Sweep& sweep) {
  return fmt::format("Sweep\n  {} points, from {} to {}\n", sweep.points(), sweep.describe(0),
                     sweep.describe(sweep.points() - 1));
}

}  // namespace

std::string to_text(const Part& part) { return fmt::format("{}/{}", part.number, part.count); }

Part parse_part(const std::string& text) {
  Part part{0, 0};
  const char* const end = text.data() + text.size();
  const char* const slash = std::from_chars(text.data(), end, part.number).ptr;
  if (slash != end) std::from_chars(slash + 1, end, part.count);
  if (to_text(part) != text || part.number < 1 || part.number > part.count ||
      part.count > max_sweep_points) {
    throw InputError(
        fmt::format("--part {}: expected K/N with K from 1 to N, as in 2/8, and N at most {}", text,
                    max_sweep_points));
  }
  return part;
}

std::string part_tag(const Part& part) {
  return fmt::format(".part-{}-of-{}", part.number, part.count);
}

std::filesystem::path output_path(const Invocation& invocation) {
  if (!invocation.output.empty()) return invocation.output;
  return fmt::format("{}.{}{}.h5", invocation.case_path.stem().string(), invocation.command,
                     invocation.part ? part_tag(*invocation.part) : "");
}

bool keeps_checkpoints(const std::string& command) { return find_command(command).computes(); }

Outcome invoke(const Communicator& comm, const Invocation& invocation, const Progress& progress) {
  const Command& command = find_command(invocation.command);
  if (command.name == "keys") return {describe_case_keys()};
  if (command.name == "merge") return merge_on_one_rank(comm, invocation);
  if (invocation.case_path.empty()) {
    throw InputError(fmt::format("give a case file, as in: fisherflow {} case.toml", command.name));
  }
  const std::string text = load_text(comm, invocation);
  Case input;
  comm.agree([&] { input = parse_case(text, invocation.case_path, invocation.overrides); });
  const std::optional<Sweep> sweep = read_sweep(input);
  if (invocation.part && !sweep) {
    throw InputError(input.name + ": --part takes a share of a sweep, and the case has no [sweep]");
  }
  if (command.computes()) {
    return sweep ? run_sweep(comm, command, invocation, text, input, *sweep, progress)
                 : run_to_file(comm, command, invocation, input, progress);
  }
  Outcome description;
  comm.agree([&] {
    const Problem problem = pose_problem(command, input);
    blame(input, [&] { description.report = describe_case(input, problem); });
  });
  if (sweep) description.report += describe_sweep(*sweep);
  return description;
}

std::string describe_commands() {
  std::string text;
  for (const Command& command : commands) {
    text += fmt::format("  {:<9} {}\n", command.name, command.help);
  }
  return text;
}

}  // namespace fisherflow
