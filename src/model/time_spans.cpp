#include "fisherflow/model/time_spans.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/line_search.hpp"
#include "model/divisors.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t samples = 1024;

/// The coefficients at the initial mean, and their parts that depend on time alone, as formulas in
/// variable 0.
Program signals_of(const Model& model) {
  const std::vector<Expr> mean(model.initial.moments.mean.begin(),
                               model.initial.moments.mean.end());
  std::vector<Expr> signals;
  for (const Formula& source : model.sources) {
    for (const Expr& part : parts_of(source.expr)) {
      const bool whole = part == source.expr;
      if (!part.depends_on_time() || (part.depends_on_variables() && !whole)) continue;
      signals.push_back(at_time(substitute(part, mean), Expr::variable(0)));
    }
  }
  return Program(signals);
}

/// Whether the samples from `first` on follow the parabola through their ends and middle.
bool is_plain(std::span<const double> values, std::size_t first, std::size_t count) {
  const auto [low, high] = std::ranges::minmax(values);
  const double a = values[first];
  const double b = values[first + count / 2];
  const double c = values[first + count];
  for (std::size_t k = 1; k < count; ++k) {
    const double u = static_cast<double>(k) / static_cast<double>(count);
    const double parabola = a + u * (c - a) + 4.0 * u * (1.0 - u) * (b - (a + c) / 2.0);
    if (std::abs(values[first + k] - parabola) > 0.05 * (high - low) + 1e-12 * std::abs(b)) {
      return false;
    }
  }
  return true;
}

void split(const Matrix& values, std::size_t first, std::size_t count,
           std::vector<std::size_t>& ends) {
  bool plain = true;
  for (std::size_t k = 0; k < values.rows() && plain; ++k)
    plain = is_plain(values.row(k), first, count);
  if (plain) {
    ends.push_back(first + count);
  } else {
    split(values, first, count / 2, ends);
    split(values, first + count / 2, count / 2, ends);
  }
}

/// The times, after the start, at which a divisor in `formula` that depends on time alone is zero.
std::vector<double> zero_divisors(const Expr& formula, double start, double end) {
  std::vector<double> times;
  for (std::size_t k = 1; k <= samples; ++k)
    times.push_back(std::lerp(start, end, static_cast<double>(k) / samples));
  std::vector<double> zeros;
  for (const Expr& divisor : divisors_of(formula)) {
    if (divisor.depends_on_variables()) continue;
    std::ranges::copy(roots_along(Program({at_time(divisor, Expr::variable(0))}), {{0.0}}, times),
                      std::back_inserter(zeros));
  }
  return zeros;
}

}  // namespace

void refuse_poles(const Model& model, double end) {
  std::vector<double> point = model.initial.moments.mean;
  for (double& x : point) x += 0.0137 * (x == 0.0 ? 1.0 : x);  // The mean may be special.
  for (const Formula& source : model.sources) {
    for (const double t : zero_divisors(source.expr, model.start, end)) {
      const auto size_before = [&, program = Program({source.expr})](double fraction) {
        return std::abs(program.at(t - fraction * (t - model.start), point)[0]);
      };
      if (size_before(1e-9) > 1e4 * size_before(1e-3)) {
        throw InputError(fmt::format("{}: the formula is infinite at t = {:.6g}; end before that",
                                     source.place, t));
      }
    }
  }
}

bool is_stepwise(const Model& model) {
  const auto moves = [](const Expr& surface) {
    return surface.depends_on_time() && surface.depends_on_variables();
  };
  const auto is_flat = [&](const Expr& formula) {
    return derivative(formula, Expr::time()).is_zero() &&
           std::ranges::none_of(switches(formula), moves);
  };
  const auto are_flat = [&](const auto& formulas) {
    return std::ranges::all_of(formulas, is_flat);
  };
  return model.depends_on_time() && are_flat(model.drift) &&
         std::ranges::all_of(model.diffusion, are_flat) && is_flat(model.killing);
}

std::vector<double> spans_between_breaks(const Model& model, double from, double to) {
  const double least = 1e-12 * std::max(to - from, std::abs(to));
  const auto first = std::ranges::upper_bound(model.breaks, from + least);
  std::vector<double> stops(first, std::upper_bound(first, model.breaks.end(), to - least));
  stops.push_back(to);
  return stops;
}

std::vector<double> time_spans(const Model& model, double from, double to) {
  if (!model.depends_on_time()) return {to};
  const Program signals = signals_of(model);
  if (signals.outputs() == 0) return spans_between_breaks(model, from, to);
  std::vector<double> times;
  Matrix clock(1, samples + 1);
  Matrix values;
  for (const double stop : spans_between_breaks(model, from, to)) {
    for (std::size_t k = 0; k <= samples; ++k) {
      clock(0, k) =
          std::lerp(from, stop, std::clamp(static_cast<double>(k) / samples, 1e-6, 1.0 - 1e-6));
    }
    signals.evaluate(0.0, clock, values);
    std::vector<std::size_t> ends;
    split(values, 0, samples, ends);
    for (const std::size_t end : ends) times.push_back(end == samples ? stop : clock(0, end));
    from = stop;
  }
  return times;
}

}  // namespace fisherflow
