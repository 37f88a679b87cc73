#include "grid/planning/scout.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/coordinate.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "fisherflow/numerics/cvode.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

/// The mean, then the covariance, of the closure's coordinates.
using State = std::vector<double>;

/// The lower factor of a covariance that may be singular, or slightly indefinite.
std::array<double, 9> factor_of(std::span<const double> covariance, std::size_t d) {
  std::array<double, 9> factor{};
  // A state without noise of its own has a covariance before it has a variance.
  std::array<double, 3> variance{};
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      const double mixed = covariance[i * d + j];
      if (covariance[j * d + j] > 0.0)
        variance[i] = std::max(variance[i], mixed * mixed / covariance[j * d + j]);
    }
  }
  for (std::size_t j = 0; j < d; ++j) {
    for (std::size_t i = j; i < d; ++i) {
      double rest = i == j ? variance[i] : covariance[i * d + j];
      for (std::size_t k = 0; k < j; ++k) rest -= factor[3 * i + k] * factor[3 * j + k];
      if (i == j && !(rest > 0.0)) break;
      const double most = std::sqrt(variance[i]);
      factor[3 * i + j] = i == j ? std::sqrt(rest) : std::clamp(rest / factor[4 * j], -most, most);
    }
  }
  return factor;
}

/// The moment equations, closed by Gauss-Hermite points. They follow the logarithm of a state that
/// has a logarithmic coordinate, and any other state as it is.
class Closure {
 public:
  explicit Closure(const Model& model)
      : model_(model),
        d_(model.dimension()),
        rule_(tensor_product(std::vector(d_, gauss_hermite(3)))) {
    std::vector<Expr> formulas = model.drift;
    for (std::size_t i = 0; i < d_; ++i) {
      coordinates_.emplace_back(model.domain[i]);
      formulas.insert(formulas.end(), model.diffusion[i].begin(), model.diffusion[i].end());
    }
    program_ = Program(formulas);
    offsets_ = points_ = slopes_ = bends_ = Matrix(d_, rule_.weights.size());
  }

