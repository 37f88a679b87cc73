#include "grid/planning/stage_ends.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/line_search.hpp"
#include "grid/planning/spacing.hpp"

namespace fisherflow {
namespace {

// Work is counted in applications of the operator to one node, which take a few nanoseconds.

/// That of planning a stage and setting its grids up, and the same for each of its nodes.
constexpr double work_a_stage = 3e5;
constexpr double work_a_node = 100.0;

/// One grid is kept if it takes less than this, or less than `least_gain` times the work of the
/// stages.
constexpr double negligible_work = 1e7;
constexpr double least_gain = 2.0;

constexpr std::size_t most_stages = 64;

/// The stages share the tolerance, and rounding leaves each about a tenth of this.
constexpr double least_stage_tolerance = 1e-10;

/// The state and the length of a cell, in the state, at some places on an axis and at its finest.
std::vector<std::array<double, 2>> sample_cells(const AxisPlan& axis, const Range& range) {
  constexpr std::size_t samples = 8;
  const Coordinate coordinate(range);
  const std::size_t segments = axis.knots.size() - 1;
  const auto cell_at = [&](std::size_t k) {
    const Jet x = coordinate.state((axis.knots[k] + axis.knots[k + 1]) / 2.0);
    return std::array{x[0], x[1] * (axis.knots[k + 1] - axis.knots[k]) *
                                static_cast<double>(segments) / static_cast<double>(axis.points)};
  };
  std::vector cells{cell_at(0)};
  for (std::size_t k = 1; k < segments; ++k) {
    if (cell_at(k)[1] < cells[0][1]) cells[0] = cell_at(k);
  }
  for (std::size_t k = 0; k <= samples; ++k) cells.push_back(cell_at(k * (segments - 1) / samples));
  return cells;
}

/// The work of a solve from `from` to `to`. Drift costs terms in proportion to the cells that it
/// crosses; diffusion, as the square root of the time.
double predicted_work(const Problem& problem, const Program& coefficients, const GridPlan& plan,
                      double from, double to) {
  const std::size_t d = plan.size();
  std::vector<std::vector<std::array<double, 2>>> cells;
  std::size_t count = 1;
  for (std::size_t i = 0; i < d; ++i)
    count *= cells.emplace_back(sample_cells(plan[i], problem.model.domain[i])).size();
  Matrix points(d, count);
  Matrix lengths(d, count);
  for (std::size_t k = 0; k < count; ++k) {
    for (std::size_t i = 0, rest = k; i < d; rest /= cells[i++].size()) {
      points(i, k) = cells[i][rest % cells[i].size()][0];
      lengths(i, k) = cells[i][rest % cells[i].size()][1];
    }
  }
  Matrix values;
  coefficients.evaluate((from + to) / 2.0, points, values);
  const auto outputs = static_cast<double>(1 + (std::ranges::lower_bound(problem.times, to) -
                                                std::ranges::upper_bound(problem.times, from)));
  double terms = 0.0;
  for (std::size_t k = 0; k < count; ++k) {
    double crossings = 0.0;
    double spreadings = 0.0;
    for (std::size_t i = 0; i < d; ++i) {
      crossings += std::abs(values(2 * i, k)) / lengths(i, k) * (to - from);
      spreadings += values(2 * i + 1, k) / (lengths(i, k) * lengths(i, k)) * (to - from);
    }
    terms = std::max(terms, 3.0 * crossings + 8.0 * std::sqrt(spreadings * outputs));
  }
  return work_a_stage + count_points(plan) * (work_a_node + terms);
}

/// Even steps, and growing ones from well before the first output. An output that is near stands
/// in.
std::vector<double> candidate_times(const Problem& problem) {
  constexpr int even_steps = 128;
  const double start = problem.model.start;
  const double step = (problem.times.back() - start) / even_steps;
  std::vector<double> times{problem.times[1], problem.times.back()};
  for (double since = 0.01 * std::min(problem.times[1] - start, 10.0 * step);
       since < (even_steps - 0.5) * step;) {
    const double gap = std::min(0.25 * since, step);
    const double output = *std::ranges::lower_bound(problem.times, start + since - 0.45 * gap);
    times.push_back(output < start + since + 0.45 * gap ? output : start + since);
    since += gap;
  }
  sort_and_deduplicate(times);
  return times;
}

Sightings between(const Sightings& sightings, double from, double to) {
  Sightings some(sightings.size());
  for (std::size_t i = 0; i < some.size(); ++i) {
    for (Sighting seen : sightings[i]) {
      if (seen.time == from) seen.previous = seen.centre;
      if (seen.time >= from && seen.time <= to) some[i].push_back(seen);
    }
  }
  return some;
}

/// The first stage ends at the first output, or sooner if the mass has moved by many widths. A
/// state without noise of its own has next to no width at first, and gains nothing from an early
/// end.
double earliest_end(const Problem& problem, const Sightings& sightings) {
  constexpr double few_widths = 6.0;
  std::map<double, double> widths_moved;  // By time.
  for (const std::vector<Sighting>& along : sightings) {
    double moved = 0.0;
    for (const Sighting& seen : along) {
      moved =
          seen.time == problem.model.start ? 0.0 : moved + std::abs(seen.centre - seen.previous);
      if (seen.time == problem.model.start || seen.time > problem.times[1]) continue;
      widths_moved[seen.time] = std::max(widths_moved[seen.time], moved / seen.spread);
    }
  }
  double fewest = INFINITY;
  double earliest = problem.times[1];
  for (const auto& [time, widths] : widths_moved) {
    fewest = std::min(fewest, widths);
    if (widths <= std::max(few_widths, 1.5 * fewest)) earliest = time;
  }
  return earliest;
}

/// Ends a stage each time that some bump has changed by `change` along some state. A unit is a
/// doubling of its width, or a move by 5 widths.
std::vector<double> cut_by_change(const Sightings& sightings, const std::vector<double>& times,
                                  double earliest, double change) {
  std::vector<double> ends;
  double from = sightings[0].front().time;
  while (true) {
    double to = times.back();
    for (const std::vector<Sighting>& along : sightings) {
      const Sighting* first = &along.front();
      for (const Sighting& seen : along) {
        if (seen.time <= from) first = &seen;
        if (seen.time <= from || seen.time < earliest ||
            !std::ranges::binary_search(times, seen.time))
          continue;
        const double moved = std::abs(seen.centre - first->centre) /
                             (5.0 * std::min(seen.spread, std::max(first->spread, first->detail)));
        if (moved + std::abs(std::log2(seen.detail / first->detail)) > change)
          to = std::min(to, seen.time);
      }
    }
    ends.push_back(to);
    if (to == times.back() || ends.size() > most_stages) return ends;
    from = to;
  }
}

}  // namespace

bool can_regrid(const GridPlan& plan) {
  const auto is_plain = [](End end) { return !is_mirror(end) && !has_sink(end); };
  return std::ranges::all_of(
      plan, [&](const AxisPlan& axis) { return std::ranges::all_of(axis.ends, is_plain); });
}

std::vector<double> stage_ends(const Problem& problem, const Planner& planner, double tolerance) {
  const Model& model = problem.model;
  std::vector best{problem.times.back()};
  if (std::isinf(best[0]) || !jump_surfaces(model).empty()) return best;
  const GridPlan whole = planner.forecast(tolerance);
  if (!can_regrid(whole)) return best;
  std::vector<Expr> formulas;
  for (std::size_t i = 0; i < model.dimension(); ++i)
    formulas.insert(formulas.end(), {model.drift[i], model.diffusion[i][i]});
  const Program coefficients(formulas);
  double least = predicted_work(problem, coefficients, whole, model.start, best[0]) / least_gain;
  if (!(least * least_gain > negligible_work)) return best;

  const std::vector<double> times = candidate_times(problem);
  Sightings sightings = scout(problem, times);
  const double earliest = earliest_end(problem, sightings);
  sightings = faded(std::move(sightings), earliest);
  for (const double change : {1.0, 2.0, 4.0, 8.0, 16.0, 64.0}) {
    const std::vector<double> ends = cut_by_change(sightings, times, earliest, change);
    const double share = tolerance / static_cast<double>(ends.size());
    if (ends.size() == 1) break;
    if (ends.size() > most_stages || share < least_stage_tolerance) continue;
    double work = 0.0;
    double from = model.start;
    for (const double to : ends) {
      const GridPlan plan = Planner(problem, between(sightings, from, to)).forecast(share);
      work += predicted_work(problem, coefficients, plan, std::exchange(from, to), to);
    }
    if (!(work < least)) continue;
    least = work;
    best = ends;
  }
  return best;
}

GridPlan covering_plan(const Model& model, const std::vector<std::vector<Axis>>& grids,
                       double tolerance) {
  GridPlan plan;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    std::vector<std::pair<double, double>> cells;
    std::array<double, 2> box{INFINITY, -INFINITY};
    for (const std::vector<Axis>& axes : grids) {
      const Axis& axis = axes[i];
      for (int k = 0; k < axis.size(); ++k)
        cells.emplace_back(axis.coordinate_at(k), cell_length(axis, k));
      box = {std::min(box[0], axis.coordinate_at(axis.end_position(0))),
             std::max(box[1], axis.coordinate_at(axis.end_position(1)))};
    }
    std::ranges::sort(cells);
    std::vector<double> places;
    std::vector<double> lengths;
    for (const auto& [place, length] : cells) {
      places.push_back(place);
      lengths.push_back(length);
    }
    const Range& range = model.domain[i];
    plan.push_back(lay_axis(range, box[0], box[1],
                            graded_spacing(range, places, lengths, tolerance), tolerance));
  }
  return plan;
}

}  // namespace fisherflow
