#pragma once

#include <string>
#include <vector>

#include "grid/trial/trial.hpp"

namespace fisherflow {

/// The last grid that was tried, and what it gave.
struct Refinement {
  Communicator comm;
  Problem problem;
  GridOptions options;
  Checkpoint checkpoint;
  GridPlan plan{};
  TrialSettings settings{};
  Trial trial{};  ///< Only the reports that can be vouched for are left in it.
  Frames frames{comm, {}, Frames::Place::nowhere};
  std::string failure{};
  int trials = 0;
  double seconds = 0.0;

  /// Whether the result will hold the full density.
  [[nodiscard]] bool keeps_density() const;

  /// Shows the frame of each report, solving again if need be. Collective.
  void for_each_frame(const std::function<void(std::size_t output, const MassFrame&)>& visit) const;
};

/// Tries grids until one meets the tolerance, or it is clear that none will. Collective.
/// @throws InputError
[[nodiscard]] Refinement refine(const Communicator& comm, const Problem& problem,
                                const GridOptions& options, const Progress& progress,
                                const Checkpoint& checkpoint);

/// The grid that the forecast asks for.
/// @throws InputError if the problem or the options are beyond the grid.
[[nodiscard]] GridPlan first_plan(const Problem& problem, const GridOptions& options);

/// Bytes, over all ranks, that a trial of the plan takes.
[[nodiscard]] double memory_needed(const Problem& problem, const GridPlan& plan);

/// As in "48 x 32".
[[nodiscard]] std::string shape_text(const GridPlan& plan);

}  // namespace fisherflow