  [[nodiscard]] State state_of(const Moments& moments) const {
    State state = moments.mean;
    std::vector<double> slopes(d_, 1.0);
    for (std::size_t i = 0; i < d_; ++i) {
      if (!coordinates_[i].is_logarithmic()) continue;
      const double spread = std::sqrt(moments.covariance(i, i));
      const Range& range = model_.domain[i];
      const double x =
          std::clamp(state[i], range.lower.at + 0.3 * spread, range.upper.at - 0.3 * spread);
      state[i] = std::clamp(coordinates_[i].of_state(x), -300.0, 300.0);
      slopes[i] = std::max(coordinates_[i].state(state[i])[1], 0.5 * spread);
    }
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t j = 0; j < d_; ++j)
        state.push_back(moments.covariance(i, j) / (slopes[i] * slopes[j]));
    }
    return state;
  }

  void rate(double t, std::span<const double> state, std::span<double> result) {
    evaluate(t, state);
    std::ranges::fill(result, 0.0);
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
        const double weight = rule_.weights[k];
        result[i] += weight * values_(i, k);
        for (std::size_t j = 0; j < d_; ++j) {
          const double half = weight * ((values_(i, k) - values_(i, 0)) * offsets_(j, k) +
                                        0.5 * values_(d_ + i * d_ + j, k));
          result[d_ + i * d_ + j] += half;
          result[d_ + j * d_ + i] += half;
        }
      }
    }
  }

  /// Differences on the scale of the spread. CVODE's own would be lost to rounding from a point.
  void jacobian(double t, const State& state, std::span<const double> rate_there,
                std::span<double> result) {
    const auto spread = [&](std::size_t i) { return std::sqrt(std::abs(state[d_ + i * d_ + i])); };
    for (std::size_t k = 0; k < state.size(); ++k) {
      const double step =
          1e-3 * (k < d_ ? spread(k) : spread(k / d_ - 1) * spread(k % d_)) + 1e-300;
      State moved = state;
      moved[k] += step;
      const std::span<double> column = result.subspan(k * state.size(), state.size());
      rate(t, moved, column);
      for (std::size_t i = 0; i < column.size(); ++i)
        column[i] = (column[i] - rate_there[i]) / step;
    }
  }

  /// What `state` means on the coordinate of axis i.
  [[nodiscard]] Sighting sighting(double t, const State& state, std::size_t i) {
    const Coordinate& coordinate = coordinates_[i];
    const double spread = std::sqrt(std::max(state[d_ + i * d_ + i], 0.0));
    Sighting seen{.centre = state[i], .spread = spread};
    if (!coordinate.is_logarithmic() && !model_.domain[i].is_periodic()) {
      const double x = std::clamp(state[i], model_.domain[i].lower.at, model_.domain[i].upper.at);
      const double below = coordinate.of_state(x - spread);
      const double above = coordinate.of_state(x + spread);
      seen = {.centre = (below + above) / 2.0, .spread = (above - below) / 2.0};
      if (coordinate.mirror_power(0) + coordinate.mirror_power(1) == 0.0) seen = {x, x, spread};
    }
    // The spread given the other states is the last pivot when this one comes last.
    std::array<double, 9> reordered{};
    for (std::size_t a = 0; a < d_; ++a) {
      for (std::size_t b = 0; b < d_; ++b) {
        reordered[a * d_ + b] = state[d_ + (a + i + 1) % d_ * d_ + (b + i + 1) % d_];
      }
    }
    const double conditional = factor_of(reordered, d_)[4 * (d_ - 1)];
    seen.detail = spread > 0.0 ? seen.spread * std::max(conditional / spread, 0.02) : 0.0;

    evaluate(t, state);
    double drift = 0.0;
    double net_drift = 0.0;  // Against the mean's own.
    double noise = 1e-300;
    for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
      drift += rule_.weights[k] * std::abs(values_(i, k));
      net_drift +=
          rule_.weights[k] * std::abs(values_(i, k) - values_(i, rule_.weights.size() / 2));
      noise += rule_.weights[k] * values_(d_ + i * d_ + i, k);
    }
    seen.steepness = seen.spread > 0.0 ? 2.0 * drift / noise * spread / seen.spread : 0.0;
    if (spread > 0.0 && std::isfinite(t))
      seen.turnover = (t - model_.start) * (noise / spread + 3.0 * net_drift) / spread;
    return seen;
  }

 private:
  /// Drift and diffusion at the points. Where they are not finite they count as zero.
  void evaluate(double t, std::span<const double> state) {
    const std::array<double, 9> factor = factor_of(state.subspan(d_), d_);
    for (std::size_t i = 0; i < d_; ++i) {
      const Range& range = model_.domain[i];
      for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
        double offset = 0.0;
        for (std::size_t j = 0; j <= i; ++j) offset += factor[3 * i + j] * rule_.nodes(j, k);
        offsets_(i, k) = offset;
        Jet x{state[i] + offset, 1.0, 0.0};
        if (coordinates_[i].is_logarithmic()) x = coordinates_[i].state(x[0]);
        points_(i, k) =
            range.is_periodic() ? x[0] : std::clamp(x[0], range.lower.at, range.upper.at);
        slopes_(i, k) = x[1];
        bends_(i, k) = x[2];
      }
    }
    program_.evaluate(t, points_, values_);
    for (std::size_t i = 0; i < d_; ++i) {
      for (std::size_t k = 0; k < rule_.weights.size(); ++k) {
        for (std::size_t j = 0; j < d_; ++j)
          values_(d_ + i * d_ + j, k) /= slopes_(i, k) * slopes_(j, k);
        values_(i, k) =
            (values_(i, k) - 0.5 * values_(d_ + i * d_ + i, k) * bends_(i, k)) / slopes_(i, k);
      }
    }
    for (double& value : values_.values()) value = std::isfinite(value) ? value : 0.0;
  }

  const Model& model_;
  std::size_t d_;
  Rule rule_;
  std::vector<Coordinate> coordinates_;
  Program program_;
  Matrix offsets_;
  Matrix points_;
  Matrix slopes_;
  Matrix bends_;
  Matrix values_;
};

class Scout {
 public:
  explicit Scout(const Problem& problem)
      : problem_(problem),
        model_(problem.model),
        d_(model_.dimension()),
        closure_(model_),
        seen_(d_) {}

