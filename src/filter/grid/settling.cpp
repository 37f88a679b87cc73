#include "filter/grid/settling.hpp"

#include <algorithm>
#include <cmath>

#include "filter/weights.hpp"

namespace fisherflow {
namespace {

/// The matrices of a home with so many nodes cost about as much as so many data away from it.
constexpr double usual_nodes = 150.0;
constexpr double data_per_home = 40.0;

constexpr std::size_t most_nodes = 500;

/// A home reaches beyond what has been needed by this share of that on each side, and its cells are
/// smaller by this factor.
constexpr double spare_width = 0.06;
constexpr double spare_cell = 0.92;

/// A datum whose evidence is below this share of its largest likelihood asks about the far tails.
constexpr double least_evidence = 1e-7;

}  // namespace

Settling::Home::Home(const ObservationModel& observation, std::shared_ptr<MeshPair> meshes,
                     const MeshTargets& targets)
    : pair(std::move(meshes)),
      likelihood(observation, *pair),
      differences(pair->fine.as_band(pair->fine.differences(0), 1e-3 * targets.roughness)),
      to_twin(pair->fine.as_band(pair->to_twin[0], 1e-3 * targets.roughness)) {}

bool Settling::suits(const Model& model) {
  return model.dimension() == 1 && !model.depends_on_time();
}

Settling::Settling(const FilterProblem& problem, GridSteps& steps, double tolerance)
    : observation_(problem.observation),
      steps_(steps),
      suits_(suits(problem.signal.model)),
      interval_(problem.interval),
      targets_(tolerance, 0) {}

Settling::Home* Settling::home_of(const GridState& state) {
  if (state.extents.size() != 1 || state.extents[0] != tally.home) return nullptr;
  if (!home_ || home_->pair->fine.extents()[0] != tally.home) {
    home_.emplace(observation_, steps_.meshes(state), targets_);
    // The twin has shorter tails here too, so that their distance shows what the tails do.
    home_->pair->fine.keep_transition(interval_, 0.01 * targets_.negligible);
    if (steps_.has_twins()) home_->pair->twin.keep_transition(interval_, targets_.negligible);
  }
  return &*home_;
}

bool Settling::holds(const Home& home, std::span<const double> weights) {
  if (!(home.pair->fine.edge_weight(weights) <= targets_.most_at_edge)) return false;
  work_.resize(weights.size());
  home.differences.apply(weights, work_);
  return sum_of_sizes(work_) <= targets_.roughness;
}

bool Settling::predict(GridState& state, double t) {
  Home* const home = home_of(state);
  if (home == nullptr || !home->pair->fine.can_carry(t - state.time)) return false;
  if (t <= state.time) return true;
  trial_ = state.fine;
  const double lost = std::abs(home->pair->fine.carry(trial_, t - state.time));
  const double mass = normalise(trial_);
  if (!(mass > least_evidence && lost <= targets_.most_lost) || !holds(*home, trial_)) return false;
  std::swap(state.fine, trial_);
  if (steps_.has_twins()) home->pair->twin.carry(state.twin, t - state.time);
  normalise(state.twin);
  state.time = t;
  state.log_likelihood += std::log(mass);
  state.leaked += lost;
  state.found.clear();
  return true;
}

bool Settling::correct(GridState& state, const Datum& datum) {
  Home* const home = home_of(state);
  if (home == nullptr) return false;
  if (datum.present() == 0) return true;
  const auto& [log_scale, factors] = home->likelihood(datum);
  trial_ = state.fine;
  const double evidence = multiply_weights(trial_, factors);
  if (!(evidence > least_evidence && log_scale > moment::impossible && std::isfinite(log_scale)) ||
      !holds(*home, trial_)) {
    return false;
  }
  std::swap(state.fine, trial_);
  multiply_weights(state.twin, std::span(factors).subspan(state.fine.size()));
  state.log_likelihood += log_scale + std::log(evidence);
  state.found.clear();
  return true;
}

double Settling::error_estimate(const GridState& state) {
  work_.resize(state.twin.size());
  const Home& home = *home_of(state);
  home.to_twin.apply(state.fine, work_);
  return twin_error(l1_distance(work_, state.twin) + home.pair->fine.edge_weight(state.fine),
                    state.leaked);
}

void Settling::widen_wanted(const Extent& needed) {
  Extent& wanted = tally.wanted;
  if (wanted.points == 0) wanted = needed;
  const double cell = std::min(wanted.cell(), needed.cell());
  wanted.lower = std::min(wanted.lower, needed.lower);
  wanted.upper = std::max(wanted.upper, needed.upper);
  wanted.points = std::lround(std::min((wanted.upper - wanted.lower) / cell, 1e9));
  // A state that wanders off leaves its old places behind.
  if (wanted.points > most_nodes) wanted = needed;
}

void Settling::settle(GridState& state, bool may_move) {
  ++tally.unsettled;
  if (!suits_ || !may_move || state.at_start || state.extents[0].is_graded()) return;
  steps_.complete(state, targets_);
  const Extent own = state.extents[0];
  const AxisSurvey found = state.found[0];
  // The cells at which the posterior would have about a third of the roughness that is allowed.
  const double cell =
      own.cell() * std::min(std::pow(0.3 * targets_.roughness / found.roughness, 0.125), 2.0);
  if (!(cell > 0.0)) return;
  const double points = std::min(std::ceil((own.upper - own.lower) / cell), 1e9);
  widen_wanted({own.lower, own.upper, static_cast<std::uint32_t>(points)});

  const Range& range = steps_.model().domain[0];
  const Extent& wanted = tally.wanted;
  const double due =
      data_per_home * std::max(static_cast<double>(wanted.points) / usual_nodes, 1.0);
  if (static_cast<double>(++tally.since_home) >= due && wanted.points <= most_nodes) {
    const double spare = spare_width * (wanted.upper - wanted.lower);
    tally.home =
        lay_extent(range, wanted.lower - spare, wanted.upper + spare, spare_cell * wanted.cell());
    tally.since_home = 0;
  }
  const Extent& home = tally.home;
  const double room = 0.1 * (found.upper - found.lower);
  const bool fits = home.points > 0 && home.cell() <= 1.1 * cell &&
                    (!is_far(range, home, 0) || found.lower - room > home.lower) &&
                    (!is_far(range, home, 1) || found.upper + room < home.upper);
  if (fits && own != home) steps_.move_to(state, {home});
}

}  // namespace fisherflow
