#include "filter/grid/mesh_plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace fisherflow {
namespace {

/// The most nodes of a mesh, by its number of states.
constexpr std::array<double, 3> most_nodes{3e4, 5e5, 2.5e6};

/// A jump or a kink is never resolved. Past this many cells across the density, cells shrink only
/// for a roughness above `gross_roughness`.
constexpr std::array<double, 3> ample_cells{3000.0, 400.0, 120.0};
constexpr double gross_roughness = 1e-3;

/// In a tail, weights up to this size count as noise unless they outweigh the negative ones there
/// by the margin.
constexpr double loudest_noise = 1e-11;
constexpr double noise_margin = 2.0;

double cells_across(const Extent& extent, const AxisSurvey& found) {
  return extent.place_of(found.upper) - extent.place_of(found.lower);
}

/// The factor on an axis's cells that brings its roughness, of order 8, well within the target.
double cell_factor(const Extents& extents, std::size_t state, const AxisSurvey& found,
                   const MeshTargets& targets) {
  if (!(found.roughness < 0.02)) return 0.25;  // The order has not set in.
  const double factor =
      std::clamp(std::pow(0.2 * targets.roughness / found.roughness, 0.125), 0.25, 2.5);
  // There the error falls as the square of the cells, and is about 30 / cells^2.
  const double ample = std::min(ample_cells.at(extents.size() - 1),
                                std::max(3.0 / std::sqrt(targets.roughness), 400.0));
  const double least = cells_across(extents[state], found) / ample;
  if (factor >= 1.0 || factor >= least) return factor;
  return found.roughness > gross_roughness ? std::min(least, 0.7) : std::min(least, 1.0);
}

}  // namespace

MeshTargets::MeshTargets(double tolerance, int care)
    : roughness(std::max(tolerance * std::pow(32.0, -care), 1e-14)),
      // Under the model, data multiply a lost weight by a million in one case of a million.
      depth(std::min(std::log(1e6 / tolerance) * std::pow(1.8, care), 650.0)),
      negligible(std::exp(-depth)),
      step_error(care == 0 ? 1e-3 * tolerance : std::min(1e-3 * tolerance, 1e-13)),
      steps(1 << care),
      most_at_edge(30.0 * negligible),
      most_lost(std::max(0.05 * roughness, 1e-11 * steps)) {}

MeshSurvey survey(const Mesh& mesh, std::span<const double> weights, const MeshTargets& targets) {
  thread_local std::vector<double> sums;
  thread_local std::vector<double> signed_sums;
  MeshSurvey found(mesh.extents().size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Axis& axis = mesh.axis(i);
    mesh.marginal(weights, i, true, sums);
    mesh.marginal(weights, i, false, signed_sums);
    // A long cell holds more than a short one. Weighed as short ones, they end where those would.
    const Extent& extent = mesh.extents()[i];
    for (int k = 0; extent.is_graded() && k < axis.size(); ++k) {
      const double share = extent.cell() / axis.cell_at(k);
      sums[k] *= share;
      signed_sums[k] *= share;
    }
    const auto peak = static_cast<int>(std::ranges::max_element(sums) - sums.begin());
    std::array<double, 2> ends{};
    for (const int side : {0, 1}) {
      const int outermost = side == 0 ? 0 : axis.size() - 1;
      const int inward = side == 0 ? 1 : -1;
      // Negative weights show the noise of the operator. A box that grew to hold it would never
      // stop, and under a steep drift each step out costs far more than the last.
      double noise = 0.0;
      for (int k = outermost; k != peak && sums[k] < loudest_noise; k += inward) {
        noise = std::max(noise, noise_margin * (sums[k] - signed_sums[k]));
      }
      noise = std::min(noise, loudest_noise);
      int end = outermost;
      while (end != peak && sums[end] < std::max(targets.negligible, noise)) end += inward;
      ends.at(side) = axis.coordinate_at(end);
      for (int k = 0; k < edge_nodes && axis.end(side) == End::far; ++k) {
        const double weight = sums[outermost + k * inward];
        if (weight >= noise) found[i].edge.at(side) += weight;
      }
    }
    found[i] = {ends[0], ends[1], axis.coordinate_at(peak), mesh.roughness(weights, i),
                found[i].edge};
  }
  return found;
}

