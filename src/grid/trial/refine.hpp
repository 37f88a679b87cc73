#pragma once

#include <string>
#include <vector>

#include "grid/planning/planner.hpp"
#include "grid/trial/trial.hpp"

namespace fisherflow {

/// A span of time that one grid serves: the last grid that was tried for it, and what that gave.
struct SolveStage {
  Communicator comm;
  Problem problem;
  GridOptions options;
  Checkpoint checkpoint;
  double share = 1.0;  ///< Its part of the tolerance, and of the memory for frames.
  GridPlan plan{};
  TrialSettings settings{};
  Trial trial{};  ///< Only the reports that can be vouched for are left in it.
  Frames frames{comm, {}, Frames::Place::nowhere};
  std::string failure{};
  int trials = 0;
  double seconds = 0.0;  ///< What earlier runs spent on it.

  /// The fine masses of the last report. Collective.
  [[nodiscard]] std::vector<double> last_masses() const;

  /// Shows the frame of each report, solving again if need be. Collective.
  void for_each_frame(const std::function<void(std::size_t output, const MassFrame&)>& visit) const;
};

/// Tries grids until one meets the tolerance, or it is clear that none will. Collective.
/// @throws InputError
void refine(SolveStage& stage, Planner& planner, const Progress& progress);

}  // namespace fisherflow
