#include "fisherflow/filter/ensemble.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "filter/ensemble/summary.hpp"
#include "filter/ensemble/trial.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/task_pool.hpp"

namespace fisherflow {
namespace {

/// A task is short enough to balance the load and to lose little when the run is killed, and long
/// enough to fill the simulation's SIMD lanes.
constexpr double task_seconds = 0.05;
constexpr double most_task_paths = 256.0;

/// Ranks wait for each other after each round, for half a task on average. A round's scores, about
/// 100 bytes for each path and method, are all that a rank holds.
constexpr std::size_t round_tasks_per_rank = 128;
constexpr std::size_t most_round_scores = 500'000;

struct PathColumn {
  const char* name;
  double PathScore::*member;
  bool integers = false;
  bool needs_reference = false;
};

constexpr std::array path_columns{
    PathColumn{"status", &PathScore::status, true},
    PathColumn{"lost", &PathScore::lost, true},
    PathColumn{"flagged", &PathScore::flagged, true},
    PathColumn{"rmse", &PathScore::rmse},
    PathColumn{"log_likelihood", &PathScore::log_likelihood},
    PathColumn{"max_hellinger", &PathScore::max_hellinger},
    PathColumn{"mean_hellinger", &PathScore::mean_hellinger, false, true},
    PathColumn{"mean_error", &PathScore::mean_error, false, true},
    PathColumn{"covariance_error", &PathScore::covariance_error, false, true}};

/// No result depends on it. It is kept, since a resumed run must cut the paths into the same tasks.
std::size_t paths_per_task(const Communicator& comm, EnsembleTrial& trial,
                           const Checkpoint& checkpoint) {
  const auto measure = [&] {
    double seconds = 0.0;
    comm.agree([&] { seconds = trial.seconds_per_path(task_seconds); });
    const double paths = std::clamp(comm.max(task_seconds / seconds), 1.0, most_task_paths);
    return pack_bytes(std::bit_floor(static_cast<std::size_t>(paths)));
  };
  std::size_t paths = 1;
  unpack_bytes(checkpoint.once(comm, "paths per task", measure), paths);
  return paths;
}

/// The groups and coordinates that the blocks of scores go into.
Record empty_groups(const Experiment& experiment) {
  const EnsembleOptions& options = experiment.options;
  Record record{.name = "ensemble",
                .datasets = {{"level", {{"level", options.levels.size()}}, options.levels}}};
  // From 0 on, a path's number is its index, and a long coordinate is spared.
  if (options.first_path > 0) {
    std::vector<std::int64_t> numbers(options.paths);
    std::iota(numbers.begin(), numbers.end(), static_cast<std::int64_t>(options.first_path));
    record.datasets.push_back({"path", {{"path", options.paths}}, numbers});
  }
  for (const FilterMethod& method : experiment.methods)
    record.groups.push_back({method_name(method)});
  return record;
}

/// Runs the paths in rounds, and writes and adds up each round's scores.
class Rounds {
 public:
  Rounds(const Communicator& comm, const Experiment& experiment, EnsembleTrial& trial, Sink& sink,
         std::size_t task_paths)
      : comm_(comm),
        experiment_(experiment),
        options_(experiment.options),
        trial_(trial),
        sink_(sink),
        task_paths_(task_paths) {
    for (const FilterMethod& method : experiment.methods) {
      tallies_.emplace_back(method_name(method), options_.levels.size());
    }
  }

  [[nodiscard]] EnsembleResult run(const Progress& progress, const Checkpoint& checkpoint) {
    const auto ranks = static_cast<std::size_t>(comm_.size());
    const std::size_t fitting = most_round_scores / (task_paths_ * tallies_.size());
    const std::size_t round_paths =
        task_paths_ * std::clamp(fitting, 2 * ranks, round_tasks_per_rank * ranks);
    for (std::size_t done = 0; done < options_.paths; done += round_paths) {
      run_round(done, std::min(done + round_paths, options_.paths), progress, checkpoint);
    }
    EnsembleResult result{.data = trial_.simulator().times().size(),
                          .simulation_steps = trial_.simulator().steps()};
    for (std::size_t method = 0; method < tallies_.size(); ++method) {
      result.scores.push_back(
          tallies_[method].conclude(result.data, comm_.sum(trial_.setup_seconds(method))));
    }
    return result;
  }

