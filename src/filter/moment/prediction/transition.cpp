#include "filter/moment/prediction/transition.hpp"

#include <fmt/format.h>

#include <bit>
#include <cstdint>

#include "filter/traits.hpp"
#include "fisherflow/core/errors.hpp"

namespace fisherflow::moment {
namespace {

/// `first`, then `second`.
Transition compose(std::size_t d, const Transition& first, const Transition& second) {
  return {times(d, second.map, first.map), times(d, second.map, first.shift, second.shift),
          sandwich(d, second.map, first.noise, second.noise)};
}

/// a + factor b, entry by entry.
Transition plus(std::size_t d, Transition a, double factor, const Transition& b) {
  for (std::size_t i = 0; i < d; ++i) {
    a.shift[i] += factor * b.shift[i];
    for (std::size_t j = 0; j < d; ++j) {
      a.map[i][j] += factor * b.map[i][j];
      a.noise[i][j] += factor * b.noise[i][j];
    }
  }
  return a;
}

/// The transition under constant coefficients: Taylor's series of the equations of the mean and
/// the covariance over a short time, which is then doubled.
Transition exponential(std::size_t d, const Transition& rates, double length) {
  constexpr double short_norm = 0.125;
  constexpr int terms = 12;  // (2 short_norm)^terms / terms! is 1e-16.
  // The traces of the first d powers of |A| measure its eigenvalues, whatever the units.
  const SmallMatrix size =
      matrix_of(d, [&](auto i, auto j) { return std::abs(rates.map[i][j]) * length; });
  double norm = 0.0;
  SmallMatrix power = size;
  for (std::size_t order = 1; order <= d; ++order, power = times(d, power, size)) {
    double trace = 0.0;
    for (std::size_t i = 0; i < d; ++i) trace += power[i][i];
    norm = std::max(norm, std::pow(trace, 1.0 / static_cast<double>(order)));
  }
  const int doublings = norm > short_norm ? std::min(std::ilogb(norm / short_norm), 1000) + 1 : 0;
  const double h = std::ldexp(length, -doublings);

  Transition term = plus(d, {}, h, rates);
  Transition sum = plus(d, {.map = identity(d)}, 1.0, term);
  for (int k = 2; k <= terms + 2 * static_cast<int>(d - 1); ++k) {
    const SmallMatrix half = times(d, rates.map, term.noise);
    term = plus(d, {}, h / k,
                {times(d, rates.map, term.map), times(d, rates.map, term.shift),
                 matrix_of(d, [&](auto i, auto j) { return half[i][j] + half[j][i]; })});
    sum = plus(d, sum, 1.0, term);
  }
  for (int k = 0; k < doublings; ++k) sum = compose(d, sum, sum);
  return sum;
}

/// The largest difference of a mean or a covariance, in standard deviations of `a`.
double distance(std::size_t d, const MeanAndCovariance& a, const MeanAndCovariance& b) {
  Point deviation{};
  double worst = 0.0;
  for (std::size_t i = 0; i < d; ++i) {
    // A state that is known exactly is judged by its size.
    deviation[i] = std::sqrt(std::abs(a.covariance[i][i])) + 1e-8 * std::abs(a.mean[i]) + 1e-100;
    worst = std::max(worst, std::abs(a.mean[i] - b.mean[i]) / deviation[i]);
    for (std::size_t j = 0; j <= i; ++j) {
      const double change = a.covariance[i][j] - b.covariance[i][j];
      worst = std::max(worst, std::abs(change) / (deviation[i] * deviation[j]));
    }
  }
  return worst;
}

/// The drift of state i, to first order about `point`.
struct Tangent {
  std::vector<Expr> slopes;
  Expr intercept;
};

Tangent tangent_of(const Dynamics& dynamics, std::size_t i, const std::vector<Expr>& point) {
  const Expr& drift = dynamics.chart.drift[i];
  Tangent tangent{.slopes = {}, .intercept = substitute(drift, point)};
  for (std::size_t j = 0; j < dynamics.states; ++j) {
    tangent.slopes.push_back(substitute(derivative(drift, Expr::variable(j)), point));
    tangent.intercept = tangent.intercept - tangent.slopes[j] * point[j];
  }
  return tangent;
}

/// For each state, what the linearised equation leaves out of its drift and of its variance rate.
Program remainders(const Dynamics& dynamics, const Point& point) {
  const std::vector<Expr> at(point.begin(), point.begin() + dynamics.states);
  std::vector<Expr> formulas;
  for (std::size_t i = 0; i < dynamics.states; ++i) {
    const Tangent tangent = tangent_of(dynamics, i, at);
    Expr rest = dynamics.chart.drift[i] - tangent.intercept;
    for (std::size_t j = 0; j < dynamics.states; ++j) {
      rest = rest - tangent.slopes[j] * Expr::variable(j);
    }
    const Expr& rate = dynamics.chart.diffusion[i][i];
    formulas.insert(formulas.end(), {rest, rate - substitute(rate, at)});
  }
  return Program(formulas);
}

}  // namespace

LinearFlow::LinearFlow(const Dynamics& dynamics, const Point& point) : dynamics_(dynamics) {
  const std::vector<Expr> at(point.begin(), point.begin() + dynamics.states);
  std::vector<Expr> formulas;
  for (std::size_t i = 0; i < dynamics.states; ++i) {
    const Tangent tangent = tangent_of(dynamics, i, at);
    formulas.push_back(tangent.intercept);
    for (std::size_t j = 0; j < dynamics.states; ++j) {
      formulas.insert(formulas.end(),
                      {tangent.slopes[j], substitute(dynamics.chart.diffusion[i][j], at)});
    }
  }
  program_ = Program(formulas);
  if (std::ranges::none_of(formulas, &Expr::depends_on_time)) constants_ = coefficients(0.0);
}

Transition LinearFlow::coefficients(double t) const {
  const std::vector<double> values = program_.at(t, {});
  if (!std::ranges::all_of(values, [](double value) { return std::isfinite(value); })) {
    throw NumericalError(fmt::format("a coefficient of the model is not finite at t = {:.6g}", t));
  }
  Transition rates;
  auto value = values.begin();
  for (std::size_t i = 0; i < dynamics_.states; ++i) {
    rates.shift[i] = *value++;
    for (std::size_t j = 0; j < dynamics_.states; ++j) {
      rates.map[i][j] = *value++;
      rates.noise[i][j] = *value++;
    }
  }
  return rates;
}

Transition LinearFlow::frozen(double from, double to) const {
  return exponential(dynamics_.states, coefficients(std::lerp(from, to, 0.5)), to - from);
}

Transition LinearFlow::refined(double from, double to, const Transition& coarse,
                               const MeanAndCovariance& law, int depth) const {
  constexpr double share = 0.4571;  // Uneven, so that no periodic input hides between the samples.
  constexpr double tolerance = 1e-5;  // Of the midpoint rule; extrapolation gains three digits.
  constexpr int deepest = 24;
  const std::size_t d = dynamics_.states;
  const double middle = std::lerp(from, to, share);
  Transition first = frozen(from, middle);
  const Transition second = frozen(middle, to);
  const Transition fine = compose(d, first, second);
  if (depth < deepest && distance(d, fine.carry(d, law), coarse.carry(d, law)) > tolerance) {
    first = refined(from, middle, first, law, depth + 1);
    return compose(d, first, refined(middle, to, second, first.carry(d, law), depth + 1));
  }
  // A step's error goes as the cube of its length.
  constexpr double left = 1.0 - 3.0 * share * (1.0 - share);
  return plus(d, fine, left / (1.0 - left), plus(d, fine, -1.0, coarse));
}

const Transition& LinearFlow::over(double from, double to, const MeanAndCovariance& law) {
  const std::size_t d = dynamics_.states;
  if (constants_) {
    // Gaps that differ only by the rounding of their times share one transition. It belongs to the
    // rounded length, so that it does not depend on which gap came first.
    constexpr std::uint64_t unit = std::uint64_t{1} << 16;
    const auto length =
        std::bit_cast<double>((std::bit_cast<std::uint64_t>(to - from) + unit / 2) / unit * unit);
    if (length != latest_length_) latest_ = exponential(d, *constants_, length);
    latest_length_ = length;
    return latest_;
  }
  latest_ = {.map = identity(d)};
  while (from < to) {
    const double end = dynamics_.span_end(from, to);
    latest_ = compose(d, latest_, refined(from, end, frozen(from, end), latest_.carry(d, law), 0));
    from = end;
  }
  return latest_;
}

Spread spread_point(const Dynamics& dynamics, const Point& point, double from, double to) {
  constexpr double tolerance = 1e-3;  // Of the spread at that time, which is soon forgotten.
  constexpr double shortest = 1e-10;  // Of the gap.
  const std::size_t d = dynamics.states;
  LinearFlow flow(dynamics, point);
  const MeanAndCovariance start{point};
  if (dynamics.is_linear) return {to, flow.over(from, to, start).carry(d, start)};

  const Program rests = remainders(dynamics, point);
  const std::vector<bool> stirred = stirred_states(dynamics.chart.drift, dynamics.chart.diffusion);
  for (double share = 1e-2;; share *= 0.1) {
    const double end = std::max(std::lerp(from, to, share), std::nextafter(from, to));
    MeanAndCovariance law = flow.over(from, end, start).carry(d, start);
    for (std::size_t i = 0; i < d; ++i) {
      if (stirred[i] && law.covariance[i][i] > 0.0) continue;
      // A frame needs some width, even where no noise gives it.
      const double moved = std::abs(law.mean[i] - point[i]);
      law.covariance[i][i] = std::pow(1e-5 * (stirred[i] ? moved : moved / share), 2);
    }
    const Frame frame = frame_of(d, law);
    bool accurate = frame.is_finite(d);
    for (std::size_t probe = 0; probe < 2 * d; ++probe) {
      Point z{};
      z[probe / 2] = probe % 2 == 0 ? 1.0 : -1.0;
      const std::vector<double> rest = rests.at(end, times(d, frame.lower, z, frame.origin));
      for (std::size_t i = 0; i < d; ++i) {
        const double variance = law.covariance[i][i];
        accurate &= (end - from) * std::abs(rest[2 * i]) <= tolerance * std::sqrt(variance) &&
                    (end - from) * std::abs(rest[2 * i + 1]) <= std::sqrt(tolerance) * variance;
      }
    }
    if (accurate || share < shortest) return {end, law};
  }
}

}  // namespace fisherflow::moment
