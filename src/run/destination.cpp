#include "run/destination.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/core/version.hpp"
#include "fisherflow/io/sweep_case.hpp"

namespace fisherflow {
namespace {

namespace fs = std::filesystem;

/// Of the checkpoint's folder, and of all that commands save there. A change to either raises it,
/// and must still read the older ones: tests/run/format_1 holds some.
constexpr int checkpoint_format = 1;

/// A run that fails within this many seconds leaves no new checkpoint behind.
constexpr double worth_keeping = 1.0;

/// Seconds to wait for the lock: ranks outlive a launcher that was killed by a second or two.
constexpr double patience_to_resume = 6.0;

// A fingerprint's entries that do not come from the case.
const std::string format_entry = "checkpoint format";
const std::string program_entry = "program";
const std::string replace_entry = "may replace the result";
const std::string growth_entry = "paths";

/// The result's path, once it is clear that a result could stand there.
fs::path checked_path(const Communicator& comm, const Invocation& invocation, const Case& input,
                      fs::path path) {
  comm.agree([&] {
    if (comm.rank() != 0) return;
    std::error_code absent;
    if (fs::equivalent(path, invocation.case_path, absent)) {
      throw InputError(input.name + ": the result would replace the case file");
    }
    for (const fs::path& file : data_files(input)) {
      if (!fs::equivalent(path, file, absent)) continue;
      throw InputError(file.string() + ": the result would replace this data file");
    }
    check_result_path(path, invocation.overwrite || invocation.resume);
  });
  return path;
}

Fingerprint run_fingerprint(const Invocation& invocation, const Case& input) {
  Fingerprint fingerprint = fingerprint_of(input);
  fingerprint[format_entry] = std::to_string(checkpoint_format);
  fingerprint[program_entry] = fmt::format("{} ({})", version(), commit());
  fingerprint["the command"] = invocation.command;
  if (invocation.part) fingerprint["--part"] = to_text(*invocation.part);
  if (auto paths = fingerprint.extract(invocation.command + ".paths")) {
    if (!read_sweep(input)) paths.key() = growth_entry;
    fingerprint.insert(std::move(paths));
  }
  return fingerprint;
}

std::string entry(const Fingerprint& fingerprint, const std::string& name) {
  const auto found = fingerprint.find(name);
  return found == fingerprint.end() ? "" : found->second;
}

double count_paths(const Fingerprint& fingerprint) {
  return std::strtod(entry(fingerprint, growth_entry).c_str(), nullptr);
}

/// Why `wanted` asks for other work than `earlier` did; empty if it does not.
std::string change_of_case(const Fingerprint& earlier, const Fingerprint& wanted) {
  std::vector<std::string> names = changed_entries(earlier, wanted);
  if (!names.empty()) {
    constexpr std::size_t most_shown = 4;
    const bool are_many = names.size() > most_shown;
    names.resize(std::min(names.size(), most_shown));
    return fmt::format("the case has changed since, in {}{}", fmt::join(names, ", "),
                       are_many ? " and more" : "");
  }
  if (count_paths(wanted) >= count_paths(earlier)) return "";
  return fmt::format("it is for {} paths, and their number may only grow",
                     entry(earlier, growth_entry));
}

std::string change_of_format(const Fingerprint& earlier) {
  if (entry(earlier, format_entry) == std::to_string(checkpoint_format)) return "";
  return fmt::format("version {} wrote it in format '{}', and this one reads format {}",
                     entry(earlier, program_entry), entry(earlier, format_entry),
                     checkpoint_format);
}

[[noreturn]] void refuse(const fs::path& what, const std::string& cause) {
  throw InputError(fmt::format(
      "cannot resume {}: {}; to start afresh, give --overwrite without --resume, or another -o",
      what.string(), cause));
}

}  // namespace

std::vector<std::string> changed_entries(const Fingerprint& a, const Fingerprint& b) {
  std::vector<std::string> names = differences(a, b);
  for (const std::string& name : {format_entry, program_entry, replace_entry, growth_entry}) {
    std::erase(names, name);
  }
  return names;
}

Destination::Destination(const Communicator& comm, const Invocation& invocation, const Case& input,
                         fs::path path)
    : comm_(comm),
      invocation_(invocation),
      path_(checked_path(comm, invocation, input, std::move(path))),
      folder_(comm, path_, invocation.resume ? patience_to_resume : 1.0) {
  comm.agree([&] {
    if (comm.rank() != 0) return;
    const Fingerprint wanted = run_fingerprint(invocation, input);
    fingerprint_ = to_text(wanted);
    plan_ = choose_plan(wanted);
  });
  unpack_bytes(comm.broadcast(pack_bytes(plan_, fingerprint_)), plan_, fingerprint_);
}

Destination::Plan Destination::choose_plan(const Fingerprint& wanted) const {
  if (!invocation_.resume) {
    if (folder_.has_work() && !invocation_.overwrite) {
      throw InputError(folder_.path().string() +
                       " holds unfinished work; give --resume to go on, or --overwrite to drop it");
    }
    check_result_path(path_, invocation_.overwrite);  // Another run may just have ended.
    return {Start::afresh, invocation_.overwrite};
  }
  if (folder_.label().empty()) {
    return plan_from_result(wanted).value_or(Plan{Start::afresh, invocation_.overwrite});
  }
  const Plan plan = plan_from_checkpoint(wanted);
  // A run that was killed just after it published has left its checkpoint.
  return plan.may_replace ? plan : plan_from_result(wanted).value_or(plan);
}

Destination::Plan Destination::plan_from_checkpoint(const Fingerprint& wanted) const {
  const Fingerprint earlier = fingerprint_from_text(folder_.label());
  for (const std::string& cause : {change_of_format(earlier), change_of_case(earlier, wanted)}) {
    if (!cause.empty()) refuse(folder_.path(), cause);
  }
  return {Start::from_checkpoint, invocation_.overwrite || entry(earlier, replace_entry) == "yes"};
}

std::optional<Destination::Plan> Destination::plan_from_result(const Fingerprint& wanted) const {
  if (!fs::exists(path_)) return std::nullopt;
  Fingerprint earlier;
  std::string cause;
  try {
    earlier = fingerprint_from_text(entry(read_result_attributes(path_), "fingerprint"));
    cause =
        earlier.empty() ? "it does not say which run wrote it" : change_of_case(earlier, wanted);
  } catch (const InputError&) {
    cause = "it is not a result of this program";
  }
  if (cause.empty() && count_paths(earlier) == count_paths(wanted)) return Plan{Start::not_at_all};
  if (cause.empty()) cause = change_of_format(earlier);
  if (cause.empty()) return Plan{Start::from_result, true};
  if (!invocation_.overwrite) refuse(path_, cause);
  return std::nullopt;
}

Outcome Destination::earlier_outcome() const {
  std::string status;
  comm_.agree([&] {
    if (comm_.rank() == 0) status = entry(read_result_attributes(path_), "status");
  });
  status = comm_.broadcast(status);
  return {fmt::format("{} is finished; there is nothing to resume\n", path_.string()),
          status == "complete" ? "" : "that run " + status};
}

Outcome Destination::fill(const std::function<Outcome(const Checkpoint&)>& work) {
  if (plan_.start == Start::not_at_all) {
    clean_up();
    return earlier_outcome();
  }
  if (plan_.start != Start::from_checkpoint) folder_.clear();
  if (plan_.start == Start::from_result) folder_.extract_work(path_);
  const bool had_work = plan_.start == Start::from_checkpoint && folder_.has_work();
  const Stopwatch age;
  const Checkpoint checkpoint =
      folder_.start(fingerprint_ + to_text({{replace_entry, plan_.may_replace ? "yes" : "no"}}),
                    invocation_.checkpoints);
  try {
    Outcome outcome = work(checkpoint);
    clean_up();
    if (had_work)
      outcome.report = "resumed from " + folder_.path().string() + '\n' + outcome.report;
    return outcome;
  } catch (const Stopped&) {
    comm_.agree([&] { folder_.flush(); });
    return {.report = "", .is_stopped = true};
  } catch (const InputError&) {
    // The case must change, so this run's work will be of no use.
    if (!had_work) folder_.remove();
    throw;
  } catch (const std::exception&) {
    if (age.seconds() < worth_keeping && !folder_.has_work()) folder_.remove();
    folder_.try_flush();
    throw;
  }
}

void Destination::clean_up() {
  if (comm_.rank() != 0) folder_.remove();
  MPI_Barrier(comm_.raw());
  folder_.remove();
}

}  // namespace fisherflow