  std::vector<std::vector<Sighting>> run() {
    for (const Moments& bump : model_.initial.bumps) follow(closure_.state_of(bump));
    if (std::isinf(problem_.times.back()) && !model_.absorbs()) look_for_other_wells();
    return std::move(seen_);
  }

 private:
  /// The states at `times`, as far as the closure can be followed.
  std::vector<State> integrate(State start, const std::vector<double>& times) {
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
    OdeOptions options{.relative_tolerance = 1e-3, .max_evaluations = 20'000};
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
    sort_and_deduplicate(times);
    return times;
  }

  /// The state in the long run. If it never rests, one that has left the start well behind.
  State at_rest(const State& start) {
    std::vector<double> times;
    for (int k = -9; k <= 9; ++k) times.push_back(model_.start + std::pow(10.0, k));
    const std::vector<State> states = integrate(start, times);
    const auto moved = [&](const State& a, const State& b, double fraction) {
      for (std::size_t i = 0; i < d_; ++i) {
        const double spread = std::sqrt(std::abs(a[d_ + i * d_ + i]));
        const double change =
            std::abs(b[i] - a[i]) + std::abs(std::sqrt(std::abs(b[d_ + i * d_ + i])) - spread);
        if (change > fraction * spread) return true;
      }
      return false;
    };
    if (states.size() == times.size() && !moved(states[states.size() - 2], states.back(), 0.01)) {
      return states.back();
    }
    for (const State& state : states) {
      for (std::size_t i = 0; i < d_; ++i) {
        const Range& range = model_.domain[i];
        const double room = std::min(start[i] - range.lower.at, range.upper.at - start[i]);
        if (room > 0.0 && state[d_ + i * d_ + i] > room * room) return state;
      }
    }
    return states.empty() ? start : states[std::min<std::size_t>(9, states.size() - 1)];
  }

  void follow(const State& start) {
    std::vector<double> times = sample_times();
    std::vector<State> states = times.empty() ? std::vector<State>{} : integrate(start, times);
    times.resize(states.size());
    if (std::isinf(problem_.times.back())) {
      times.push_back(problem_.times.back());
      states.push_back(at_rest(start));
    }
    times.insert(times.begin(), model_.start);
    states.insert(states.begin(), start);
    const auto first = std::min<std::size_t>(
        std::ranges::lower_bound(times, problem_.times[1]) - times.begin(), times.size() - 1);
    for (std::size_t i = 0; i < d_; ++i) {
      const Sighting at_first = closure_.sighting(times[first], states[first], i);
      for (std::size_t k = 0; k < times.size(); ++k) {
        Sighting seen = closure_.sighting(times[k], states[k], i);
        seen.previous = k == 0 ? seen.centre : seen_[i].back().centre;
        // What is too fine for the grid before the first output has faded by then.
        if (k < first) seen.detail = std::max(1.9 * seen.detail, 0.75 * at_first.detail);
        seen_[i].push_back(seen);
      }
    }
  }

  /// A stationary density has mass in wells that the start would take ages to reach. Closures that
  /// come in from far away stop in the outermost ones.
  void look_for_other_wells() {
    const State home = at_rest(closure_.state_of(model_.initial.bumps.front()));
    for (const double reach : {20.0, 400.0}) {
      for (unsigned corner = 0; corner < 1U << d_; ++corner) {
        State start = home;
        for (std::size_t i = 0; i < d_; ++i) {
          start[i] += ((corner >> i & 1U) != 0 ? reach : -reach) *
                      std::sqrt(std::abs(home[d_ + i * d_ + i]));
        }
        const State rest = at_rest(start);
        for (std::size_t i = 0; i < d_; ++i) {
          if (std::abs(rest[i] - home[i]) > 0.9 * std::abs(start[i] - home[i])) continue;
          Sighting seen = closure_.sighting(model_.start, rest, i);
          seen.previous = closure_.sighting(model_.start, home, i).centre;
          seen_[i].push_back(seen);
        }
      }
    }
  }

  const Problem& problem_;
  const Model& model_;
  std::size_t d_;
  Closure closure_;
  std::vector<std::vector<Sighting>> seen_;
};

}  // namespace

std::vector<std::vector<Sighting>> scout(const Problem& problem) { return Scout(problem).run(); }

}  // namespace fisherflow
