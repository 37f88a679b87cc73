#include "filter/ensemble/simulator.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace fisherflow {
namespace {

/// The stream of the sensors' noise, clear of every `Purpose` and side of the domain.
constexpr std::uint32_t sensor_purpose = 1000;

/// Beyond this a path has exploded: the standard errors of squared errors need fourth powers.
constexpr double largest_value = 1e70;

bool is_moderate(double value) { return std::abs(value) < largest_value; }

}  // namespace

std::vector<double> datum_times(double start, double end, double interval) {
  // 1.4 / 0.01 is a hair under 140.
  std::vector<double> times(static_cast<std::size_t>((end - start) / interval * (1.0 + 1e-9)));
  for (std::size_t k = 0; k < times.size(); ++k) {
    times[k] = std::min(start + static_cast<double>(k + 1) * interval, end);
  }
  return times;
}

PathSimulator::PathSimulator(const FilterProblem& truth, const EnsembleOptions& options)
    : observation_(truth.observation),
      seed_(options.seed),
      times_(datum_times(truth.signal.model.start, truth.signal.times.back(), options.interval)),
      intervals_(observation_.is_continuous() ? times_.size() : 0, options.interval),
      start_(truth.signal.model),
      stepper_(truth.signal.model),
      plan_(plan_steps(truth.signal.model, times_, options.step)),
      sampler_(observation_) {}

std::span<const SimulatedPath> PathSimulator::simulate(std::uint64_t first, std::size_t count) {
  while (paths_.size() < count) {
    paths_.push_back(
        {.states = Matrix(times_.size(), observation_.states),
         .data = {times_, Matrix(times_.size(), observation_.channels()), intervals_}});
  }
  const std::span<SimulatedPath> block = std::span(paths_).first(count);
  for (SimulatedPath& path : block) path.length = 0;

  Paths paths = start_.draw(seed_, first, count);
  NormalStreams normals(paths.stream(0, Purpose::brownian), count);
  brownian_.reshape(stepper_.channels(), count);
  for (std::size_t k = 0; k < times_.size(); ++k) {
    advance_to_datum(k, paths, normals);
    store(k, paths);
  }
  for (std::size_t lane = 0; lane < count; ++lane) {
    block[lane].number = first + lane;
    end_early(block[lane]);
  }
  return block;
}

void PathSimulator::advance_to_datum(std::size_t k, Paths& paths, NormalStreams& normals) {
  datum_.reshape(observation_.channels(), paths.size());
  std::ranges::fill(datum_.values(), 0.0);
  // Correlated noise needs the state at which the step's Brownian increment begins.
  const bool senses_before = observation_.is_correlated();
  const bool senses_after = observation_.is_continuous() && !senses_before;
  for (const Step& step : plan_.before(k)) {
    for (std::size_t j = 0; j < brownian_.rows(); ++j) {
      normals.next(std::sqrt(step.length), brownian_.row(j));
    }
    if (senses_before) add_increment(step.middle, step, paths);
    stepper_.advance(step, brownian_, paths);
    if (senses_after) add_increment(step.middle + 0.5 * step.length, step, paths);
  }
  if (observation_.is_continuous()) return;
  sampler_.draw(times_[k], 1.0, paths.state, brownian_, {seed_, paths.first, sensor_purpose},
                static_cast<std::uint32_t>(k), datum_);
}

void PathSimulator::add_increment(double t, const Step& step, const Paths& paths) {
  sampler_.draw(t, step.length, paths.state, brownian_, {seed_, paths.first, sensor_purpose},
                step.number, increment_);
  std::ranges::transform(datum_.values(), increment_.values(), datum_.values().begin(),
                         std::plus{});
}

void PathSimulator::store(std::size_t k, const Paths& paths) {
  for (std::size_t lane = 0; lane < paths.size(); ++lane) {
    SimulatedPath& path = paths_[lane];
    for (std::size_t i = 0; i < paths.state.rows(); ++i) path.states(k, i) = paths.state(i, lane);
    for (std::size_t j = 0; j < datum_.rows(); ++j) path.data.values(k, j) = datum_(j, lane);
    if (paths.weight[lane] != 0.0) path.length = k + 1;
  }
}

/// Cuts a path short where it exploded, and blanks all that follows its end.
void PathSimulator::end_early(SimulatedPath& path) const {
  path.failure.clear();
  const auto check = [&](const Matrix& rows, std::string_view what) {
    const std::span<const double> values = rows.values().first(path.length * rows.columns());
    const auto wild = std::ranges::find_if_not(values, is_moderate);
    if (wild == values.end()) return;
    path.length = static_cast<std::size_t>(wild - values.begin()) / rows.columns();
    path.failure =
        fmt::format("the simulated {} is {:g} at t = {:g}", what, *wild, times_[path.length]);
  };
  check(path.states, "state");
  check(path.data.values, "datum");
  for (Matrix* rows : {&path.states, &path.data.values}) {
    std::ranges::fill(rows->values().subspan(path.length * rows->columns()),
                      std::numeric_limits<double>::quiet_NaN());
  }
}

}  // namespace fisherflow
