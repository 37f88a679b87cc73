#include "projection/long_run.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "family/affine_frame.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/attractors.hpp"
#include "projection/guards.hpp"

namespace fisherflow {
namespace {

using Point = std::vector<double>;

/// In this many mixing times, a leak that the family cannot see stays under 1e-4.
constexpr double safe_mixings = 1e5;

constexpr double least_survivors = 1e-12;

/// A point of each well or cycle of the drift that the density is cut off from.
std::vector<Point> cut_off_wells(const Model& model, const FlowState& state) {
  constexpr double empty = -18.0;  // The log of a density that is not seen, in units of its widths.
  const Moments moments = moments_of(state.density->quadrature());
  const VectorXd widths = as_matrix(moments.covariance).diagonal().cwiseSqrt();
  const double least = empty + std::log(state.density->mass()) - widths.array().log().sum();
  std::vector<Point> wells;
  for (const Attractor& attractor : find_attractors(
           model, {state.time, moments.mean, to_vector(widths), safe_mixings * state.mixing_time}))
    wells.push_back(attractor.point);
  const auto is_seen = [&](const MatrixXd& points) {
    return std::ranges::min(state.density->log_density(to_matrix(points))) >= least;
  };
  // With one state, the barrier between two full wells is on the straight way.
  if (model.dimension() == 1 && !model.domain[0].is_periodic() && !wells.empty()) {
    const auto [lowest, highest] = std::ranges::minmax(wells);
    if (!is_seen(Eigen::RowVectorXd::LinSpaced(200, lowest[0], highest[0]))) {
      // A message names the first, which should be an empty one.
      std::ranges::stable_partition(wells,
                                    [&](const Point& well) { return !is_seen(as_vector(well)); });
      return wells;
    }
  }
  std::erase_if(wells, [&](const Point& well) { return is_seen(as_vector(well)); });
  return wells;
}

[[noreturn]] void reject_well(const Model& model, const Point& well) {
  throw LeavesFamily(
      fmt::format("the drift has another well at {} = {:.4g}, beyond a barrier that is too high "
                  "for the family to follow over so long a time; use solve",
                  fmt::join(model.state, ", "), fmt::join(well, ", ")));
}

/// The stationary law of one state between reflecting or open ends, exp(integral of 2 f / a) / a,
/// on even nodes that cover the state's density and the `wells`.
Rule zero_flux_law(const Model& model, const FlowState& state, const std::vector<Point>& wells) {
  constexpr std::size_t count = 100'000;
  constexpr double margin = 15.0;  // Standard deviations.
  const Moments own = moments_of(state.density->quadrature());
  const double lowest = std::min(own.mean[0], std::ranges::min(wells)[0]);
  const double highest = std::max(own.mean[0], std::ranges::max(wells)[0]);
  const double room = std::max(highest - lowest, margin * std::sqrt(own.covariance(0, 0)));
  const Range& range = model.domain[0];
  const double lower = std::max(range.lower.at, lowest - room);
  const double upper = std::min(range.upper.at, highest + room);
  const double step = (upper - lower) / count;
  Rule law{Matrix(1, count), {}};
  for (std::size_t n = 0; n < count; ++n)
    law.nodes(0, n) = lower + step * (static_cast<double>(n) + 0.5);
  Matrix values;
  Program({model.drift[0] / model.diffusion[0][0], model.diffusion[0][0]})
      .evaluate(state.time, law.nodes, values);
  Eigen::ArrayXd logs = Eigen::ArrayXd::Zero(count);
  for (std::size_t n = 1; n < count; ++n)
    logs[n] = logs[n - 1] + step * (values(0, n - 1) + values(0, n));
  const Eigen::ArrayXd masses = (logs - logs.maxCoeff()).exp() / as_vector(values.row(1)).array();
  // Even nodes can follow neither a heavy tail nor the pole at an edge.
  const auto is_resolved = [&](const Side& side, double end, double mass) {
    return mass < 1e-13 * masses.sum() || (end == side.at && side.is_wall() && side.shape == 1.0);
  };
  if (!masses.allFinite() || !is_resolved(range.lower, lower, masses[0]) ||
      !is_resolved(range.upper, upper, masses[count - 1])) {
    reject_well(model, wells.front());
  }
  law.weights = to_vector(masses / masses.sum());
  return law;
}

/// Near a stationary density BDF's steps mostly grow tenfold each, so it costs little to wait for
/// any slow change. Where a lightly damped wave holds the steps down, a density at rest is enough.
FlowState settle(const Model& model, Flow& flow) {
  constexpr int most_looks = 60;
  constexpr double growth = 3.2;
  constexpr std::size_t cheap_evaluations = 150;
  // Such a wave never falls below the error of the steps.
  const double restless_change = model.dimension() == 1 ? 1e-5 : 1e-4;
  FlowState before = flow.state();
  double age = std::max(before.time - model.start, 1e-3 * before.mixing_time);
  for (int look = 0; look < most_looks && std::isfinite(age); ++look) {
    age *= growth;
    const std::size_t spent = flow.evaluations();
    FlowState now = reach(flow, model.start + age);
    const bool may_leak = model.absorbs() && now.density->mass() >= least_survivors;
    const bool is_dear = flow.evaluations() - spent > cheap_evaluations && !may_leak;
    if (age > (is_dear ? 3.0 : 1e8) * now.mixing_time &&
        l1_distance(*now.density, *before.density) < (is_dear ? restless_change : 1e-6))
      return now;
    before = std::move(now);
  }
  throw NumericalError("the density does not settle: there may be no stationary one");
}

}  // namespace

bool forgets_its_past(const Model& model) {
  constexpr double highest_squared_correlation = 1.0 - 1e-6;
  if (model.absorbs() || model.depends_on_time()) return false;
  const auto at_start = [&](const Expr& formula) {
    return Program({formula}).at(model.start, model.initial.moments.mean)[0];
  };
  const auto& a = model.diffusion;
  if (model.dimension() == 1) return at_start(a[0][0]) > 0.0;
  for (const std::size_t quiet : {0U, 1U}) {
    if (!a[quiet][quiet].is_zero()) continue;
    const std::size_t noisy = 1 - quiet;
    const Expr coupling = derivative(model.drift[quiet], Expr::variable(noisy));
    return at_start(a[noisy][noisy] * coupling * coupling) > 0.0;
  }
  return at_start(a[0][1] * a[0][1] / (a[0][0] * a[1][1])) < highest_squared_correlation;
}

FlowState limit(const Model& model, Flow& flow) {
  FlowState state = settle(model, flow);
  if (model.absorbs()) {
    if (state.density->mass() < least_survivors) return state;
    throw LeavesFamily("paths leave so rarely that the family does not see it; use solve");
  }
  const std::vector<Point> wells = cut_off_wells(model, state);
  if (wells.empty()) return state;
  if (model.dimension() > 1 || model.domain[0].is_periodic()) reject_well(model, wells.front());
  flow.start_from(model.start, zero_flux_law(model, state, wells));
  return flow.state();
}

void require_one_basin(const Model& model, const FlowState& state) {
  if (!(state.time - model.start > safe_mixings * state.mixing_time) ||
      state.density->mass() == 0.0)
    return;
  const std::vector<Point> wells = cut_off_wells(model, state);
  if (!wells.empty()) reject_well(model, wells.front());
}

}  // namespace fisherflow
