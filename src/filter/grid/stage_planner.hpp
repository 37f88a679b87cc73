#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>
#include <vector>

#include "filter/grid/mesh_plan.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

/// A stretch of a prediction that one mesh serves.
struct GridStage {
  double length = 0.0;
  Extents extents;
  Cores cores{};
  MeshSurvey held{};  ///< The intervals that the extents were laid for.
};

/// A density at one end of a stage.
struct MeshedDensity {
  double time = 0.0;
  const Mesh& mesh;
  std::span<const double> weights;
  const MeshSurvey& found;
};

/// Foresees how far a density spreads and travels, and so how long a mesh can serve it.
class StagePlanner {
 public:
  explicit StagePlanner(const Model& model);

  /// @param most   the longest that the stage may be
  /// @param boost  a factor on its length, for a density that is coming to rest
  [[nodiscard]] GridStage plan(const MeshedDensity& start, double most, double boost,
                               const MeshTargets& targets) const;

  /// For a stage that must be taken again: gives it the cores that the density at its `end` asks
  /// for, and widens `wanted` to the tails of any new one.
  void regrade(const MeshedDensity& end, GridStage& stage, MeshSurvey& wanted,
               const MeshTargets& targets) const;

 private:
  /// How one end of a density moves along a coordinate, in a unit of time.
  struct EndMotion {
    double speed = -std::numeric_limits<double>::infinity();  ///< The most, outward.
    double variance = 0.0;  ///< The most that the noise adds there.
    double tail = 0.0;      ///< The longest distance in which an inward drift thins it e-fold.

    [[nodiscard]] double outward() const { return speed > 0.0 ? speed : 0.0; }
  };

  struct AxisMotion {
    double variance = 0.0;  ///< That the noise adds at the peak.
    std::array<EndMotion, 2> ends{};
  };

  [[nodiscard]] std::vector<AxisMotion> motions_of(const MeshedDensity& start, double t) const;

  /// Whether the noise grows so fast beyond an interval that long cells would only be stiffer.
  [[nodiscard]] bool is_steep(const MeshedDensity& density, std::size_t state, double centre,
                              std::array<double, 2> ends) const;

  /// If an axis is to be graded, widens `ahead` to the tails that its noise makes.
  [[nodiscard]] std::optional<Core> grade(const MeshedDensity& start, std::size_t state,
                                          const AxisMotion& motion, double length, double depth,
                                          AxisSurvey& ahead) const;

  const Model& model_;
  bool has_jumps_;        ///< Whether a coefficient has a jump or a kink in space.
  Program coefficients_;  ///< The drift, and the diagonal of the diffusion.
};

}  // namespace fisherflow
