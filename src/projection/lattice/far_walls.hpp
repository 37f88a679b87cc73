#pragma once

#include <string>
#include <vector>

#include "projection/lattice/frame_velocity.hpp"

namespace fisherflow {

/// The model without the sides that no chart can send to infinity: walls, edges that paths reach,
/// and the seams of circles.
[[nodiscard]] Model without_walls(Model model);

/// Watches those sides. A flow in three or more states ignores them, which is right for as long as
/// the density stays clear of them.
class FarWalls {
 public:
  /// @param chart  of `without_walls(model)`
  FarWalls(const Model& model, const Chart& chart);

  [[nodiscard]] bool empty() const { return walls_.empty(); }

  /// The most mass so far that the walls would have turned back or absorbed.
  [[nodiscard]] double mass() const { return mass_; }

  void reset() { mass_ = 0.0; }

  /// @param density  null for a Gaussian
  /// @param mixings  the time since the start, in units of the density's mixing time
  /// @throws LeavesFamily if the walls can no longer be ignored.
  void watch(double t, double mixings, const AffineFrame& frame, const NodalDensity* density);

 private:
  struct Wall {
    Eigen::Index axis = 0;
    double at = 0.0;  ///< In the chart.
    double outward = 0.0;
    bool absorbs = false;
    std::string name;
  };

  std::vector<Wall> walls_;
  double mass_ = 0.0;
  std::size_t nearest_ = 0;  ///< The wall that has added most to `mass_`.
};

}  // namespace fisherflow
