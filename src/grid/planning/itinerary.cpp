#include "grid/planning/itinerary.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/model/time_spans.hpp"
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

/// Of the greatest. The forecast is too rough for shares that differ by more.
constexpr double least_claim = 0.05;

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

/// The work of a solve. Drift costs terms in proportion to the cells that it
/// crosses; diffusion, as the square root of the time.
double predicted_work(const Problem& problem, const GridPlan& plan) {
  const Model& model = problem.model;
  const double from = model.start;
  const double to = problem.times.back();
  std::vector<Expr> formulas;
  for (std::size_t i = 0; i < plan.size(); ++i)
    formulas.insert(formulas.end(), {model.drift[i], model.diffusion[i][i]});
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
  Program(formulas).evaluate((from + to) / 2.0, points, values);
  const auto outputs = static_cast<double>(problem.times.size() - 1);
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

/// A grid slides along a state only if that does not make the coefficients start to change in time.
bool may_slide(const Model& model, std::size_t state) {
  const Range& range = model.domain[state];
  if (range.lower.boundary != Boundary::open || range.upper.boundary != Boundary::open ||
      model.initial.bumps.size() > 1)
    return false;
  return (model.depends_on_time() && !is_stepwise(model)) ||
         std::ranges::none_of(model.sources,
                              [&](const Formula& source) { return source.expr.depends_on(state); });
}

/// The scout's forecast at many times, and the ways to cut it into legs.
class Route {
 public:
  explicit Route(const Problem& problem)
      : problem_(problem), times_(candidate_times(problem)), sightings_(scout(problem, times_)) {
    for (std::size_t i = 0; i < sightings_.size(); ++i)
      slides_.push_back(may_slide(problem.model, i));
    earliest_ = earliest_end();
    sightings_ = faded(std::move(sightings_), earliest_);
  }

  /// Whether the closure could be followed to the end.
  [[nodiscard]] bool is_whole() const { return sightings_[0].back().time == times_.back(); }

  /// Ends a leg each time that some bump has changed by `change` along some state. A unit is a
  /// doubling of its width, or a move by 5 widths.
  [[nodiscard]] std::vector<Leg> legs(double change) const {
    std::vector<Leg> legs;
    for (double from = problem_.model.start; from < times_.back() && legs.size() <= most_stages;
         from = legs.back().to) {
      Leg leg{from, times_.back()};
      for (std::size_t i = 0; i < sightings_.size(); ++i)
        leg.to = std::min(leg.to, end_along(i, from, change));
      for (std::size_t i = 0; i < sightings_.size(); ++i) {
        leg.velocity.push_back(
            slides_[i] ? (centre_at(i, leg.to) - centre_at(i, from)) / (leg.to - from) : 0.0);
      }
      legs.push_back(std::move(leg));
    }
    return legs;
  }

  /// What a leg's own grid would see.
  [[nodiscard]] Sightings seen_on(const Leg& leg) const {
    Sightings some(sightings_.size());
    for (std::size_t i = 0; i < some.size(); ++i) {
      for (Sighting seen : sightings_[i]) {
        if (seen.time < leg.from || seen.time > leg.to) continue;
        seen.centre -= leg.velocity[i] * (seen.time - leg.from);
        seen.previous =
            seen.time == leg.from || some[i].empty() ? seen.centre : some[i].back().centre;
        some[i].push_back(seen);
      }
    }
    return some;
  }

 private:
  [[nodiscard]] double centre_at(std::size_t state, double t) const {
    return std::ranges::lower_bound(sightings_[state], t, {}, &Sighting::time)->centre;
  }

  /// How far a bump strays between two of its sightings, as seen from a grid that slides if it may.
  [[nodiscard]] double straying(std::size_t state, std::size_t first, std::size_t last) const {
    const std::vector<Sighting>& along = sightings_[state];
    const double velocity = slides_[state] ? (along[last].centre - along[first].centre) /
                                                 (along[last].time - along[first].time)
                                           : 0.0;
    double farthest = 0.0;
    for (std::size_t k = first + 1; k <= last; ++k) {
      farthest = std::max(farthest, std::abs(along[k].centre - along[first].centre -
                                             velocity * (along[k].time - along[first].time)));
    }
    return farthest;
  }

  [[nodiscard]] double end_along(std::size_t state, double from, double change) const {
    const std::vector<Sighting>& along = sightings_[state];
    double to = times_.back();
    for (std::size_t k = 0, first = 0; k < along.size(); ++k) {
      const Sighting& seen = along[k];
      if (seen.time <= from) first = k;
      if (seen.time <= from || seen.time < earliest_ || seen.time >= to ||
          !std::ranges::binary_search(times_, seen.time))
        continue;
      const double width =
          std::min(seen.spread, std::max(along[first].spread, along[first].detail));
      if (straying(state, first, k) / (5.0 * width) +
              std::abs(std::log2(seen.detail / along[first].detail)) >
          change)
        to = seen.time;
    }
    return to;
  }

  /// The first leg ends at the first output, or sooner if the mass has moved by many widths. A
  /// state without noise of its own has next to no width at first, and gains nothing from an early
  /// end.
  [[nodiscard]] double earliest_end() const {
    constexpr double few_widths = 6.0;
    std::map<double, double> widths_moved;  // By time.
    for (std::size_t i = 0; i < sightings_.size(); ++i) {
      for (std::size_t k = 0, first = 0; k < sightings_[i].size(); ++k) {
        const Sighting& seen = sightings_[i][k];
        if (seen.time == problem_.model.start) first = k;
        if (k == first || seen.time > problem_.times[1]) continue;
        widths_moved[seen.time] =
            std::max(widths_moved[seen.time], straying(i, first, k) / seen.spread);
      }
    }
    double fewest = INFINITY;
    double earliest = problem_.times[1];
    for (const auto& [time, widths] : widths_moved) {
      fewest = std::min(fewest, widths);
      if (widths <= std::max(few_widths, 1.5 * fewest)) earliest = time;
    }
    return earliest;
  }

  const Problem& problem_;
  std::vector<double> times_;  ///< At which a leg may end.
  Sightings sightings_;
  std::vector<bool> slides_;
  double earliest_ = 0.0;
};

}  // namespace

