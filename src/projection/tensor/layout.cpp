#include "projection/tensor/layout.hpp"

#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "family/tensor/fixed_statistics.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/family/density.hpp"

namespace fisherflow {
namespace {

double circular_mean(const Rule& law, std::size_t axis, double period) {
  const double frequency = 2.0 * std::numbers::pi / period;
  std::complex<double> sum;
  for (std::size_t n = 0; n < law.weights.size(); ++n) {
    sum += law.weights[n] * std::polar(1.0, frequency * law.nodes(axis, n));
  }
  return std::arg(sum) / frequency;
}

void gather(const Chart& chart, Rule& law, std::size_t axis, bool whole_circle) {
  const AxisMap& map = chart.maps[axis];
  const double centre =
      whole_circle ? map.origin + map.scale / 2.0 : circular_mean(law, axis, map.scale);
  for (double& y : law.nodes.row(axis)) y = centre + std::remainder(y - centre, map.scale);
}

/// A state that is bounded in some way leads, so that its bounds stay at fixed z.
std::size_t choose_leader(const Chart& chart, const std::vector<BasisAxis>& axes) {
  const auto rank = [&](std::size_t i) {
    if (axes[i].span != Span::line) return 3;
    if (chart.domain[i].lower.noise_power + chart.domain[i].upper.noise_power > 0.0) return 2;
    return chart.maps[i].kind == AxisMap::Kind::identity ? 0 : 1;
  };
  return axes.size() == 2 && rank(1) > rank(0) ? 1 : 0;
}

void fasten(FrameLayout& layout, std::size_t i, const Range& range, bool lower, bool upper,
            const Moments& moments, double reach) {
  double& origin = layout.frame.origin[i];
  double& width = layout.frame.matrix[i][i];
  origin = moments.mean[i];
  width = std::sqrt(moments.covariance(i, i));
  if (lower && upper) {
    layout.axes.push_back(BasisAxis::spanning(range.is_periodic() ? Span::circle : Span::interval,
                                              reach, end_on(range.lower), end_on(range.upper)));
    origin = std::midpoint(range.lower.at, range.upper.at);
    width = range.upper.at - origin;
  } else if (lower || upper) {
    const Side& wall = lower ? range.lower : range.upper;
    const Span span = wall.is_wall() ? Span::half_line : Span::root_half_line;
    layout.axes.push_back(BasisAxis::spanning(span, reach, end_on(wall), {}));
    width = (lower ? 1.0 : -1.0) * std::hypot(wall.is_wall() ? width : 0.0, origin - wall.at);
    origin = wall.at;
  } else {
    layout.axes.push_back(BasisAxis::spanning(Span::line, reach, {}, {}));
  }
}

/// Makes the second axis uncorrelated with the leader.
void shear(MovingFrame& frame, std::size_t lead, const Moments& moments) {
  const std::size_t other = 1 - lead;
  const double slope = moments.covariance(0, 1) / moments.covariance(lead, lead);
  frame.origin[other] -= slope * (moments.mean[lead] - frame.origin[lead]);
  frame.matrix[other][lead] = slope * frame.matrix[lead][lead];
  frame.matrix[other][other] =
      std::sqrt(moments.covariance(other, other) - slope * moments.covariance(0, 1));
}

}  // namespace

BySide<double> mass_near_walls(const Chart& chart, const Rule& law, double depth) {
  BySide<double> masses{};
  for (std::size_t i = 0; i < law.nodes.rows(); ++i) {
    const Range& range = chart.domain[i];
    const std::span<const double> y = law.nodes.row(i);
    if (range.is_periodic()) {
      const double period = chart.maps[i].scale;
      const double centre = circular_mean(law, i, period);
      for (std::size_t n = 0; n < y.size(); ++n) {
        if (std::abs(std::remainder(y[n] - centre, period)) > (1.0 - depth) * period / 2.0) {
          masses[2 * i] += law.weights[n];
        }
      }
      masses[2 * i + 1] = masses[2 * i];
      continue;
    }
    if (std::isinf(range.lower.at) && std::isinf(range.upper.at)) continue;
    const double mean = as_vector(y).dot(as_vector(law.weights));
    const double low = (1.0 - depth) * range.lower.at + depth * mean;
    const double high = (1.0 - depth) * range.upper.at + depth * mean;
    double below = 0.0;
    double above = 0.0;
#pragma omp simd reduction(+ : below, above)
    for (std::size_t n = 0; n < y.size(); ++n) {
      const double weight = law.weights[n];
      below += y[n] < low ? weight : 0.0;
      above += y[n] > high ? weight : 0.0;
    }
    masses[2 * i] = below;
    masses[2 * i + 1] = above;
  }
  return masses;
}

FrameLayout lay_out(const Chart& chart, Rule& law, const BySide<bool>& contacts, double reach) {
  const std::size_t d = law.nodes.rows();
  for (std::size_t i = 0; i < d; ++i) {
    if (chart.domain[i].is_periodic()) gather(chart, law, i, contacts[2 * i]);
  }
  const Moments moments = moments_of(law);
  FrameLayout layout;
  for (std::size_t i = 0; i < d; ++i) {
    fasten(layout, i, chart.domain[i], contacts[2 * i], contacts[2 * i + 1], moments, reach);
  }
  layout.leader = choose_leader(chart, layout.axes);
  const std::size_t lead = layout.leader;
  if (d == 2 && layout.axes[1 - lead].span == Span::line &&
      layout.axes[lead].span != Span::circle) {
    shear(layout.frame, lead, moments);
  }
  if (!std::isnormal(layout.frame.volume())) throw NumericalError("the law has no density");
  return layout;
}

MovingFrame window_frame(const Chart& chart, const Moments& moments, bool may_shear) {
  MovingFrame frame;
  for (std::size_t i = 0; i < chart.maps.size(); ++i) {
    const Range& range = chart.domain[i];
    const bool is_circle = range.is_periodic();
    frame.origin[i] = is_circle ? std::midpoint(range.lower.at, range.upper.at) : moments.mean[i];
    frame.matrix[i][i] =
        is_circle ? range.upper.at - frame.origin[i] : std::sqrt(moments.covariance(i, i));
  }
  for (std::size_t lead = 0; may_shear && chart.maps.size() == 2 && lead < 2; ++lead) {
    const Range& other = chart.domain[1 - lead];
    if (chart.domain[lead].is_periodic() || !std::isinf(other.lower.at) ||
        !std::isinf(other.upper.at)) {
      continue;
    }
    shear(frame, lead, moments);
    break;
  }
  if (!std::isnormal(frame.volume())) throw NumericalError("the law has no density");
  return frame;
}

}  // namespace fisherflow
