#pragma once

#include <array>
#include <vector>

#include "grid/mesh/profiles.hpp"

namespace fisherflow {

/// The part of the tolerance that may leak from the box.
inline constexpr double leak_share = 0.1;

/// A variance or an expectation may have this many times the L1 tolerance as its relative error.
inline constexpr double quantity_slack = 30.0;

/// What a trial has shown about its plan. Each figure is the worst over the times reached.
struct Survey {
  std::vector<Axis> axes{};
  Profiles roughness{};

  /// The roughness at the outputs alone, on both grids. Their ratio shows the local order.
  Profiles fine_roughness{};
  Profiles coarse_roughness{};

  /// The marginal of |m|, or a like multiple of a variance's or expectation's share if that is
  /// more.
  Profiles burden{};

  double estimate = 0.0;  ///< The L1 error of the discretisation.

  double leak = 0.0;  ///< Mass lost through the far ends, if both grids lose it.

  /// Its sum over the times, which falls if the leak merely comes later.
  double leak_history = 0.0;
  double leak_time = 0.0;  ///< When it first passed the tolerance.

  /// Relative errors of variances and expectations: from the discretisation, and from the tail
  /// beyond each end of each axis.
  double quantity_error = 0.0;
  std::vector<std::array<double, 2>> tails{};

  /// Takes in a quantity's relative error, and the `shares` that show where it comes from.
  /// @param rough, magnitudes  the density's at that time
  /// @return whether its error, with its tails, is at most `worthless`
  bool note_quantity(double error, const Profiles& shares, const Profiles& rough,
                     const Profiles& magnitudes, double worthless);

  /// Weighs the roughness as a quantity weighs the mass, so that its tails get points too.
  void emphasise(const Profiles& rough, const Profiles& shares, const Profiles& magnitudes);

  /// How much of an integral the far ends cut off.
  [[nodiscard]] double tails_of(const Profiles& shares) const;
  void note_tails(const Profiles& shares, double weight);

  /// Whether they cut off more than `limit` of a state's mean distance from its peak.
  [[nodiscard]] bool mean_is_in_doubt(std::vector<double> shares, std::size_t state,
                                      double limit) const;
};

}  // namespace fisherflow
