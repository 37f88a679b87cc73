#pragma once

#include <cmath>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {

/// A difference of two values of a state; around a periodic one, by the shorter way.
[[nodiscard]] inline double shortest_difference(const Range& range, double difference) {
  return range.is_periodic() ? std::remainder(difference, range.upper.at - range.lower.at)
                             : difference;
}

/// The steps that take paths from the model's start through a list of times.
struct StepPlan {
  std::vector<Step> steps{};
  std::vector<std::size_t> ends{0};  ///< How many steps lie before each time, after a first 0.

  /// The steps to time number `k` from the one before it, or from the start. None if they are
  /// equal.
  [[nodiscard]] std::span<const Step> before(std::size_t k) const {
    return std::span(steps).subspan(ends[k], ends[k + 1] - ends[k]);
  }
};

/// Stable steps, so short that halving them changes a typical path by under 1% of its movement.
/// The plan depends on nothing but the arguments.
///
/// @param times  never decrease, and none is before the start
/// @param step   if given, the longest step, whose error is then not checked
[[nodiscard]] StepPlan plan_steps(const Model& model, std::span<const double> times,
                                  std::optional<double> step = {});

}  // namespace fisherflow
