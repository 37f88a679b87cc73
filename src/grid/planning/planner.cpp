// Later grids, from what the last trial has shown.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/line_search.hpp"
#include "grid/planning/planner.hpp"
#include "grid/planning/spacing.hpp"

namespace fisherflow {
namespace {

/// A cell's error goes as this power of its length where the density is smooth: the order, and
/// one more for the cell's mass, less a margin.
constexpr double smooth_power = 8.5;

/// One widening need not go further up a barrier than this. Beyond, the drift only makes the grid
/// stiff.
constexpr double least_fall = 1e-12;

/// How much each cell should change so that the roughness sums to `target`. The fewest points do
/// that when every cell has the same error. Cut by s, a cell gives 1 / s cells of error e s^power.
std::vector<double> cell_changes(const std::vector<double>& roughness,
                                 const std::vector<double>& powers, double target) {
  std::vector<double> changes(roughness.size());
  double each = target / static_cast<double>(roughness.size());
  for (int round = 0; round < 4; ++round) {
    double cells = 0.0;
    for (std::size_t k = 0; k < roughness.size(); ++k) {
      changes[k] = std::pow(each / (roughness[k] + 1e-300), 1.0 / powers[k]);
      // A singular point spoils the same few cells however small they are.
      cells += powers[k] < smooth_power ? 1.0 : 1.0 / changes[k];
    }
    each = target / (cells + 1e-300);
  }
  return changes;
}

/// The power of the cell's length in each cell's error: lower at walls and singular points, where
/// the two grids show it. A grid that is merely too coarse shows it too, so away from the bounds
/// it is believed only if told to.
std::vector<double> local_powers(const Survey& survey, std::size_t state, bool anywhere) {
  const Axis& axis = survey.axes[state];
  const auto at_bound = [&](int side) {
    return is_wall(axis.end(side)) || is_mirror(axis.end(side));
  };
  const std::vector<double>& fine = survey.fine_roughness[state];
  const std::vector<double>& coarse = survey.coarse_roughness[state];
  const double ratio = static_cast<double>(fine.size()) / static_cast<double>(coarse.size());
  const auto peak = [](const std::vector<double>& values, double at) {
    const auto middle = static_cast<std::ptrdiff_t>(at);
    return *std::max_element(values.begin() + std::max<std::ptrdiff_t>(middle - 4, 0),
                             values.begin() + std::min(middle + 5, std::ssize(values)));
  };
  std::vector<double> powers(fine.size(), smooth_power);
  for (std::size_t k = 0; k < fine.size(); ++k) {
    if (!anywhere && !(k < 12 && at_bound(0)) && !(k + 12 >= fine.size() && at_bound(1))) continue;
    const double at = static_cast<double>(k) + 0.5;
    const double power = std::log(peak(coarse, at / ratio) / peak(fine, at)) / std::log(ratio);
    // Ripples converge slowly too, but they are not local peaks.
    if (power < 6.5 && peak(fine, at) > 0.3 * std::ranges::max(fine)) {
      powers[k] = std::max(power, survey.estimate > 1e-2 ? 4.0 : 2.0);
    }
  }
  return powers;
}

/// An eighth difference passes through zero between its lobes; this bridges the gaps.
std::vector<double> enveloped(const std::vector<double>& values) {
  const auto n = std::ssize(values);
  std::vector<double> result(values.size(), 0.0);
  for (std::ptrdiff_t i = 0; i < n; ++i) {
    for (std::ptrdiff_t k = -1; k <= 1; ++k)
      result[i] += values[std::clamp<std::ptrdiff_t>(i + k, 0, n - 1)] / 3.0;
  }
  return result;
}

double at_end(const std::vector<double>& profile, int side, std::size_t depth) {
  return profile[side == 0 ? depth : profile.size() - 1 - depth];
}

/// The roughness that should steer the points on one axis.
std::vector<double> steering(const Survey& survey, std::size_t state, double leak_limit) {
  std::vector<double> rough = enveloped(survey.roughness[state]);
  const std::size_t n = rough.size();
  for (const int side : {0, 1}) {
    const End end = survey.axes[state].end(side);
    const auto at = [&](std::size_t depth) -> double& {
      return rough[side == 0 ? depth : n - 1 - depth];
    };
    for (std::size_t depth = 0; depth < 6; ++depth) {
      // Mass that runs into a far end makes a layer there, which a wider box removes.
      if (end == End::far && survey.leak > leak_limit) at(depth) = std::min(at(depth), at(6));
    }
  }
  return rough;
}

/// Where each state's burden is greatest.
std::vector<double> peak_of(const Survey& survey) {
  std::vector<double> point;
  for (std::size_t i = 0; i < survey.axes.size(); ++i) {
    const std::vector<double>& burden = survey.burden[i];
    point.push_back(survey.axes[i].node(
        static_cast<int>(std::ranges::max_element(burden) - burden.begin()))[0]);
  }
  return point;
}

/// Whether mass lies at a far end from which the drift reaches infinity in next to no time.
bool runs_away(const Problem& problem, const Survey& survey) {
  const Model& model = problem.model;
  if (std::isinf(survey.leak_time)) return false;
  Line line{.point = peak_of(survey), .t = survey.leak_time};
  for (line.axis = 0; line.axis < model.dimension(); ++line.axis) {
    const Axis& axis = survey.axes[line.axis];
    const double length = axis.node(axis.size() - 1)[0] - axis.node(0)[0];
    for (const int side : {0, 1}) {
      if (side_of(model.domain[line.axis], side).boundary != Boundary::open) continue;
      const double outward = side == 0 ? -1.0 : 1.0;
      std::vector<double> places{axis.node(side * (axis.size() - 1))[0]};
      for (int k = 0; k < 40; ++k)
        places.push_back(places.back() + outward * std::ldexp(length, k - 3));
      const std::vector<double> drift =
          values_along(Program({outward * model.drift[line.axis]}), line, places);
      double time = 0.0;
      for (std::size_t k = 0; k + 1 < places.size(); ++k) {
        time += drift[k] > 0.0 ? std::abs(places[k + 1] - places[k]) / drift[k] : INFINITY;
      }
      if (time < 0.02 * (problem.times.back() - model.start)) return true;
    }
  }
  return false;
}

}  // namespace

double Planner::excess(const Survey& survey, std::size_t state, int side, double tolerance) const {
  if (survey.axes[state].end(side) != End::far) return 0.0;
  // The leak is shared out by the mass next to each far end, unless it has left none there.
  const auto beside = [&](std::size_t i, int s) {
    return survey.axes[i].end(s) == End::far
               ? at_end(survey.burden[i], s, 0) + at_end(survey.burden[i], s, 1)
               : 0.0;
  };
  double most = 0.0;
  for (std::size_t i = 0; i < survey.axes.size(); ++i)
    most = std::max({most, beside(i, 0), beside(i, 1)});
  const double part =
      most < 1e-6 * survey.leak ? 1.0 : std::min(1.0, 3.0 * beside(state, side) / (most + 1e-300));
  const double leak = survey.leak > leak_share * tolerance
                          ? 3.0 * part * survey.leak / (leak_share * tolerance)
                          : 0.0;
  // Ripples fill the tails of a grid that is still too coarse.
  const double tail = survey.tails[state].at(side) / std::max(tolerance, survey.estimate);
  return std::max(leak, widenings_[state].at(side).futile ? 0.0 : tail);
}

bool Planner::box_is_too_small(Survey survey, double tolerance) const {
  if (survey.leak < 0.5 * tolerance) survey.leak = 0.0;
  for (std::size_t i = 0; i < survey.axes.size(); ++i) {
    if (std::max(excess(survey, i, 0, tolerance), excess(survey, i, 1, tolerance)) > 3.0)
      return true;
  }
  return false;
}

double Planner::new_end(const Survey& survey, std::size_t state, int side, double tolerance) {
  const Axis& axis = survey.axes[state];
  const Coordinate coordinate(problem_.model.domain[state]);
  const std::vector<double>& burden = survey.burden[state];
  const double outward = side == 0 ? -1.0 : 1.0;
  const double end = axis.end(side) == End::far ? axis.coordinate_at(axis.end_position(side))
                                                : coordinate.end(side);
  Widening& widening = widenings_[state].at(side);
  const double too_much = excess(survey, state, side, tolerance);
  if (too_much <= 1.0) {
    if (widening.count > 0 || axis.is_periodic() || std::isinf(problem_.times.back())) return end;
    std::size_t depth = 0;
    for (double cut = 0.0;
         depth + 8 < burden.size() && (cut += at_end(burden, side, depth)) < 1e-3 * tolerance;)
      ++depth;
    return depth > 2 ? axis.coordinate_at(axis.end_position(side) -
                                          outward * static_cast<double>(depth - 1))
                     : end;
  }
  std::size_t middle = 0;
  for (double below = 0.0;
       middle + 1 < burden.size() && (below += burden[middle]) < total(burden) / 2.0;)
    ++middle;
  const double length =
      axis.coordinate_at(axis.end_position(1)) - axis.coordinate_at(axis.end_position(0));
  const double reach =
      std::max(std::abs(end - axis.coordinate_at(static_cast<double>(middle))), 0.25 * length);
  // First suppose a tail between a Gaussian's and an exponential's; then a power law through two
  // trials.
  const double cut_off = std::min(too_much * leak_share * tolerance, 0.3);
  double factor = std::clamp(
      std::pow(std::log(0.1 * leak_share * tolerance) / std::log(cut_off), 0.85), 1.15, 3.0);
  if (widening.count > 0) {
    const double power =
        std::log(widening.excess / too_much) / std::log(std::max(reach / widening.reach, 1.1));
    factor = std::clamp(std::pow(3.0 * too_much, 1.0 / std::max(power, 0.05)), 1.15,
                        power > 0.2 ? std::pow(3.0, widening.count) : 4.0);
    widening.futile = widening.count > 1 && power < 0.2 && survey.leak < leak_share * tolerance;
    if (widening.futile) return end;
  }
  if (coordinate.is_logarithmic()) factor = std::min(factor, 2.0);
  widening = {widening.count + 1, reach, too_much};
  const double wider = within_range(coordinate, end + outward * (factor - 1.0) * reach);
  if (wider <= coordinate.end(0) || wider >= coordinate.end(1) || survey.leak > 0.5) return wider;
  if (!moves_alone(state) && problem_.model.depends_on_time()) return wider;
  // Other states may move the barrier, and then it is only a hint.
  const double barrier = confined({peak_of(survey), state}, end, wider, least_fall);
  return moves_alone(state) ? barrier
                            : end + outward * std::max(outward * (barrier - end),
                                                       std::min(factor - 1.0, 0.3) * reach);
}

void Planner::check_progress(const Survey& survey, double tolerance) {
  const bool stalled =
      survey.leak > tolerance && survey.leak > survey.estimate &&
      std::abs(survey.leak_history - last_leak_history_) < 0.1 * survey.leak_history;
  stalls_ = stalled ? stalls_ + 1 : 0;
  last_leak_history_ = survey.leak_history;
  if (stalls_ < 3 &&
      !(survey.leak > std::max(tolerance, survey.estimate) && runs_away(problem_, survey)))
    return;
  const std::string& place = problem_.model.sources.front().place;
  if (std::isinf(survey.leak_time)) {
    throw NumericalError(
        fmt::format("{}: the model has no single limit as t goes to infinity: mass leaves however "
                    "wide the box is",
                    place));
  }
  throw NumericalError(fmt::format(
      "{}: the SDE explodes: from about t = {:.4g} on, a mass of {:.2g} escapes to infinity", place,
      survey.leak_time, survey.leak));
}

GridPlan Planner::revise(const GridPlan& plan, const Survey& survey, double tolerance, double aim) {
  check_progress(survey, tolerance);
  Profiles rough;
  double all = 1e-300;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    rough.push_back(steering(survey, i, leak_share * tolerance));
    all += total(rough.back());
  }
  // Where mass hits a far end the two grids differ for that reason alone, but that is no cause
  // to take points away.
  const double error =
      std::max({survey.estimate - survey.leak, 0.1 * survey.estimate,
                std::min(survey.estimate, aim), 1e-3 * aim, std::min(survey.quantity_error, 1e-2)});
  const double target = all * aim / error / static_cast<double>(plan.size());
  const double coarsest = survey.estimate < 1e-2 ? 2.0 : 1.3;
  const double finest = survey.estimate < 1e-2 ? 1.0 / 64.0 : 1.0 / 8.0;
  // A formula such as sqrt(v) is not smooth at a mirror, which the density does not show.
  const bool for_quantities = survey.quantity_error > std::max(aim, 3.0 * survey.estimate);

