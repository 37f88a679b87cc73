// What checkpoints cost: the watch for them, and one save, which by default comes once a minute.

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>

#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "fisherflow/io/checkpoint_folder.hpp"
#include "fisherflow/run/runtime.hpp"
#include "support/cases.hpp"
#include "timing.hpp"

namespace fisherflow {
namespace {

using Work = std::function<void(const Progress&, const Checkpoint&)>;

/// Runs `work` with a checkpoint in the working folder, and stops it once `fraction` is done.
/// @return the wall-clock seconds from the request to stop until all is on the disk
double run_with_checkpoint(const Work& work, double fraction) {
  StopRequest stop;
  Stopwatch since_request;
  CheckpointFolder folder(Communicator::self(), fmt::format("benchmark{}", getpid()));
  try {
    work(
        [&](std::string_view /*stage*/, double done) {
          if (done >= fraction && !stop.is_made.exchange(true)) since_request = {};
        },
        folder.start("benchmark", {.stop = &stop}));
  } catch (const Stopped&) {
    folder.flush();
  }
  const double seconds = since_request.seconds();
  folder.remove();
  return seconds;
}

void compare(const char* name, const Work& work) {
  constexpr double never = 2.0;
  double without = INFINITY;
  double with = INFINITY;
  for (int turn = 0; turn < 5; ++turn) {  // In turns, since the machine's pace drifts.
    without = std::min(without, best_seconds([&] { work(ignore_progress, {}); }, 0.5));
    with = std::min(with, best_seconds([&] { run_with_checkpoint(work, never); }, 0.5));
  }
  const double save = run_with_checkpoint(work, 0.5);
  fmt::print("{:<24}{:>12.2f}{:>16.3f}{:>14.3f}{:>17.2f}%\n", name, without, with / without, save,
             100.0 * save / 60.0);
}

}  // namespace
}  // namespace fisherflow

int main() {
  using namespace fisherflow;
  Runtime runtime;
  runtime.start_petsc({});
  const Communicator self = Communicator::self();
  fmt::print("{:<24}{:>12}{:>16}{:>14}{:>18}\n", "work", "s without", "with / without", "s to stop",
             "of each minute");

  const Problem wells = shipped_problem("rotated_wells", {"time.end=0.02"});
  compare("grid of 96^3", [&](const Progress& progress, const Checkpoint& checkpoint) {
    const GridOptions options{.points = {96, 96, 96}, .keep_density = true};
    const GridSolution solution(self, wells, options, progress, checkpoint);
  });

  const Problem well = shipped_problem("double_well");
  compare("a million paths", [&](const Progress& progress, const Checkpoint& checkpoint) {
    static_cast<void>(sample_paths(self, well, {.paths = 1'000'000}, progress, checkpoint));
  });

  // As in an ensemble: some milliseconds and some kilobytes each.
  constexpr std::size_t tasks = 200;
  compare("200 small tasks", [&](const Progress& progress, const Checkpoint& checkpoint) {
    const Task task = [&](std::size_t number) {
      progress("", static_cast<double>(number) / tasks);
      const SampleOptions options{.paths = 10'000, .seed = number, .step = 0.02};
      return to_bytes(sample_record(well, options, sample_paths(self, well, options)));
    };
    static_cast<void>(share_tasks(self, std::vector(tasks, 1.0), task, checkpoint));
  });
}
