#pragma once

#include <vector>

#include "filter/flow/tempering.hpp"
#include "filter/pace.hpp"

// A posterior with narrow peaks is hard to fit and makes the projected equation stiff.
namespace fisherflow {

/// Whether a law has peaks far narrower than its spread.
[[nodiscard]] bool is_sharp(const Rule& law, const std::vector<double>& log_density);

/// The length of a step from the anchor that is accurate, and ends well before `stop`. Zero if the
/// anchor has no nodes, or too many.
[[nodiscard]] double blunting_length(Pace& pace, const Anchor& anchor, double stop);

/// The nodes of a law after one short step of the SDE, with Gauss-Hermite noise. That blunts a
/// posterior that is too sharp for the family. Their weights sum to the chance of surviving.
[[nodiscard]] Rule blunted(const Model& model, const Anchor& anchor, double length);

}  // namespace fisherflow