  const std::vector<Expr> jumps = jump_surfaces(problem_.model);
  ++revisions_;
  GridPlan revised;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const Axis& axis = survey.axes[i];
    const bool may_be_singular =
        revisions_ > 3 ||
        std::ranges::any_of(jumps, [&](const Expr& surface) { return surface.depends_on(i); });
    const std::vector<double> changes =
        cell_changes(rough[i], local_powers(survey, i, may_be_singular), target);
    std::vector<double> places;
    std::vector<double> lengths;
    for (int k = 0; k < axis.size(); ++k) {
      if (axis.is_sink(k)) continue;
      double change = total(rough[i]) > 0.0 ? std::clamp(changes[k], finest, coarsest)
                                            : std::pow(aim / error, 0.2);
      const bool at_mirror =
          (k < 2 && is_mirror(axis.end(0))) || (k >= axis.size() - 2 && is_mirror(axis.end(1)));
      if (at_mirror && for_quantities) change = std::min(change, 0.1);
      places.push_back(axis.coordinate_at(k));
      lengths.push_back(std::min(change, coarsest) * cell_length(axis, k));
    }
    const Range& range = problem_.model.domain[i];
    const double lower = new_end(survey, i, 0, tolerance);
    const double upper = new_end(survey, i, 1, tolerance);
    revised.push_back(
        lay_axis(range, lower, upper, graded_spacing(range, places, lengths, aim), aim));
    revised.back().damped = plan[i].damped;
  }
  return revised;
}

}  // namespace fisherflow
