#include "grid/planning/scout.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/attractors.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "fisherflow/numerics/cvode.hpp"
#include "grid/planning/moment_closure.hpp"

namespace fisherflow {
namespace {

using State = MomentClosure::State;

constexpr int decades = 9;

/// See `OdeOptions`.
struct Effort {
  std::size_t evaluations = 20'000;
  int order = 0;
};

class Scout {
 public:
  explicit Scout(const Problem& problem)
      : problem_(problem),
        model_(problem.model),
        d_(model_.dimension()),
        closure_(model_),
        seen_(d_) {}

  Sightings run(std::vector<double> times) {
    std::ranges::copy(sample_times(), std::back_inserter(times));
    sort_and_deduplicate(times);
    for (const Moments& bump : model_.initial.bumps) follow(closure_.state_of(bump), times);
    if (std::isinf(problem_.times.back()) && !model_.absorbs()) look_for_other_wells();
    return std::move(seen_);
  }

 private:
  /// The states at `times`, as far as the closure can be followed.
  std::vector<State> integrate(State start, const std::vector<double>& times, Effort effort = {}) {
    const std::vector<double> lengths = first_lengths(start, times.front() - model_.start);
    for (std::size_t i = 0; i < d_; ++i) start[d_ + i * d_ + i] += 0.01 * lengths[i] * lengths[i];
    // The unknowns are changes from the start, so that a mean far from zero costs no accuracy.
    State now = start;
    const auto state_at = [&](std::span<const double> change) -> const State& {
      std::ranges::transform(start, change, now.begin(), std::plus<>());
      return now;
    };
    OdeSystem system{[&](double t, std::span<const double> change, std::span<double> rate) {
      closure_.rate(model_.start + t, state_at(change), rate);
      return std::ranges::all_of(change, [](double value) { return std::abs(value) < 1e60; });
    }};
    system.jacobian = [&](double t, auto change, auto rate, auto jacobian) {
      closure_.jacobian(model_.start + t, state_at(change), rate, jacobian);
      return true;
    };
    OdeOptions options{.relative_tolerance = 1e-3,
                       .max_evaluations = effort.evaluations,
                       .max_order = effort.order};
    for (const double length : lengths)
      options.absolute_tolerance.push_back(
          1e-2 * length + 1e-14 * std::abs(start[options.absolute_tolerance.size()]));
    for (const double a : lengths) {
      for (const double b : lengths) options.absolute_tolerance.push_back(1e-3 * a * b);
    }
    std::vector<State> states;
    try {
      OdeSolver solver(system, 0.0, State(start.size(), 0.0), options);
      for (const double t : times) {
        solver.advance_to(t - model_.start);
        states.push_back(state_at(solver.state()));
      }
    } catch (const NumericalError&) {
      // The closure has blown up. Whether the density does is for the grid to find.
    }
    return states;
  }

  /// A small length for each state: its spread after a short time, erring low.
  std::vector<double> first_lengths(State state, double duration) {
    State rate(state.size());
    for (int round = 0; round < 3; ++round) {
      closure_.rate(model_.start, state, rate);
      for (std::size_t k = d_; k < state.size(); ++k) {
        if (state[k] == 0.0) state[k] = 1e-4 * duration * rate[k];
      }
    }
    std::vector<double> lengths;
    for (std::size_t i = 0; i < d_; ++i) {
      const double spread = std::sqrt(std::abs(state[d_ + i * d_ + i]));
      lengths.push_back(spread > 0.0 ? 0.1 * spread : 1e-30);
    }
    return lengths;
  }

  /// Some of the outputs, and times before and between them.
  [[nodiscard]] std::vector<double> sample_times() const {
    const std::vector<double>& outputs = problem_.times;
    const std::size_t finite = outputs.size() - (std::isinf(outputs.back()) ? 1 : 0);
    if (finite == 1) return {};
    const double end = outputs[finite - 1];
    std::vector<double> times = time_spans(model_, model_.start, end);
    for (std::size_t k = 1; k < finite; k += 1 + k / 8) times.push_back(outputs[k]);
    for (int k = 1; k < 8; ++k)
      times.push_back(std::lerp(model_.start, end, std::pow(k / 8.0, 1.5)));
    for (const double part : {1e-3, 0.01, 0.1})
      times.push_back(std::lerp(model_.start, outputs[1], part));
    return times;
  }

  /// The states at times from a billionth to a billion.
  std::vector<State> long_run(const State& start) {
    std::vector<double> times;
    for (int k = -decades; k <= decades; ++k) times.push_back(model_.start + std::pow(10.0, k));
    std::vector<State> states = integrate(start, times, {.evaluations = 2000});
    // Errors are weighed by the start's spread, and from a point that may prove far too strict. And
    // above order 2, a damped rotation keeps the steps short for ever.
    if (states.empty() || states.size() == times.size()) return states;
    std::vector<State> again = integrate(states.back(), times, {.order = 2});
    if (again.size() < times.size()) return states;
    // It starts where the first attempt stopped, so that one's early states remain.
    std::ranges::copy(std::span(states).first(std::min(states.size(), times.size() - 2)),
                      again.begin());
    return again;
  }

  [[nodiscard]] bool comes_to_rest(const std::vector<State>& states, std::size_t i) const {
    if (states.size() <= 2 * decades) return false;
    const State& a = states[states.size() - 2];
    const State& b = states.back();
    const double spread = std::sqrt(std::abs(a[d_ + i * d_ + i]));
    return std::abs(b[i] - a[i]) + std::abs(std::sqrt(std::abs(b[d_ + i * d_ + i])) - spread) <=
           0.01 * spread;
  }

  [[nodiscard]] bool comes_to_rest(const std::vector<State>& states) const {
    for (std::size_t i = 0; i < d_; ++i) {
      if (!comes_to_rest(states, i)) return false;
    }
    return true;
  }

