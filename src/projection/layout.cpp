#include "projection/layout.hpp"

#include <cmath>
#include <complex>
#include <numbers>
#include <numeric>

#include "family/dense.hpp"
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
    if (axes[i].span != Span::line) return 2;
    return chart.maps[i].kind == AxisMap::Kind::identity ? 0 : 1;
  };
  return axes.size() == 2 && rank(1) > rank(0) ? 1 : 0;
}

void fasten(FrameLayout& layout, std::size_t i, const Range& range, bool lower, bool upper,
            const Moments& moments) {
  const auto absorbs = [](const Side& side) { return side.boundary == Boundary::absorbing; };
  double& origin = layout.frame.origin[i];
  double& width = layout.frame.matrix[i][i];
  origin = moments.mean[i];
  width = std::sqrt(moments.covariance(i, i));
  if (lower && upper) {
    layout.axes.push_back({range.is_periodic() ? Span::circle : Span::interval,
                           absorbs(range.lower), absorbs(range.upper)});
    origin = std::midpoint(range.lower.at, range.upper.at);
    width = range.upper.at - origin;
  } else if (lower || upper) {
    const Side& wall = lower ? range.lower : range.upper;
    layout.axes.push_back({Span::half_line, absorbs(wall)});
    width = (lower ? 1.0 : -1.0) * std::hypot(width, origin - wall.at);
    origin = wall.at;
  } else {
    layout.axes.emplace_back();
  }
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
    const double mean = as_vector(y).dot(as_vector(law.weights));
    for (std::size_t n = 0; n < y.size(); ++n) {
      if (y[n] < (1.0 - depth) * range.lower.at + depth * mean) masses[2 * i] += law.weights[n];
      if (y[n] > (1.0 - depth) * range.upper.at + depth * mean) masses[2 * i + 1] += law.weights[n];
    }
  }
  return masses;
}

FrameLayout lay_out(const Chart& chart, Rule& law, const BySide<bool>& contacts) {
  const std::size_t d = law.nodes.rows();
  for (std::size_t i = 0; i < d; ++i) {
    if (chart.domain[i].is_periodic()) gather(chart, law, i, contacts[2 * i]);
  }
  const Moments moments = moments_of(law);
  FrameLayout layout;
  for (std::size_t i = 0; i < d; ++i) {
    fasten(layout, i, chart.domain[i], contacts[2 * i], contacts[2 * i + 1], moments);
  }
  layout.leader = choose_leader(chart, layout.axes);
  MovingFrame& frame = layout.frame;
  const std::size_t lead = layout.leader;
  const std::size_t other = 1 - lead;
  if (d == 2 && layout.axes[other].span == Span::line && layout.axes[lead].span != Span::circle) {
    const double slope = moments.covariance(0, 1) / moments.covariance(lead, lead);
    frame.origin[other] -= slope * (moments.mean[lead] - frame.origin[lead]);
    frame.matrix[other][lead] = slope * frame.matrix[lead][lead];
    frame.matrix[other][other] =
        std::sqrt(moments.covariance(other, other) - slope * moments.covariance(0, 1));
  }
  if (!std::isnormal(frame.volume())) throw NumericalError("the law has no density");
  return layout;
}

}  // namespace fisherflow
