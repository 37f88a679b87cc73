#include "projection/lattice/far_walls.hpp"

#include <fmt/format.h>

#include <cmath>

#include "fisherflow/numerics/normal.hpp"
#include "projection/guards.hpp"

namespace fisherflow {
namespace {

/// Twice this is a fifth of the L1 error that a family in three states aims at.
constexpr double most_mass = 1e-3;

bool is_ignored(const Side& side) {
  return side.is_wall() || side.boundary == Boundary::periodic || is_reached(side);
}

const char* nature_of(const Side& side) {
  if (side.boundary == Boundary::periodic) return "seam";
  return side.is_wall() ? "wall" : "edge";
}

}  // namespace

Model without_walls(Model model) {
  for (Range& range : model.domain) {
    if (is_ignored(range.lower)) range.lower = Range{}.lower;
    if (is_ignored(range.upper)) range.upper = Range{}.upper;
  }
  return model;
}

FarWalls::FarWalls(const Model& model, const Chart& chart) {
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (const double outward : {-1.0, 1.0}) {
      const Side& side = outward < 0.0 ? model.domain[i].lower : model.domain[i].upper;
      if (!is_ignored(side)) continue;
      walls_.push_back({static_cast<Eigen::Index>(i), chart.maps[i].coordinate(side.at), outward,
                        side.boundary == Boundary::absorbing,
                        fmt::format("{} {} = {:g}", nature_of(side), model.state[i], side.at)});
    }
  }
}

void FarWalls::watch(double t, double mixings, const AffineFrame& frame,
                     const NodalDensity* density) {
  double total = 0.0;
  double largest = 0.0;
  std::size_t nearest = 0;
  for (std::size_t k = 0; k < walls_.size(); ++k) {
    const Wall& wall = walls_[k];
    const VectorXd normal = wall.outward * frame.matrix.row(wall.axis).transpose();
    const double distance = wall.outward * (wall.at - frame.origin[wall.axis]);
    double mass = density == nullptr ? normal_cdf(-distance / normal.norm())
                                     : ((as_rows(density->z) * normal).array() > distance)
                                           .select(density->masses, 0.0)
                                           .sum();
    // A tail beyond z deviations, where z^2 is about -2 log mass, is renewed z^2 times in a mixing
    // time. An absorbing wall takes it each time.
    if (wall.absorbs && mass > 0.0) mass *= 1.0 - 2.0 * std::log(mass) * mixings;
    total += mass;
    if (mass > largest) std::tie(largest, nearest) = std::pair{mass, k};
  }
  if (total > mass_) std::tie(mass_, nearest_) = std::pair{total, nearest};
  if (mass_ <= most_mass) return;
  throw LeavesFamily(
      fmt::format("at t = {:.6g} the density reaches the {}, which the projection cannot treat "
                  "with more than two states; use {}sample",
                  t, walls_[nearest_].name, frame.origin.size() == 3 ? "solve or " : ""));
}

}  // namespace fisherflow
