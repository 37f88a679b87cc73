#pragma once

#include <optional>

#include "filter/grid/stage_planner.hpp"

// The first meshes of the grid filter, which are laid before there is a density to survey.
namespace fisherflow {

/// For a law with a density. The cells are a guess, to be refined.
/// @throws NumericalError if the law has no width, or no finite one.
[[nodiscard]] Extents extents_for(const Model& model, const InitialLaw& law,
                                  const MeshTargets& targets);

/// For the model's initial point, which only noise can smooth.
/// @param most  the longest that the stage may be
[[nodiscard]] GridStage first_stage_from_point(const Model& model, double most,
                                               const MeshTargets& targets);

/// The Gaussian that the initial point has become.
struct Leap {
  double time = 0.0;
  InitialLaw law;
  double error = 0.0;  ///< In L1: about what is left of it at the end of the prediction.
};

/// On a mesh, nothing smooths a point along a state that has no noise of its own. Such a model
/// leaps as far towards `end` as its law stays Gaussian.
/// @return nothing for any other model, or for a point beside a bound
/// @throws NumericalError if the noise does not reach every state.
[[nodiscard]] std::optional<Leap> leap_from_point(const Model& model, double end,
                                                  const MeshTargets& targets);

}  // namespace fisherflow
