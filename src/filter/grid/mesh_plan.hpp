#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "filter/grid/mesh.hpp"
#include "fisherflow/filter/method.hpp"

namespace fisherflow {

/// What the grid filter asks of its meshes. Each step of `care` follows the tails further out, on
/// finer cells.
struct MeshTargets {
  MeshTargets(double tolerance, int care);

  double roughness;  ///< The most, on each axis.
  double depth;      ///< Nodes of a weight below exp(-depth) may be left out.
  double negligible;
  double step_error;    ///< Of the integration in time.
  int steps;            ///< Into which each stage is cut, as one step's tails stop at its error.
  double most_at_edge;  ///< The weight that may lie beside a far end,
  double most_lost;     ///< and that a stage may lose through one.
};

/// How a density sits on one axis of a mesh, in that axis's coordinate.
struct AxisSurvey {
  double lower = 0.0;  ///< The interval outside which the weights are negligible.
  double upper = 0.0;
  double peak = 0.0;
  double roughness = 0.0;
  std::array<double, 2> edge{};  ///< The weight beside each far end.
};

using MeshSurvey = std::vector<AxisSurvey>;

[[nodiscard]] MeshSurvey survey(const Mesh& mesh, std::span<const double> weights,
                                const MeshTargets& targets);

/// For each axis, the core around which its cells are graded, if they are to be.
using Cores = std::array<std::optional<Core>, max_grid_filter_dimension>;

[[nodiscard]] inline bool has_any(const Cores& cores) {
  return std::ranges::any_of(cores, [](const auto& core) { return core.has_value(); });
}

[[nodiscard]] Core core_of(const Mesh& mesh, std::span<const double> weights, std::size_t state);

/// Narrows a survey to where `prior` times a likelihood may matter, also between nodes that are too
/// far apart to show its peaks.
void locate_peaks(const Mesh& mesh, std::span<const double> prior, std::span<const double> logs,
                  const MeshTargets& targets, MeshSurvey& found);

/// Whether an axis needs finer cells, and they are worth their cost.
[[nodiscard]] bool is_too_coarse(const Extents& extents, const MeshSurvey& found,
                                 const MeshTargets& targets);

/// Whether the extents hold the surveyed intervals, and waste few nodes on them.
[[nodiscard]] bool is_snug(const Model& model, const Extents& extents, const MeshSurvey& found,
                           const MeshTargets& targets);

/// Whether a mesh could have several times the nodes.
[[nodiscard]] bool has_room(const Extents& extents);

/// Extents for the surveyed intervals, with room to move, and with as many nodes as the roughness
/// on `extents` calls for and the limit allows.
[[nodiscard]] Extents lay_extents(const Model& model, const Extents& extents,
                                  const MeshSurvey& found, const MeshTargets& targets,
                                  const Cores& cores = {});

}  // namespace fisherflow
