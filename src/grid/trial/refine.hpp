#pragma once

#include <algorithm>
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
  std::vector<double>
      velocity{};  ///< At which its grid slides, if it does. `problem` is as seen from there.
  GridPlan plan{};
  TrialSettings settings{};
  Trial trial{};  ///< Only the reports that can be vouched for are left in it.
  Frames frames{comm, {}, Frames::Place::nowhere};
  std::string failure{};
  int trials = 0;
  double seconds = 0.0;  ///< What earlier runs spent on it.

  [[nodiscard]] bool slides() const {
    return std::ranges::any_of(velocity, [](double speed) { return speed != 0.0; });
  }

  /// How far the grid has slid along a state by the time `t`.
  [[nodiscard]] double shift(std::size_t state, double t) const {
    return velocity.empty() ? 0.0 : velocity[state] * (t - problem.model.start);
  }

  /// The plan where it lies at the time `t`.
  [[nodiscard]] GridPlan plan_at(double t) const;

  /// The fine masses of the last report. Collective.
  [[nodiscard]] std::vector<double> last_masses() const;

  /// Shows the frame of each report, solving again if need be. Collective.
  void for_each_frame(const std::function<void(std::size_t output, const MassFrame&)>& visit) const;
};

/// Tries grids until one meets the tolerance, or it is clear that none will. Collective.
/// @throws InputError
void refine(SolveStage& stage, Planner& planner, const Progress& progress);

}  // namespace fisherflow
