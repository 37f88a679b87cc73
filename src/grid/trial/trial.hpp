#pragma once

#include <array>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "grid/limit/modes.hpp"
#include "grid/planning/survey.hpp"
#include "grid/trial/frames.hpp"
#include "grid/trial/grid_pair.hpp"

namespace fisherflow {

struct TrialSettings {
  double tolerance = 1e-6;
  std::size_t modes = 0;
  bool watch_transit = true;  ///< Also look between the outputs, as revising the plan requires.
  std::shared_ptr<const Handover> start{};  ///< Unset: the initial law.
  std::function<void(std::size_t output, const MassFrame&)> on_frame{};
  std::function<void(double fraction)> on_progress{};
};

struct Trial {
  std::vector<GridReport> reports;
  Survey survey;
  std::vector<Mode> modes;
  double mean_exit_time = 0.0;  ///< NaN if it is not known.
  std::string instability;      ///< Why the run stopped early, if it did.
  std::string dead_end;  ///< Why no finer grid would do better, if that shows. It is not saved.

  double seconds = 0.0;
  double earlier_seconds = 0.0;  ///< The part of those that earlier runs spent.
  bool has_saved = false;        ///< Whether a checkpoint holds a state from its middle.
  bool lacks_modes = false;      ///< Whether it came from a checkpoint that has only their rates.
};

/// A trial that is to be run, and where it keeps its work.
struct TrialJob {
  const Communicator& comm;
  const Problem& problem;
  const GridPlan& plan;
  const TrialSettings& settings;
  Frames& frames;
  Checkpoint checkpoint{};
};

/// Solves the problem on the plan and on its companion, side by side, and estimates the error from
/// their difference. Collective.
/// @throws InputError if mass reaches a place where a coefficient is not valid.
[[nodiscard]] Trial run_trial(const TrialJob& job);

/// The same, unless an earlier run has finished it. Its frames and modes may then be missing.
[[nodiscard]] Trial run_or_restore_trial(const TrialJob& job);

/// Solves again if they are.
void complete_fields(const TrialJob& job, Trial& trial);

}  // namespace fisherflow
