#include "fisherflow/grid/plan.hpp"

#include <algorithm>
#include <cmath>

#include "grid/mesh/closure.hpp"

namespace fisherflow {

std::size_t AxisPlan::least_points() const {
  const auto needed = [](End end) { return is_wall(end) ? wall_rows : 6; };
  return needed(ends[0]) + needed(ends[1]);
}

double count_points(const GridPlan& plan) {
  double count = 1.0;
  for (const AxisPlan& axis : plan) count *= static_cast<double>(axis.points);
  return count;
}

GridPlan rescaled(GridPlan plan, double factor) {
  for (AxisPlan& axis : plan) {
    const double points = std::round(factor * static_cast<double>(axis.points));
    axis.points = std::max(axis.least_points(), static_cast<std::size_t>(points));
  }
  return plan;
}

}  // namespace fisherflow
