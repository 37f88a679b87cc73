#include "grid/planning/spacing.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

End end_at_bound(const Range& range, const Coordinate& coordinate, int side) {
  const Boundary boundary = side_of(range, side).boundary;
  if (boundary == Boundary::periodic) return End::periodic;
  const bool absorbing = boundary == Boundary::absorbing;
  if (coordinate.mirror_power(side) > 0.0) return absorbing ? End::absorbing_mirror : End::mirror;
  return absorbing ? End::absorbing_wall : End::wall;
}

/// More accuracy asks for a smoother map, and so does the lower order at a wall.
double cells_per_knot(const Range& range, double tolerance) {
  const bool walled = range.lower.is_wall() || range.upper.is_wall();
  return (walled ? 3.5 : 2.5) * std::max(1.0, std::pow(1e-4 / tolerance, walled ? 0.2 : 0.125));
}

/// Places two cells of `stretch` times the spacing apart, by the midpoint rule, up to the first
/// past `upper`. Empty if there would be too many.
std::vector<double> march(double lower, double upper, const Spacing& spacing, double stretch) {
  constexpr std::size_t most = 200'000;
  std::vector<double> places{lower};
  while (places.back() < upper) {
    if (places.size() > most) return {};
    const double y = places.back();
    places.push_back(y + 2.0 * stretch * spacing(y + stretch * spacing(y)));
  }
  return places;
}

}  // namespace

AxisPlan lay_axis(const Range& range, double lower, double upper, const Spacing& spacing,
                  double tolerance) {
  const Coordinate coordinate(range);
  std::array box{lower, upper};
  AxisPlan plan;
  for (const int side : {0, 1}) {
    const double bound = coordinate.end(side);
    const double gap = side == 0 ? lower - bound : bound - upper;
    // A far end a few cells from a bound saves nothing, and may sit on a singularity.
    if (std::isfinite(bound) && (range.is_periodic() || gap < 3.0 * spacing(box.at(side)))) {
      box.at(side) = bound;
      plan.ends.at(side) = end_at_bound(range, coordinate, side);
    }
  }
  // A grid too large to march along is too large to run, and only its size matters.
  double stretch = 1.0;
  std::vector<double> places;
  while ((places = march(box[0], box[1], spacing, stretch)).empty() && stretch < 1e300)
    stretch *= 100.0;
  if (places.size() < 2) places = {box[0], box[1]};
  const std::size_t last = places.size() - 2;
  const double steps =
      static_cast<double>(last) + (box[1] - places[last]) / (places.back() - places[last]);
  const double cells = std::min(2.0 * stretch * steps, 1e15);
  const int segments = static_cast<int>(std::ceil(2.0 * steps / cells_per_knot(range, tolerance)));
  for (int k = 0; k < segments; ++k) {
    // Catmull and Rom's cubic, so that the knots show no trace of the march's own steps.
    const double s = steps * k / segments;
    const auto i = static_cast<std::size_t>(s);
    const double u = s - static_cast<double>(i);
    const double gap = places[i + 1] - places[i];
    const double before = i > 0 ? std::sqrt(gap * (places[i] - places[i - 1])) : gap;
    const double after = i < last ? std::sqrt(gap * (places[i + 2] - places[i + 1])) : gap;
    plan.knots.push_back(places[i] +
                         u * (gap + (1.0 - u) * ((1.0 - u) * (before - gap) - u * (after - gap))));
  }
  if (plan.knots.empty()) plan.knots.push_back(box[0]);
  plan.knots.push_back(box[1]);
  plan.points = std::max(static_cast<std::size_t>(std::ceil(cells)), plan.least_checked_points());
  return plan;
}

Spacing graded_spacing(const Range& range, std::vector<double> places, std::vector<double> lengths,
                       double tolerance) {
  const double period = range.is_periodic() ? range.upper.at - range.lower.at : 0.0;
  const double growth = 0.45 / cells_per_knot(range, tolerance);
  const std::size_t n = places.size();
  for (int lap = 0; lap < (period > 0.0 ? 2 : 1); ++lap) {
    for (std::size_t i = 1; i < n; ++i) {
      lengths[i] = std::min(lengths[i], lengths[i - 1] + growth * (places[i] - places[i - 1]));
    }
    for (std::size_t i = n - 1; i-- > 0;) {
      lengths[i] = std::min(lengths[i], lengths[i + 1] + growth * (places[i + 1] - places[i]));
    }
    if (period == 0.0) break;
    const double across =
        std::min(lengths[0], lengths[n - 1]) + growth * (places[0] + period - places[n - 1]);
    lengths[0] = std::min(lengths[0], across);
    lengths[n - 1] = std::min(lengths[n - 1], across);
  }
  return [places = std::move(places), lengths = std::move(lengths), growth](double y) {
    if (y <= places.front()) return lengths.front() + growth * (places.front() - y);
    if (y >= places.back()) return lengths.back() + growth * (y - places.back());
    const std::size_t i = std::ranges::upper_bound(places, y) - places.begin();
    return std::lerp(lengths[i - 1], lengths[i], (y - places[i - 1]) / (places[i] - places[i - 1]));
  };
}

}  // namespace fisherflow
