#include "filter/grid/stage_planner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace fisherflow {
namespace {

// Cells are graded if the squared noise at an end is so many times that at the peak,
constexpr double least_noise_ratio = 4.0;
// adds there so many squared cells of variance in the stage, which makes equal cells stiff,
constexpr double least_stiffness = 1000.0;
// and takes the tails so many times as far as the core.
constexpr double least_tail_ratio = 5.0;

/// At twice the distance, the squared noise may be so many times as large. A power up to the fifth
/// passes, and an exponential soon fails.
constexpr double most_noise_growth = 32.0;

/// A Gaussian's core, in standard deviations from its centre.
constexpr double core_deviations = 2.6;

std::vector<Expr> drift_and_variances(const Model& model) {
  std::vector<Expr> formulas = model.drift;
  for (std::size_t i = 0; i < model.dimension(); ++i) formulas.push_back(model.diffusion[i][i]);
  return formulas;
}

}  // namespace

StagePlanner::StagePlanner(const Model& model)
    : model_(model),
      has_jumps_(!jump_surfaces(model).empty()),
      coefficients_(drift_and_variances(model)) {}

std::vector<StagePlanner::AxisMotion> StagePlanner::motions_of(const MeshedDensity& start,
                                                               double t) const {
  // Place 0 is the peak, and then come the corners of the density's box, the lower side first.
  const std::size_t d = model_.dimension();
  const std::size_t places = 1 + (std::size_t{1} << d);
  const auto is_upper = [](std::size_t place, std::size_t i) {
    return ((place - 1) >> i & 1U) != 0;
  };
  Matrix points(d, places);
  std::vector<Jet> jets;
  for (std::size_t i = 0; i < d; ++i) {
    const Coordinate coordinate(model_.domain[i]);
    const AxisSurvey& axis = start.found[i];
    for (std::size_t k = 0; k < places; ++k) {
      jets.push_back(coordinate.state(k == 0           ? axis.peak
                                      : is_upper(k, i) ? axis.upper
                                                       : axis.lower));
      points(i, k) = jets.back()[0];
    }
  }
  Matrix values;
  coefficients_.evaluate(t, points, values);
  std::vector<AxisMotion> motions(d);
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t k = 0; k < places; ++k) {
      // By Ito's formula.
      const auto [x, slope, bend] = jets[i * places + k];
      const double variance = values(d + i, k) / (slope * slope);
      const double speed = (values(i, k) - 0.5 * variance * bend) / slope;
      if (!std::isfinite(speed)) continue;
      if (k == 0) motions[i].variance = variance;
      const int side = is_upper(k, i) ? 1 : 0;
      if (k == 0 || !is_far(model_.domain[i], start.mesh.extents()[i], side)) continue;
      EndMotion& end = motions[i].ends.at(side);
      const double outward = side == 1 ? speed : -speed;
      end.speed = std::max(end.speed, outward);
      end.variance = std::max(end.variance, variance);
      end.tail = std::max(end.tail, outward < 0.0 ? -0.5 * variance / outward
                                                  : std::numeric_limits<double>::infinity());
    }
  }
  return motions;
}

bool StagePlanner::is_steep(const MeshedDensity& density, std::size_t state, double centre,
                            std::array<double, 2> ends) const {
  std::vector<double> point;
  for (std::size_t i = 0; i < model_.dimension(); ++i)
    point.push_back(Coordinate(model_.domain[i]).state(density.found[i].peak)[0]);
  const auto variance_at = [&](double x) {
    point[state] = x;
    return coefficients_.at(density.time, point)[point.size() + state];
  };
  const double most = most_noise_growth * std::max(variance_at(ends[0]), variance_at(ends[1]));
  return !std::ranges::all_of(ends,
                              [&](double end) { return variance_at(2.0 * end - centre) < most; });
}

