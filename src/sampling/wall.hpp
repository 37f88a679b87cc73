#pragma once

#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {

/// A bound that paths can touch and leave again between the ends of a step. The distance from it is
/// taken as a Brownian bridge, which is exact for constant coefficients.
class Wall {
 public:
  Wall(const Model& model, const Bound& bound);

  /// Notes the paths that an absorbing wall takes on their way to `next`. A reflecting wall pushes
  /// `next` back along the conormal, by as much as the bridge went past it.
  void apply(const Step& step, const Paths& paths, Matrix& next, Exits& exits);

 private:
  void evaluate_diffusion(const Step& step, const Matrix& state, const Matrix& next);

  Bound bound_;
  std::vector<Range> domain_;
  Program diffusion_;  ///< The column of the wall's state; zero if the noise dies at the wall.
  bool constant_ = false;
  Matrix probe_;
  Matrix column_;
  std::vector<double> margins_;     ///< For each path: positive if the step cannot reach the wall.
  std::vector<std::size_t> lanes_;  ///< The other paths.
  std::vector<std::size_t> offsets_;  ///< Of their numbers.
  EventNumbers random_;
};

}  // namespace fisherflow
