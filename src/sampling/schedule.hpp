#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fisherflow/model/problem.hpp"
#include "fisherflow/sampling/start.hpp"
#include "fisherflow/sampling/stepper.hpp"

namespace fisherflow {

/// A stretch of time with equal steps, and with no output time or break inside.
struct Segment {
  double begin = 0.0;
  double end = 0.0;
  std::size_t output = 0;  ///< The first output that is not before its end.
  bool ends_at_output = false;

  /// How many long steps it has. A long step is the longest that is safe, and is cut into short
  /// ones.
  std::size_t steps = 1;

  /// The drift's fastest rate, where implicit steps are allowed; otherwise zero.
  double stiffness = 0.0;

  [[nodiscard]] double long_step() const { return (end - begin) / static_cast<double>(steps); }
  [[nodiscard]] bool is_implicit() const;

  /// Step `index`, when each long step is cut into `cuts`.
  [[nodiscard]] Step step(std::size_t index, std::size_t cuts, std::size_t number) const;
};

struct Schedule {
  std::vector<Segment> segments{};

  /// Short steps in a long one. Results come from the short steps, and the long ones, on the same
  /// Brownian paths, show the bias. With a single cut there is no such check.
  std::size_t cuts = 1;

  /// Whether steps may be split, and whether they are; see `Step::split`.
  bool may_split = false;
  bool splits = false;

  /// Short steps in all.
  [[nodiscard]] std::size_t steps() const;
};

/// The coarsest steps that are stable, see every feature of the coefficients in time, and do not
/// cross the domain. `step`, if given, is the longest allowed, and turns off the check of the bias.
[[nodiscard]] Schedule plan_schedule(const Problem& problem, const StartSampler& start,
                                     Stepper& stepper, std::optional<double> step);

/// Multiplies a segment's steps by `factor`, and rounds up. It stops just past the limit on steps.
void refine(Segment& segment, double factor);

/// Fills each row with the paths' next Brownian increments over a time `h`.
void draw_increments(NormalStreams& normals, double h, Matrix& increments);

}  // namespace fisherflow