std::optional<Core> StagePlanner::grade(const MeshedDensity& start, std::size_t state,
                                        const AxisMotion& motion, double length, double depth,
                                        AxisSurvey& ahead) const {
  const Range& range = model_.domain[state];
  const double cell = start.mesh.extents()[state].cell();
  const double most = std::max(motion.ends[0].variance, motion.ends[1].variance);
  if (range.lower.boundary != Boundary::open || range.upper.boundary != Boundary::open ||
      !(most > least_noise_ratio * motion.variance) ||
      !(most * length > least_stiffness * cell * cell)) {
    return std::nullopt;
  }
  const auto growth = [&](const EndMotion& end) {
    return end.outward() * length +
           std::min(std::sqrt(2.0 * depth * end.variance * length), depth * end.tail);
  };
  const AxisSurvey& found = start.found[state];
  Core core = core_of(start.mesh, start.weights, state);
  core.half_width =
      std::hypot(core.half_width, core_deviations * std::sqrt(motion.variance * length));
  const double lower = core.centre - std::hypot(core.centre - found.lower, growth(motion.ends[0]));
  const double upper = core.centre + std::hypot(found.upper - core.centre, growth(motion.ends[1]));
  if (!(upper - lower > 2.0 * least_tail_ratio * core.half_width) ||
      is_steep(start, state, core.centre, {lower, upper})) {
    return std::nullopt;
  }
  ahead.lower = std::min(ahead.lower, lower);
  ahead.upper = std::max(ahead.upper, upper);
  return core;
}

GridStage StagePlanner::plan(const MeshedDensity& start, double most, double boost,
                             const MeshTargets& targets) const {
  const Extents& extents = start.mesh.extents();
  const std::vector<AxisMotion> motions = motions_of(start, start.time + 1e-6 * most);
  double length = most;
  for (std::size_t i = 0; i < motions.size(); ++i) {
    // A stage about doubles the finest detail, or moves an end by the density's width.
    const auto& [variance, ends] = motions[i];
    const double span = start.found[i].upper - start.found[i].lower;
    // Where a coefficient jumps, fine cells are no sign of a detail that will pass.
    double cell = std::max(extents[i].cell(), has_jumps_ ? 0.01 * span : 0.0);
    // Nor are they where they serve tails that keep growing, and so never leave the mesh in place.
    if (extents[i].is_graded())
      cell = std::max(cell, 0.05 * core_of(start.mesh, start.weights, i).half_width);
    const double width = std::max(60.0 * cell, 0.3 * span);
    length = std::min({length, 100.0 * cell * cell / variance,
                       width / std::max(ends[0].outward(), ends[1].outward())});
  }
  GridStage stage{most / std::ceil(most / std::min(most, boost * length)), extents};
  MeshSurvey ahead = start.found;
  bool keeps_grading = true;
  for (std::size_t i = 0; i < motions.size(); ++i) {
    stage.cores.at(i) = grade(start, i, motions[i], stage.length, targets.depth, ahead[i]);
    keeps_grading = keeps_grading && stage.cores.at(i).has_value() == extents[i].is_graded();
  }
  for (std::size_t i = 0; i < motions.size(); ++i) {
    // Each end spreads as does a Gaussian with the density's roughness, which is (cell / sd)^8 / 2.
    const AxisMotion& motion = motions[i];
    const AxisSurvey& found = start.found[i];
    const double reach = std::sqrt(2.0 * targets.depth);
    const double deviation = extents[i].cell() * std::pow(2.0 * found.roughness, -0.125);
    const double half = std::min(0.5 * (found.upper - found.lower), reach * deviation);
    const double spread = std::hypot(half, reach * std::sqrt(motion.variance * length)) - half;
    // Where the noise grows outward, spare room is dear, so an inward drift counts too.
    const auto growth = [&](const EndMotion& end) {
      return std::max(spread + (has_any(stage.cores) ? end.speed : end.outward()) * length, 0.0);
    };
    ahead[i].lower = std::min(ahead[i].lower, found.lower - growth(motion.ends[0]));
    ahead[i].upper = std::max(ahead[i].upper, found.upper + growth(motion.ends[1]));
  }
  if (!keeps_grading || !is_snug(model_, extents, ahead, targets)) {
    stage.extents = lay_extents(model_, extents, ahead, targets, stage.cores);
  }
  stage.held = std::move(ahead);
  return stage;
}

void StagePlanner::regrade(const MeshedDensity& end, GridStage& stage, MeshSurvey& wanted,
                           const MeshTargets& targets) const {
  const std::vector<AxisMotion> motions = motions_of(end, end.time - 1e-6 * stage.length);
  for (std::size_t i = 0; i < motions.size(); ++i) {
    std::optional<Core>& core = stage.cores.at(i);
    if (core) {
      core->cover(core_of(end.mesh, end.weights, i));
      const Extent& extent = stage.extents[i];
      if (is_steep(end, i, core->centre, {extent.lower, extent.upper})) core.reset();
    } else {
      core = grade(end, i, motions[i], stage.length, targets.depth, wanted[i]);
    }
  }
}

}  // namespace fisherflow
