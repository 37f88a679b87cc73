#pragma once

#include <filesystem>
#include <string>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/sink.hpp"
#include "fisherflow/io/case.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// All that a command needs. It is the same on every rank.
struct Context {
  const Communicator& comm;
  const Case& input;
  const Problem& problem;
  Sink& sink;
  const Progress& progress;
  Checkpoint checkpoint{};

  std::filesystem::path result_path{};  ///< For files beside the result; empty if none are wanted.
  bool may_replace = false;
};

/// How a command ended.
struct Outcome {
  std::string report;  ///< The closing table, ending in a newline. Only rank 0's is printed.

  /// Empty if all was done and checked; otherwise the cause, the same on every rank. What did
  /// succeed is in the sink, and the exit status is 3.
  std::string failure{};

  /// Whether the run stopped at a checkpoint, with exit status 75. A command throws `Stopped`.
  bool is_stopped = false;
};

/// The problem that a case poses.
/// @throws InputError naming the formula to blame.
[[nodiscard]] Problem make_problem(const Case& input);

// The commands are collective. Each throws InputError or NumericalError on all ranks or on none;
// any other exception may come from one rank alone.

/// Solves the equation on a grid, and writes /grid.
[[nodiscard]] Outcome run_solve(const Context& context);

/// Integrates each member of the family, and writes /projection.
[[nodiscard]] Outcome run_project(const Context& context);

/// Does both, and writes the members' errors to /study.
[[nodiscard]] Outcome run_study(const Context& context);

/// Simulates paths, and writes /sample.
[[nodiscard]] Outcome run_sample(const Context& context);

/// Filters a file of observations with each method, and writes /filter.
[[nodiscard]] Outcome run_filter(const Context& context);

/// Simulates, filters and scores many paths, and writes /ensemble.
[[nodiscard]] Outcome run_ensemble(const Context& context);

/// Prices the market's options, and writes /price.
[[nodiscard]] Outcome run_price(const Context& context);

/// Fits parameters to the market's quotes, and writes /calibration.
[[nodiscard]] Outcome run_calibrate(const Context& context);

// What `check` prints of the tables that only some commands read. These never communicate.

[[nodiscard]] std::string describe_observation(const Case& input, const Problem& problem);
[[nodiscard]] std::string describe_ensemble(const Case& input, const Problem& problem);
[[nodiscard]] std::string describe_market(const Case& input, const Problem& problem);

}  // namespace fisherflow
