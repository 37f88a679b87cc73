#pragma once

#include <optional>

#include "projection/lattice/frame_velocity.hpp"

namespace fisherflow {

/// A law for a family in three or more states to start from.
struct FramedStart {
  double time = 0.0;
  AffineFrame frame;

  /// In frame coordinates, with probabilities as weights. Empty if the law is N(0, I) there.
  std::optional<Rule> law{};
};

/// The initial law. A point is first spread into a Gaussian, over at most a `share` of the time to
/// `first_output` and of the drift's own time scale. The error is of the order of its square.
/// @throws NumericalError if the noise does not spread it in every direction.
[[nodiscard]] FramedStart first_framed_start(const Model& model, const Chart& chart,
                                             double first_output, double share);

/// @param law  in the user's coordinates
[[nodiscard]] FramedStart framed_start(double t, const Chart& chart, Rule law);

}  // namespace fisherflow
