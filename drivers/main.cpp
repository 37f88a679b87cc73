#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "command_line.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/run/runtime.hpp"
#include "fisherflow/run/watchdog.hpp"

namespace fisherflow {
namespace {

enum ExitStatus { done = 0, other_failure = 1, bad_input = 2, numerical_failure = 3, stopped = 75 };

void print_error(const std::string& message) { std::cerr << "fisherflow: " + message + '\n'; }

void announce_stop(const std::string& cause, const Invocation& invocation) {
  print_error("stopped " + cause + "; the work so far is in " +
              CheckpointFolder::path_for(output_path(invocation)).string() +
              ", and --resume goes on from there");
}

Outcome invoke_with_progress(const Communicator& world, const CommandLine& line) {
  if (line.quiet || world.rank() != 0) return invoke(world, line.invocation);
  const Stopwatch age;
  ProgressDisplay display(std::cerr, isatty(STDERR_FILENO) != 0 ? ProgressDisplay::Style::bar
                                                                : ProgressDisplay::Style::lines);
  return invoke(world, line.invocation, [&](std::string_view stage, double fraction) {
    display.show(stage, fraction, age.seconds());
  });
}

ExitStatus run(Runtime& runtime, Watchdog& watchdog, const std::vector<std::string>& arguments) {
  const Communicator world = Communicator::world();
  const auto separator = std::find(arguments.begin(), arguments.end(), "--");
  CommandLine line = parse_command_line({arguments.begin(), separator});
  if (!line.answer.empty()) {
    if (world.rank() == 0) std::cout << line.answer << std::flush;
    return done;
  }
  if (keeps_checkpoints(line.invocation.command)) {
    line.invocation.checkpoints.stop = &Watchdog::request();
    watchdog.start(line.walltime,
                   [invocation = line.invocation, rank = world.rank()](const std::string& cause) {
                     if (rank == 0) announce_stop(cause, invocation);
                     std::_Exit(stopped);
                   });
  } else {
    Watchdog::release_signals();
  }
  runtime.start_petsc({std::ranges::next(separator, 1, arguments.end()), arguments.end()});
  const Outcome outcome = invoke_with_progress(world, line);
  watchdog.end();
  if (outcome.is_stopped) {
    if (world.rank() == 0) announce_stop(Watchdog::cause(), line.invocation);
    return stopped;
  }
  if (world.rank() == 0) {
    std::cout << outcome.report << std::flush;
    for (const std::string& option : runtime.unused_petsc_options()) {
      print_error("note: nothing in this run read the PETSc option " + option);
    }
    if (!outcome.failure.empty()) print_error(outcome.failure);
  }
  return outcome.failure.empty() ? done : numerical_failure;
}

[[noreturn]] void fail_alone(ExitStatus status, const std::string& message) {
  print_error("rank " + std::to_string(Communicator::world().rank()) + ": " + message);
  MPI_Abort(MPI_COMM_WORLD, status);
  std::_Exit(status);
}

/// Prints the message once, and leaves no rank waiting for one that has failed alone.
ExitStatus fail(const Runtime& runtime, ExitStatus status, const std::string& message) {
  if (!runtime.all_ranks_failed()) fail_alone(status, message);
  if (Communicator::world().rank() == 0) print_error(message);
  if (status != other_failure) return status;
  // HDF5 crashes in MPI_Finalize if it holds a file that it could not close.
  MPI_Barrier(MPI_COMM_WORLD);
  std::_Exit(status);
}

}  // namespace
}  // namespace fisherflow

int main(int argc, char** argv) {
  using namespace fisherflow;
  Watchdog watchdog;
  Runtime runtime;
  try {
    return run(runtime, watchdog, {argv + 1, argv + argc});
  } catch (const InputError& error) {
    return fail(runtime, bad_input, error.what());
  } catch (const NumericalError& error) {
    return fail(runtime, numerical_failure, error.what());
  } catch (const LoneFailure& error) {
    fail_alone(other_failure, error.what());
  } catch (const std::bad_alloc&) {
    return fail(runtime, other_failure, "out of memory");
  } catch (const std::exception& error) {
    return fail(runtime, other_failure, error.what());
  }
}
