#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "grid/measure.hpp"
#include "grid/spectrum.hpp"

namespace fisherflow {

/// What a trial has shown about its plan. Each figure is the worst over the times reached.
struct Survey {
  std::vector<Axis> axes{};
  Profiles roughness{};

  /// The roughness at the outputs alone, on both grids. Their ratio shows the local order.
  Profiles fine_roughness{};
  Profiles coarse_roughness{};

  /// The marginal of |m|, or a like multiple of a variance's or expectation's share if that is more.
  Profiles burden{};

  double estimate = 0.0;  ///< The L1 error of the discretisation.

  double leak = 0.0;          ///< Mass lost through the far ends, if both grids lose it.
  double leak_history = 0.0;  ///< Its sum over the times, which falls if the leak merely comes later.
  double leak_time = 0.0;     ///< When it first passed the tolerance.

  /// Relative errors of variances and expectations: from the discretisation, and from the tail
  /// beyond each end of each axis.
  double quantity_error = 0.0;
  std::vector<std::array<double, 2>> tails{};
};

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
[[nodiscard]] Trial run_trial(const Communicator& comm, const Problem& problem, const GridPlan& plan,
                              const TrialSettings& settings);

}  // namespace fisherflow
