#include "sampling/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/sampling/sample.hpp"
#include "sampling/scheme.hpp"

namespace fisherflow {
namespace {

/// Heun's method is stable up to a step of 2 / rate.
constexpr double stable_step = 1.5;

/// An implicit step costs several explicit ones, so it pays only past this many in a segment.
constexpr double most_explicit_steps = 64.0;

constexpr std::size_t scout_paths = 64;

/// The upper quartile of the finite values, which a singularity of the drift does not sway.
double typical(std::span<const double> values) {
  std::vector<double> finite;
  std::ranges::copy_if(values, std::back_inserter(finite),
                       [](double x) { return std::isfinite(x); });
  std::ranges::sort(finite);
  return finite.empty() ? 0.0 : finite[finite.size() * 3 / 4];
}

/// The fewest steps, a power of two, whose midpoint rule integrates equally spaced `samples` to a
/// tenth of their variation. A pulse that both a step and its halves miss would show no bias.
std::size_t resolving_steps(std::span<const double> samples) {
  const auto mean_of = [](std::span<const double> part) {
    return std::reduce(part.begin(), part.end()) / static_cast<double>(part.size());
  };
  const double mean = mean_of(samples);
  double tolerance = 0.0;
  for (const double sample : samples)
    tolerance += 0.1 * std::abs(sample - mean) + 1e-9 * std::abs(sample);
  std::size_t steps = 1;
  for (; steps < samples.size(); steps *= 2) {
    const std::size_t width = samples.size() / steps;
    double error = 0.0;
    for (std::size_t first = 0; first < samples.size(); first += width) {
      const double middle = mean_of(samples.subspan(first + width / 2 - 1, 2));
      error += std::abs(mean_of(samples.subspan(first, width)) - middle);
    }
    if (!(error * static_cast<double>(width) > tolerance)) break;
  }
  return steps;
}

/// Whether the weak order may be as low as 1.
bool is_rough(const Model& model) {
  const auto bends = [](const Expr& f) {
    return std::ranges::any_of(switches(f), &Expr::depends_on_variables);
  };
  const auto reached = [](const Bound& bound) {
    return bound.side.noise_power < 2.0 || bound.absorbs();
  };
  return std::ranges::any_of(coefficients_of(model), bends) ||
         std::ranges::any_of(bounds_of(model), reached);
}

/// A few paths that run ahead of the planning, to show the coefficients where the mass goes.
class Scouts {
 public:
  Scouts(const Model& model, const StartSampler& start, Stepper& stepper)
      : model_(model),
        stepper_(stepper),
        paths_(start.draw(0, 0, scout_paths)),
        normals_(paths_.stream(0, Purpose::brownian), scout_paths),
        jacobian_(drift_jacobian(model)) {
    std::vector<Expr> variances;
    for (std::size_t i = 0; i < model.dimension(); ++i) variances.push_back(model.diffusion[i][i]);
    variances_ = Program(variances);
    varying_ = model.drift;
    for (const auto& row : model.diffusion) varying_.insert(varying_.end(), row.begin(), row.end());
    varying_.push_back(model.killing);
    std::erase_if(varying_, [](const Expr& formula) { return !formula.depends_on_time(); });
  }

  /// The fastest rate of decay or rotation in a segment, by a measure that no change of units
  /// alters.
  [[nodiscard]] double stiffness(const Segment& segment, const Paths& paths) const {
    const std::size_t d = model_.dimension();
    std::vector<double> rates(scout_paths);
    Matrix jacobian;
    for (const double fraction : {1e-6, 0.5, 1.0 - 1e-6}) {
      jacobian_.evaluate(std::lerp(segment.begin, segment.end, fraction), paths.state, jacobian);
      for (std::size_t i = 0; i < d; ++i) {
        for (std::size_t k = 0; k < scout_paths; ++k) {
          double rate = std::max(0.0, -jacobian(i * d + i, k));
          for (std::size_t j = 0; j < d; ++j) {
            if (j != i)
              rate += std::sqrt(std::abs(jacobian(i * d + j, k) * jacobian(j * d + i, k)));
          }
          rates[k] = std::max(rates[k], rate);
        }
      }
    }
    return typical(rates);
  }

  /// Steps a unit of time that keep the noise of each within half the gap between two bounds.
  [[nodiscard]] double crossing_rate(double t) const {
    Matrix variances;
    variances_.evaluate(t, paths_.state, variances);
    double rate = 0.0;
    for (std::size_t i = 0; i < model_.domain.size(); ++i) {
      const double gap = model_.domain[i].upper.at - model_.domain[i].lower.at;
      rate = std::max(rate, 4.0 * typical(variances.row(i)) / (gap * gap));
    }
    return rate;
  }

  /// Steps that follow the coefficients through time, at the first scout's place.
  [[nodiscard]] std::size_t steps_in_time(const Segment& segment) const {
    constexpr std::size_t samples = 2048;
    if (varying_.empty()) return 1;
    std::vector<Expr> place;
    for (std::size_t i = 0; i < model_.dimension(); ++i) place.emplace_back(paths_.state(i, 0));
    std::vector<Expr> histories;
    for (const Expr& formula : varying_) {
      histories.push_back(at_time(substitute(formula, place), Expr::variable(0)));
    }
    Matrix times(1, samples);
    for (std::size_t k = 0; k < samples; ++k) {
      times(0, k) = std::lerp(segment.begin, segment.end, (static_cast<double>(k) + 0.5) / samples);
    }
    Matrix values;
    Program(histories).evaluate(0.0, times, values);
    std::size_t steps = 1;
    for (std::size_t i = 0; i < values.rows(); ++i)
      steps = std::max(steps, resolving_steps(values.row(i)));
    return steps;
  }

