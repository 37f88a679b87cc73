#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "grid/trial/refine.hpp"

namespace fisherflow {

/// A whole solve: one or more stages, each of which starts from the density that the last has left.
/// The equation contracts L1 distances, so their errors at most add.
struct Refinement {
  Communicator comm;
  Problem problem;
  GridOptions options;
  std::deque<SolveStage> stages{};

  GridPlan plan{};                    ///< On which the results are given. It covers every output.
  bool is_regridded = false;          ///< If not, it is the only stage's own.
  std::vector<GridReport> reports{};  ///< Of the output times that can be vouched for.
  double mean_exit_time = 0.0;        ///< NaN if it is not known.
  double seconds = 0.0;

  [[nodiscard]] const std::string& failure() const { return stages.back().failure; }

  using Visit = std::function<void(std::size_t output, const SolveStage&, const MassFrame&)>;

  /// Shows the frame of each report, on its stage's grid. Collective.
  void for_each_frame(const Visit& visit) const;
};

/// Collective.
/// @throws InputError
[[nodiscard]] Refinement solve_in_stages(const Communicator& comm, const Problem& problem,
                                         const GridOptions& options, const Progress& progress,
                                         const Checkpoint& checkpoint);

}  // namespace fisherflow