bool can_regrid(const GridPlan& plan) {
  const auto is_plain = [](End end) { return !is_mirror(end) && !has_sink(end); };
  return std::ranges::all_of(
      plan, [&](const AxisPlan& axis) { return std::ranges::all_of(axis.ends, is_plain); });
}

std::vector<Leg> itinerary(const Problem& problem, const Planner& planner, double tolerance) {
  if (std::isinf(problem.times.back()) || !jump_surfaces(problem.model).empty()) return {};
  const GridPlan whole = planner.forecast(tolerance);
  if (!can_regrid(whole)) return {};
  double least = predicted_work(problem, whole) / least_gain;
  if (!(least * least_gain > negligible_work)) return {};

  const Route route(problem);
  if (!route.is_whole()) return {};
  // Work goes as tolerance^-cost, so its sum is least with shares that go as work^(1 / (1 + cost)).
  const double cost = static_cast<double>(problem.model.dimension() + 1) / 8.0;
  std::vector<Leg> best;
  for (const double change : {1.0, 2.0, 4.0, 8.0, 16.0, 64.0}) {
    std::vector<Leg> legs = route.legs(change);
    const double share = tolerance / static_cast<double>(legs.size());
    if (legs.size() > most_stages || (legs.size() > 1 && share < least_stage_tolerance)) continue;
    double work = 0.0;
    for (Leg& leg : legs) {
      const Problem part = problem_on(problem, leg);
      const double its = predicted_work(part, Planner(part, route.seen_on(leg)).forecast(share));
      leg.claim = std::pow(its, 1.0 / (1.0 + cost));
      work += its;
    }
    const double greatest = std::ranges::max(legs, {}, &Leg::claim).claim;
    const double least_part = std::max(least_claim, least_stage_tolerance / share);
    for (Leg& leg : legs) leg.claim = std::max(leg.claim, least_part * greatest);
    if (work < least) best = legs;
    least = std::min(least, work);
    if (legs.size() == 1) break;
  }
  return best;
}

Problem problem_on(Problem problem, const Leg& leg) {
  std::erase_if(problem.times, [&](double t) { return t <= leg.from || t >= leg.to; });
  problem.times.insert(problem.times.begin(), leg.from);
  problem.times.push_back(leg.to);
  Model& model = problem.model;
  model.start = leg.from;
  std::vector<Expr> states;
  for (const double velocity : leg.velocity)
    states.push_back(Expr::variable(states.size()) + velocity * (Expr::time() - leg.from));
  const auto follow = [&](Expr& formula) { formula = substitute(formula, states); };
  for (std::size_t i = 0; i < states.size(); ++i) {
    model.drift[i] = substitute(model.drift[i], states) - leg.velocity[i];
    std::ranges::for_each(model.noise[i], follow);
    std::ranges::for_each(model.diffusion[i], follow);
  }
  follow(model.killing);
  for (Formula& source : model.sources) follow(source.expr);
  for (Expectation& expectation : problem.expectations) follow(expectation.formula.expr);
  return problem;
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