  /// Halves the segment until a few steps follow the coefficients through it, so that steps crowd
  /// only around a pulse or a singular time.
  void follow_time(Segment& segment, double shortest) const {
    constexpr std::size_t few = 16;
    segment.steps = steps_in_time(segment);
    while (segment.steps > few && segment.end - segment.begin > shortest) {
      segment.end = std::midpoint(segment.begin, segment.end);
      segment.steps = steps_in_time(segment);
    }
  }

  /// Gives the segment stable steps that are at most `longest`. A jump sets off fast transients,
  /// which long implicit steps would not damp; so after one, segments double in length from the
  /// fastest time scale on.
  void keep_stable(Segment& segment, double longest, double since_jump) const {
    const double rate = stiffness(segment, paths_);
    const double graded =
        std::max({since_jump, stable_step / rate, 1e-14 * std::abs(segment.begin)});
    if (std::min(segment.end - segment.begin, longest) > 4.0 * graded)
      segment.end = segment.begin + graded;

    const double length = segment.end - segment.begin;
    const bool implicit =
        stepper_.allows_implicit() && length * rate > stable_step * most_explicit_steps;
    if (implicit) segment.stiffness = rate;
    const double steps_a_time =
        std::max({1.0 / longest, implicit ? 0.0 : rate / stable_step,
                  crossing_rate(std::midpoint(segment.begin, segment.end))});
    refine(segment, std::max(1.0, steps_a_time * segment.long_step()));
  }

  /// Shortens the segment's steps while scouts are lost or end up where it is far stiffer. If that
  /// does not help, they stay behind.
  void cross(Segment& segment) {
    Segment trial = segment;
    for (int attempt = 0; attempt < 8; ++attempt) {
      if (try_to_cross(trial)) {
        segment = trial;
        return;
      }
      refine(trial, 3.0);
    }
  }

 private:
  bool try_to_cross(const Segment& segment) {
    constexpr std::size_t cuts = 2;
    if (segment.steps * cuts + steps_ > max_steps_per_path) return false;
    Paths moved = paths_;
    Matrix increments(stepper_.channels(), scout_paths);
    for (std::size_t index = 0; index < segment.steps * cuts; ++index) {
      const Step step = segment.step(index, cuts, steps_++);
      draw_increments(normals_, step.length, increments);
      stepper_.advance(step, increments, moved);
      if (first_lost(moved)) return false;
    }
    const double rate = stiffness(segment, moved);
    if (!segment.is_implicit() && rate * segment.long_step() > 3.0 * stable_step) return false;
    paths_ = moved;
    return true;
  }

  const Model& model_;
  Stepper& stepper_;
  Paths paths_;
  NormalStreams normals_;
  Program jacobian_;
  Program variances_;
  std::vector<Expr> varying_;  ///< The coefficients that depend on time.
  std::size_t steps_ = 0;
};

}  // namespace

bool Segment::is_implicit() const { return stiffness * long_step() > stable_step; }

Step Segment::step(std::size_t index, std::size_t cuts, std::size_t number) const {
  const double length = long_step() / static_cast<double>(cuts);
  return {begin + (static_cast<double>(index) + 0.5) * length, length,
          static_cast<std::uint32_t>(number), is_implicit()};
}

std::size_t Schedule::steps() const {
  std::size_t sum = 0;
  for (const Segment& segment : segments) sum += segment.steps * cuts;
  return sum;
}

void refine(Segment& segment, double factor) {
  const double steps = std::ceil(static_cast<double>(segment.steps) * factor * (1.0 - 1e-12));
  segment.steps = static_cast<std::size_t>(std::clamp(steps, 1.0, max_steps_per_path + 1.0));
}

void draw_increments(NormalStreams& normals, double h, Matrix& increments) {
  for (std::size_t j = 0; j < increments.rows(); ++j) normals.next(std::sqrt(h), increments.row(j));
}

Schedule plan_schedule(const Problem& problem, const StartSampler& start, Stepper& stepper,
                       std::optional<double> step) {
  const Model& model = problem.model;
  const double horizon = problem.times.back() - model.start;
  const double longest = step.value_or(horizon / 4.0);
  Scouts scouts(model, start, stepper);
  Schedule schedule;
  double t = model.start;
  double last_jump = t;
  for (std::size_t output = 1; output < problem.times.size();) {
    const auto next_break = std::ranges::upper_bound(model.breaks, t);
    Segment segment{t, problem.times[output], output};
    if (next_break != model.breaks.end()) segment.end = std::min(segment.end, *next_break);
    const double shortest = 1e-9 * std::max(horizon, std::abs(t));
    if (!step) scouts.follow_time(segment, shortest);
    scouts.keep_stable(segment, longest, t - last_jump);
    scouts.cross(segment);

    t = segment.end;
    segment.ends_at_output = t == problem.times[output];
    if (segment.ends_at_output) ++output;
    if (next_break != model.breaks.end() && t == *next_break) last_jump = t;
    schedule.segments.push_back(segment);
  }
  // Either way, the short steps' bias is at most a third of their difference from the long ones.
  const bool first_order =
      is_rough(model) || std::ranges::any_of(schedule.segments, &Segment::is_implicit);
  const auto is_additive = [](const std::vector<Expr>& row) {
    return std::ranges::none_of(row, &Expr::depends_on_variables);
  };
  schedule.may_split =
      !first_order && stepper.allows_implicit() && std::ranges::all_of(model.noise, is_additive);
  if (!step) schedule.cuts = first_order ? 4 : 2;
  return schedule;
}

}  // namespace fisherflow
