#pragma once

#include <cstddef>

#include "sampling/simulation.hpp"

namespace fisherflow {

/// A bias below this share of an output's change over time is always small enough.
inline constexpr double negligible_bias_share = 1e-6;

/// What the comparison of short and long steps says about the short steps' bias.
struct BiasVerdict {
  /// The largest ratio of bias to its limit, among outputs that are beyond doubt over it; or zero.
  double excess = 0.0;
  std::size_t first_time = 0;  ///< The first and last output times with such an output.
  std::size_t last_time = 0;

  /// Whether every output is beyond reasonable doubt within its limit.
  bool settled = true;
};

/// The limit is half the standard error that `paths` paths will have. It is never below the
/// negligible share, which is what holds for an output without noise.
[[nodiscard]] BiasVerdict judge_bias(const Simulation& simulation, const Tally& tally,
                                     std::size_t paths);

}  // namespace fisherflow