  /// The state in the long run. If it never rests, one that has left the start well behind.
  State at_rest(const State& start) {
    const std::vector<State> states = long_run(start);
    if (comes_to_rest(states)) return states.back();
    for (const State& state : states) {
      for (std::size_t i = 0; i < d_; ++i) {
        const Range& range = model_.domain[i];
        const double room = std::min(start[i] - range.lower.at, range.upper.at - start[i]);
        if (room > 0.0 && state[d_ + i * d_ + i] > room * room) return state;
      }
    }
    return states.empty() ? start : states[std::min<std::size_t>(decades, states.size() - 1)];
  }

  void follow(const State& start, std::vector<double> times) {
    std::vector<State> states = times.empty() ? std::vector<State>{} : integrate(start, times);
    times.resize(states.size());
    if (std::isinf(problem_.times.back())) {
      times.push_back(problem_.times.back());
      states.push_back(at_rest(start));
    }
    times.insert(times.begin(), model_.start);
    states.insert(states.begin(), start);
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t k = 0; k < times.size(); ++k) {
        Sighting seen = closure_.sighting(times[k], states[k], i);
        seen.previous = k == 0 ? seen.centre : seen_[i].back().centre;
        seen_[i].push_back(seen);
      }
    }
  }

  /// A stationary density has mass in wells that the start would take ages to reach. Closures that
  /// come in from far away stop in the outermost ones.
  void look_for_other_wells() {
    const State home = at_rest(closure_.state_of(model_.initial.bumps.front()));
    for (const double reach : {6.0, 20.0, 400.0}) {
      for (unsigned corner = 0; corner < 1U << d_; ++corner) {
        State start = home;
        for (std::size_t i = 0; i < d_; ++i) {
          start[i] += ((corner >> i & 1U) != 0 ? reach : -reach) *
                      std::sqrt(std::abs(home[d_ + i * d_ + i]));
        }
        note_well(home, start);
      }
    }
    if (d_ > 1) note_attractors(home);
  }

  /// The drift alone also shows cycles, on which no closure rests.
  void note_attractors(const State& home) {
    Moments moments{{}, Matrix(d_, d_)};
    std::vector<double> widths;
    for (std::size_t i = 0; i < d_; ++i) {
      const Coordinate coordinate(model_.domain[i]);
      const Jet x = coordinate.is_logarithmic() ? coordinate.state(home[i]) : Jet{home[i], 1.0};
      moments.mean.push_back(x[0]);
      moments.covariance(i, i) = x[1] * x[1] * std::abs(home[d_ + i * d_ + i]);
      widths.push_back(std::sqrt(moments.covariance(i, i)));
    }
    const std::vector<double> centre = moments.mean;
    for (const Attractor& set :
         find_attractors(model_, {model_.start, centre, widths, std::pow(10.0, decades)})) {
      for (std::size_t i = 0; i < d_; ++i) {
        for (const double end : {set.lower[i], set.upper[i]}) {
          if (model_.domain[i].is_periodic() || std::abs(end - centre[i]) < 3.0 * widths[i])
            continue;
          moments.mean = set.point;
          moments.mean[i] = end;
          note_rest(home, closure_.state_of(moments), i);
        }
      }
    }
  }

  void note_rest(const State& home, const State& rest, std::size_t i) {
    Sighting seen = closure_.sighting(problem_.times.back(), rest, i);
    seen.previous = closure_.sighting(model_.start, home, i).centre;
    seen_[i].push_back(seen);
  }

  /// The closure knows no walls, so a state that is pushed against one never rests.
  void note_well(const State& home, const State& start) {
    State inside = start;
    for (std::size_t i = 0; i < d_; ++i) inside[i] = inside_walls(start[i], i);
    const std::vector<State> states = long_run(inside);
    if (states.size() <= 2 * decades) return;
    State rest = home;
    std::vector<std::size_t> settled;
    for (std::size_t i = 0; i < d_; ++i) {
      const double end = states.back()[i];
      if (!comes_to_rest(states, i) && inside_walls(end, i) == end) continue;
      settled.push_back(i);
      rest[i] = inside_walls(end, i);
    }
    if (comes_to_rest(states)) std::ranges::copy(std::span(states.back()).subspan(d_), &rest[d_]);
    for (const std::size_t i : settled) {
      const bool is_at_wall = rest[i] != states.back()[i];
      if (is_at_wall || std::abs(rest[i] - home[i]) <= 0.9 * std::abs(start[i] - home[i]))
        note_rest(home, rest, i);
    }
  }

  [[nodiscard]] double inside_walls(double x, std::size_t i) const {
    const Range& range = model_.domain[i];
    if (range.is_periodic() || Coordinate(range).is_logarithmic()) return x;
    return std::clamp(x, range.lower.at, range.upper.at);
  }

  const Problem& problem_;
  const Model& model_;
  std::size_t d_;
  MomentClosure closure_;
  Sightings seen_;
};

}  // namespace

Sightings scout(const Problem& problem, std::vector<double> times) {
  return Scout(problem).run(std::move(times));
}

Sightings faded(Sightings sightings, double first_output) {
  for (std::vector<Sighting>& along : sightings) {
    // Each bump's times increase. Its first output is the last sighting if the closure broke down.
    double at_first = 0.0;
    for (std::size_t k = along.size(); k-- > 0;) {
      Sighting& seen = along[k];
      if (seen.time >= first_output || k + 1 == along.size() || along[k + 1].time <= seen.time) {
        at_first = seen.detail;
      } else {
        seen.detail = std::max(1.9 * seen.detail, 0.75 * at_first);
      }
    }
  }
  return sightings;
}

}  // namespace fisherflow
