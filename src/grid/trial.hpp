#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "grid/measure.hpp"
#include "grid/spectrum.hpp"
#include "grid/survey.hpp"

namespace fisherflow {

/// The masses at one output time, as row-major arrays of a rank's nodes.
struct MassFrame {
  std::vector<double> fine;
  std::vector<double> coarse;
  double error_factor = 1.0;
};

struct TrialSettings {
  double tolerance = 1e-6;
  std::size_t modes = 0;
  bool watch_transit = true;  ///< Also look between the outputs, as revising the plan requires.
  std::function<void(std::size_t output, MassFrame)> on_frame{};
  std::function<void(double fraction)> on_progress{};
};

struct Trial {
  std::vector<GridReport> reports;
  Survey survey;
  std::vector<Mode> modes;
  double mean_exit_time = 0.0;  ///< NaN if it is not known.
  std::string instability;      ///< Why the run stopped early, if it did.
};

/// The coarser companion of a plan.
[[nodiscard]] GridPlan companion(const GridPlan& plan);

/// Solves the problem on the plan and on its companion, side by side, and estimates the error from
/// their difference. Collective.
/// @throws InputError if mass reaches a place where a coefficient is not valid.
[[nodiscard]] Trial run_trial(const Communicator& comm, const Problem& problem,
                              const GridPlan& plan, const TrialSettings& settings);

}  // namespace fisherflow