 private:
  void run_round(std::size_t begin, std::size_t end, const Progress& progress,
                 const Checkpoint& checkpoint) {
    const auto offset = [&](std::size_t task) { return std::min(begin + task * task_paths_, end); };
    const auto name = [&](std::size_t task) {
      return fmt::format("{}-{}", options_.first_path + offset(task),
                         options_.first_path + offset(task + 1) - 1);
    };
    const auto work = [&](std::size_t task) {
      progress("paths", static_cast<double>(offset(task)) / static_cast<double>(options_.paths));
      return pack_bytes(
          trial_.run(options_.first_path + offset(task), offset(task + 1) - offset(task)));
    };
    const std::vector<double> costs((end - begin + task_paths_ - 1) / task_paths_);

    std::vector<BlockScores> round(tallies_.size());
    std::vector<BlockScores> block;
    for (const std::string& bytes : share_tasks(comm_, costs, work, checkpoint, name)) {
      unpack_bytes(bytes, block);
      for (std::size_t method = 0; method < block.size(); ++method) {
        const BlockScores& from = block[method];
        BlockScores& to = round[method];
        tallies_[method].add(from);
        to.paths.insert(to.paths.end(), from.paths.begin(), from.paths.end());
        to.coverage.insert(to.coverage.end(), from.coverage.begin(), from.coverage.end());
      }
    }
    for (std::size_t method = 0; method < round.size(); ++method)
      write(method, begin, round[method]);
  }

  /// Each rank writes an equal share of the round's paths.
  void write(std::size_t method, std::size_t first, const BlockScores& scores) {
    const auto share_begin = [&](int rank) {
      return scores.paths.size() * static_cast<std::size_t>(rank) /
             static_cast<std::size_t>(comm_.size());
    };
    const std::size_t begin = share_begin(comm_.rank());
    const std::size_t count = share_begin(comm_.rank() + 1) - begin;
    const std::string group = "/ensemble/" + method_name(experiment_.methods[method]);
    const Dimension path{"path", options_.paths};
    const bool has_reference = reference_method(experiment_.methods).has_value();

    std::vector<double> values(count);
    for (const PathColumn& column : path_columns) {
      if (column.needs_reference && !has_reference) continue;
      for (std::size_t k = 0; k < count; ++k) values[k] = scores.paths[begin + k].*column.member;
      sink_.write(group,
                  Block{column.name, {path}, {first + begin}, {count}, values, column.integers});
    }
    const std::size_t levels = options_.levels.size();
    sink_.write(group, Block{"coverage",
                             {path, {"level", levels}},
                             {first + begin, 0},
                             {count, levels},
                             std::span(scores.coverage).subspan(begin * levels, count * levels)});
  }

  const Communicator& comm_;
  const Experiment& experiment_;
  const EnsembleOptions& options_;
  EnsembleTrial& trial_;
  Sink& sink_;
  std::size_t task_paths_;
  std::vector<ScoreTally> tallies_;
};

}  // namespace

std::optional<std::size_t> reference_method(const std::vector<FilterMethod>& methods) {
  std::optional<std::size_t> best;
  for (std::size_t k = 0; k < methods.size(); ++k) {
    if (methods[k].kind == FilterKind::grid) return k;
    if (methods[k].kind != FilterKind::particle) continue;
    if (!best || methods[k].particles > methods[*best].particles) best = k;
  }
  return best;
}

EnsembleResult run_experiment(const Communicator& comm, const Experiment& experiment, Sink& sink,
                              const Progress& progress, const Checkpoint& checkpoint) {
  std::optional<EnsembleTrial> trial;
  comm.agree([&] { trial.emplace(experiment); });
  sink.write("/", empty_groups(experiment));
  const std::size_t task_paths = paths_per_task(comm, *trial, checkpoint);
  EnsembleResult result =
      Rounds(comm, experiment, *trial, sink, task_paths).run(progress, checkpoint);
  sink.write("/", summary_of(experiment, result));

  if (experiment.options.paths == 1) {
    std::string track;
    comm.agree([&] {
      if (comm.rank() == 0) track = to_bytes(trial->track_record(experiment.options.first_path));
    });
    sink.write("/ensemble", record_from_bytes(comm.broadcast(track)));
  }
  return result;
}

}  // namespace fisherflow