Core core_of(const Mesh& mesh, std::span<const double> weights, std::size_t state) {
  constexpr double outside = 0.005;  // On each side.
  std::vector<double> sums;
  mesh.marginal(weights, state, true, sums);
  std::partial_sum(sums.begin(), sums.end(), sums.begin());
  const auto quantile = [&](double level) {
    const auto node = std::ranges::lower_bound(sums, level * sums.back()) - sums.begin();
    return mesh.axis(state).coordinate_at(static_cast<double>(node));
  };
  const double lower = quantile(outside);
  const double upper = quantile(1.0 - outside);
  return {0.5 * (lower + upper), 0.5 * (upper - lower)};
}

void locate_peaks(const Mesh& mesh, std::span<const double> prior, std::span<const double> logs,
                  const MeshTargets& targets, MeshSurvey& found) {
  std::vector<double> bounds(mesh.size());
  double top = -std::numeric_limits<double>::infinity();
  for (std::size_t k = 0; k < mesh.size(); ++k) {
    bounds[k] = std::log(std::abs(prior[k])) + logs[k];
    top = std::max(top, bounds[k]);
  }
  // Beside a node, the log-likelihood rises by less than it differs from a neighbour's.
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::size_t stride = mesh.stride(i);
    const std::size_t n = mesh.extents()[i].points;
    for (std::size_t k = 0; k < mesh.size(); ++k) {
      const std::size_t place = k / stride % n;
      double rise = 0.0;
      for (const std::size_t other : {place > 0 ? k - stride : k, place + 1 < n ? k + stride : k}) {
        if (std::isfinite(logs[other])) rise = std::max(rise, logs[k] - logs[other]);
      }
      bounds[k] += rise;
    }
  }
  for (double& bound : bounds) bound = bound >= top - targets.depth ? 1.0 : 0.0;
  const MeshSurvey possible = survey(mesh, bounds, targets);
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Extent& extent = mesh.extents()[i];
    found[i].lower = extent.at(extent.place_of(possible[i].lower) - 1.0);
    found[i].upper = extent.at(extent.place_of(possible[i].upper) + 1.0);
  }
}

bool is_too_coarse(const Extents& extents, const MeshSurvey& found, const MeshTargets& targets) {
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i].roughness <= targets.roughness) continue;
    if (cell_factor(extents, i, found[i], targets) < 0.85) return true;
  }
  return false;
}

bool is_snug(const Model& model, const Extents& extents, const MeshSurvey& found,
             const MeshTargets& targets) {
  for (std::size_t i = 0; i < found.size(); ++i) {
    const Range& range = model.domain[i];
    const Extent& extent = extents[i];
    constexpr double room = 2.0;
    if (found[i].lower < extent.at(room) && is_far(range, extent, 0)) return false;
    if (found[i].upper > extent.at(extent.points - room) && is_far(range, extent, 1)) return false;
    if (extent.points <= 40) continue;
    if (cells_across(extent, found[i]) < 0.5 * extent.points && !range.is_periodic()) return false;
    if (found[i].roughness < 2e-3 * targets.roughness) return false;
  }
  return true;
}

bool has_room(const Extents& extents) {
  double nodes = 1.0;
  for (const Extent& extent : extents) nodes *= static_cast<double>(extent.points);
  return extents.size() <= 1 || 4.0 * nodes < most_nodes.at(extents.size() - 1);
}

Extents lay_extents(const Model& model, const Extents& extents, const MeshSurvey& found,
                    const MeshTargets& targets, const Cores& cores) {
  const std::size_t d = found.size();
  Extents laid(d);
  for (double stretch = 1.0;; stretch *= 1.19) {
    double nodes = 1.0;
    for (std::size_t i = 0; i < d; ++i) {
      const double cell = stretch * extents[i].cell() * cell_factor(extents, i, found[i], targets);
      const double lower = found[i].lower;
      const double upper = found[i].upper;
      if (const std::optional<Core>& core = cores.at(i)) {
        laid[i] = lay_graded_extent(*core, lower, upper, cell);
      } else if (has_any(cores)) {
        // The noise may grow along this axis, and each spare cell then shortens the time steps.
        laid[i] = lay_extent(model.domain[i], lower - 2.5 * cell, upper + 2.5 * cell, cell, 1.0);
      } else {
        const double room = std::max(5.0 * cell, 0.06 * (upper - lower));
        laid[i] = lay_extent(model.domain[i], lower - room, upper + room, cell);
      }
      nodes *= static_cast<double>(laid[i].points);
    }
    if (!(nodes > most_nodes.at(d - 1))) return laid;
  }
}

}  // namespace fisherflow
