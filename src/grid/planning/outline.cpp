#include "fisherflow/grid/outline.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/normal.hpp"
#include "grid/mesh/profiles.hpp"
#include "grid/planning/request.hpp"
#include "grid/planning/spacing.hpp"

namespace fisherflow {
namespace {

/// A far end depletes about this many nodes before it.
constexpr int depleted_nodes = 3;

/// Tails are continued down to this mass, a score of 11.
constexpr double least_mass = 1e-28;

/// The knots are laid for this cell whatever the level, so that all levels share one smooth map.
constexpr double knot_cell = 0.32;
constexpr double knot_tolerance = 1e-4;

double interpolated(const std::vector<double>& from, const std::vector<double>& to, double at) {
  if (at <= from.front()) return to.front();
  if (at >= from.back()) return to.back();
  const std::size_t i = std::ranges::upper_bound(from, at) - from.begin();
  return std::lerp(to[i - 1], to[i], (at - from[i - 1]) / (from[i] - from[i - 1]));
}

/// The signed marginal masses. Ripples that cancel in them do no harm to integrals either.
Profiles marginals_of(const GridSolver& solver) {
  const Layout& layout = solver.layout();
  Profiles marginals = zero_profiles(layout);
  layout.owned().for_each([&](const Index& node) {
    if (layout.is_sink(node)) return;
    const double mass = solver.masses()[layout.address()(node)];
    for (std::size_t i = 0; i < marginals.size(); ++i) marginals[i][node[layout.slot(i)]] += mass;
  });
  sum_profiles(layout, marginals);
  return marginals;
}

/// Places from the far tail inward, each with the mass beyond it.
using Tail = std::vector<std::pair<double, double>>;

/// One side of a marginal, from the node `middle` outward.
Tail tail_of(const Axis& axis, const std::vector<double>& masses, int middle, int side) {
  const int outward = side == 0 ? -1 : 1;
  const auto edge = [&](int i) {
    return axis.coordinate_at(std::clamp(i + 0.5 * outward, 0.0 - 0.5, axis.size() - 0.5));
  };
  const auto density = [&](int i) {
    return std::abs(masses[i]) / std::abs(edge(i) - edge(i - outward));
  };
  const int skipped = axis.end(side) == End::far ? depleted_nodes
                      : has_sink(axis.end(side)) ? 1
                                                 : 0;
  const int end = side == 0 ? skipped : axis.size() - 1 - skipped;

  // In a tail, ripples show as a negative mass or as a rise.
  const double faint = 1e-3 * total(masses);
  const auto goes_on = [&](int i) {
    const double left = side == 0 ? std::reduce(masses.begin(), masses.begin() + i)
                                  : std::reduce(masses.begin() + i + 1, masses.end());
    return left > faint || (masses[i + outward] > 0.0 && density(i + outward) < density(i));
  };
  int last = middle;
  while (outward * (end - last) > 0 && goes_on(last)) last += outward;
  const bool bounded = last == end && axis.end(side) != End::far;
  if (last != end && outward * (last - middle) > 3) last -= outward;

  Tail tail;
  double beyond = 0.0;
  if (!bounded) {
    const int inner = std::clamp(last - 2 * outward, 0, axis.size() - 1);
    const double fall = std::log(density(inner) / density(last)) /
                        std::abs(axis.coordinate_at(last) - axis.coordinate_at(inner));
    const double least_fall = 2.0 / std::abs(edge(last) - edge(middle - outward));
    const double rate = fall > least_fall ? fall : least_fall;
    beyond =
        density(last) / rate * std::exp(-rate * std::abs(edge(last) - axis.coordinate_at(last)));
    for (int k = static_cast<int>(std::log(beyond / least_mass)); k >= 0; --k)
      tail.emplace_back(edge(last) + outward * k / rate, beyond * std::exp(-k));
  }
  for (int i = last; i != middle; i -= outward)
    tail.emplace_back(edge(i - outward), beyond += std::abs(masses[i]));
  if (tail.empty()) tail.emplace_back(edge(middle), 1e-2 * masses[middle]);
  return tail;
}

Outline outline_of(const Axis& axis, const std::vector<double>& masses) {
  int middle = 0;
  for (double below = 0.0;
       middle + 1 < axis.size() && (below += masses[middle]) < total(masses) / 2.0;)
    ++middle;
  const Tail lower = tail_of(axis, masses, middle, 0);
  const Tail upper = tail_of(axis, masses, middle, 1);
  const double all = lower.back().second + std::abs(masses[middle]) + upper.back().second;
  Outline outline;
  const auto add = [&](const std::pair<double, double>& point, double outward) {
    outline.places.push_back(point.first);
    outline.scores.push_back(-outward * normal_quantile(std::min(point.second / all, 0.9995)));
  };
  for (const auto& point : lower) add(point, -1.0);
  for (auto point = upper.rbegin(); point != upper.rend(); ++point) add(*point, 1.0);
  return outline;
}

/// The length of one score at `y`, as far as the cells need follow it.
double wanted_length(const Outline& outline, double y, const Coordinate& coordinate) {
  const double z =
      std::clamp(outline.score_at(y), outline.scores.front() + 0.25, outline.scores.back() - 0.25);
  const double spread = (outline.place_at(2.0) - outline.place_at(-2.0)) / 4.0;
  const double length = 2.0 * (outline.place_at(z + 0.25) - outline.place_at(z - 0.25));
  // Mass that piles up on a bound needs no small cells there: integrals see only its moments.
  const double from_bound = std::min(y - coordinate.end(0), coordinate.end(1) - y);
  const double least =
      outline.probed ? std::max(0.02 * spread, 0.5 * spread - from_bound) : 0.6 * spread;
  const double excess =
      outline.probed ? std::max({0.0, z - (*outline.probed)[1], -z - (*outline.probed)[0]}) / 2.0
                     : z / 5.0;
  const double outside = std::max({0.0, outline.places.front() - y, y - outline.places.back()});
  return outline.slack * std::max(length, least) * std::hypot(1.0, excess) + outside;
}

}  // namespace

double Outline::score_at(double place) const { return interpolated(places, scores, place); }

double Outline::place_at(double score) const { return interpolated(scores, places, score); }

std::vector<Outline> outlines_of(const GridSolver& solver) {
  const Profiles marginals = marginals_of(solver);
  if (!(total(marginals[0]) > 1e-12))
    throw NumericalError(fmt::format("no mass is left on the grid at t = {:.4g}", solver.time()));
  std::vector<Outline> outlines;
  for (std::size_t i = 0; i < marginals.size(); ++i)
    outlines.push_back(outline_of(solver.layout().axis(i), marginals[i]));
  return outlines;
}

AxisPlan outlined_axis(const Model& model, std::size_t state, std::span<const Outline> outlines,
                       const AxisLevel& level) {
  const Range& range = model.domain[state];
  const Coordinate coordinate(range);
  const auto cell_at = [&](double y) {
    double least = INFINITY;
    for (const Outline& outline : outlines)
      least = std::min(least, wanted_length(outline, y, coordinate));
    return knot_cell * least;
  };

  // The start's interpolation weights need room.
  const double start = coordinate.of_state(model.initial.moments.mean[state]);
  std::array box{start - 8.0 * cell_at(start), start + 8.0 * cell_at(start)};
  if (model.initial.kind == InitialLaw::Kind::density) {
    const auto [from, to] = initial_extent(model.initial, state, level.cut);
    box = {std::min(box[0], coordinate.of_state(from)), std::max(box[1], coordinate.of_state(to))};
  }
  std::vector<double> places;
  for (const Outline& outline : outlines) {
    const double median = outline.place_at(0.0);
    for (const int side : {0, 1}) {
      const double outward = side == 0 ? -1.0 : 1.0;
      const double depth =
          std::hypot(outline.depth.at(side), std::sqrt(-2.0 * std::log(level.cut)));
      const bool cut_short =
          outward * (side == 0 ? outline.scores.front() : outline.scores.back()) < depth;
      const double end = cut_short && std::isfinite(coordinate.end(side))
                             ? coordinate.end(side)
                             : std::lerp(median, outline.place_at(outward * depth), level.extent);
      box.at(side) = outward * std::max(outward * box.at(side), outward * end);
    }
    for (int k = -44; k <= 44; ++k) places.push_back(outline.place_at(0.25 * k));
  }
  box = {within_range(coordinate, box[0]), within_range(coordinate, box[1])};
  if (range.is_periodic()) box = {coordinate.end(0), coordinate.end(1)};

  std::erase_if(places, [&](double y) { return y < box[0] || y > box[1]; });
  places.insert(places.end(), {box[0], start, box[1]});
  sort_and_deduplicate(places);
  std::vector<double> cells(places.size());
  std::ranges::transform(places, cells.begin(), cell_at);
  const Spacing spacing = graded_spacing(range, places, cells, knot_tolerance);
  AxisPlan plan = lay_axis(range, box[0], box[1], spacing, knot_tolerance);
  plan.points = static_cast<std::size_t>(
      std::ceil(static_cast<double>(plan.points) * knot_cell / level.cell));
  return plan;
}

GridPlan pilot_plan(const Problem& problem) {
  constexpr double most_points = 40;
  GridPlan plan = first_plan(problem, {.tolerance = 1e-2});
  for (AxisPlan& axis : plan) {
    if (plan.size() > 2) axis.points = std::min<std::size_t>(axis.points, most_points);
  }
  return plan;
}

double plan_memory(const Problem& problem, const GridPlan& plan) {
  return memory_needed(problem, plan);
}

}  // namespace fisherflow
