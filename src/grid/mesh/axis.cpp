#include "fisherflow/grid/axis.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fisherflow/numerics/normal.hpp"
#include "grid/mesh/closure.hpp"

namespace fisherflow {
namespace {

/// Past this power a density is as good as smooth at a mirror.
constexpr double largest_singular_exponent = 5.0;

/// The polygon through the knots, smoothed by a Gaussian, at s knots from the first. It goes on
/// past a wall with the same growth, past a periodic end periodically, and past any other by
/// reflection, which keeps a mirror's symmetry.
class SmoothedPolygon {
 public:
  explicit SmoothedPolygon(const AxisPlan& plan)
      : knots_(plan.knots),
        segments_(static_cast<int>(knots_.size()) - 1),
        ends_(plan.ends),
        first_(smoothed(0.0)[0]),
        scale_((knots_.back() - knots_.front()) / (smoothed(segments_)[0] - first_)) {}

  /// Shifted and scaled to keep the ends in place.
  [[nodiscard]] Jet at(double s) const {
    const Jet jet = smoothed(s);
    return {knots_.front() + scale_ * (jet[0] - first_), scale_ * jet[1], scale_ * jet[2]};
  }

 private:
  /// Measured from the first knot.
  [[nodiscard]] Jet smoothed(double s) const {
    // Wide enough that the knots leave no ripple, which would be exp(-2 pi^2 width^2).
    constexpr double width = 1.1;
    constexpr int reach = 7;
    const int cell = static_cast<int>(std::floor(s));
    const int nearest = std::clamp(cell, 0, segments_);
    double start = knots_[nearest] - knots_.front();
    for (int k = cell; k < nearest; ++k) start -= slope(k);
    for (int k = nearest; k < cell; ++k) start += slope(k);
    Jet jet{start + slope(cell) * (s - cell), slope(cell), 0.0};
    for (int k = cell - reach + 1; k <= cell + reach; ++k) {
      const double kink = slope(k) - slope(k - 1);
      const double z = std::abs(s - k) / width;
      const double bell = normal_density(z);
      const double tail = normal_cdf(-z);
      jet[0] += kink * width * (bell - z * tail);
      jet[1] += k > cell ? kink * tail : -kink * tail;
      jet[2] += kink * bell / width;
    }
    return jet;
  }

  [[nodiscard]] double slope(int k) const {
    if (segments_ > 1 && k < 0 && is_wall(ends_[0]))
      return slope(0) * std::pow(slope(1) / slope(0), k);
    if (const int last = segments_ - 1; last > 0 && k > last && is_wall(ends_[1])) {
      return slope(last) * std::pow(slope(last) / slope(last - 1), k - last);
    }
    if (k < 0 || k >= segments_) {
      const int period = ends_[0] == End::periodic ? segments_ : 2 * segments_;
      k = (k % period + period) % period;
      if (k >= segments_) k = period - 1 - k;
    }
    return knots_[k + 1] - knots_[k];
  }

  const std::vector<double>& knots_;
  int segments_;
  std::array<End, 2> ends_;
  double first_;
  double scale_;
};

/// How far inside the box's end the outermost node lies.
double inset(End end, int side) {
  if (end == End::periodic) return side;
  if (end == End::absorbing_mirror) return -0.5;
  return is_wall(end) ? 0.0 : 0.5;
}

/// Hermite's quintic between two jets that are one unit apart: its value and slope at u.
std::pair<double, double> quintic(const Jet& a, const Jet& b, double u) {
  const double gap = b[0] - a[0] - a[1] - a[2] / 2;
  const double turn = b[1] - a[1] - a[2];
  const double bend = b[2] - a[2];
  const double c3 = 10 * gap - 4 * turn + bend / 2;
  const double c4 = -15 * gap + 7 * turn - bend;
  const double c5 = 6 * gap - 3 * turn + bend / 2;
  return {a[0] + u * (a[1] + u * (a[2] / 2 + u * (c3 + u * (c4 + u * c5)))),
          a[1] + u * (a[2] + u * (3 * c3 + u * (4 * c4 + u * 5 * c5)))};
}

/// Binomial coefficients with alternating signs. Those for a wall are scaled to its error.
constexpr std::array<double, 6> wall_difference{-10, 50, -100, 100, -50, 10};
constexpr std::array<double, 9> eighth_difference{1, -8, 28, -56, 70, -56, 28, -8, 1};
constexpr std::array<double, 10> ninth_difference{-1, 9, -36, 84, -126, 126, -84, 36, -9, 1};

}  // namespace

Axis::Axis(const AxisPlan& plan, const Range& range)
    : coordinate_(range), ends_(plan.ends), norm_(plan.points, 1.0), quadrature_(plan.points, 1.0) {
  const int n = static_cast<int>(plan.points);
  end_positions_ = {-inset(ends_[0], 0), n - 1 + inset(ends_[1], 1)};
  const double rate =
      static_cast<double>(plan.knots.size() - 1) / (end_positions_[1] - end_positions_[0]);
  const SmoothedPolygon polygon(plan);
  for (int i = -1; i <= n; ++i) {
    const Jet y = polygon.at(rate * (i - end_positions_[0]));
    coordinates_.push_back({y[0], y[1] * rate, y[2] * rate * rate});
  }
  for (int i = 0; i < n; ++i) {
    const Jet& y = coordinates_[i + 1];
    const Jet x = coordinate_.state(y[0]);
    nodes_.push_back({x[0], x[1] * y[1], x[2] * y[1] * y[1] + x[1] * y[2]});
  }
  for (const int side : {0, 1}) close_end(side, side_of(range, side));
  for (int i = 0; i < n; ++i) {
    smooth_part_.push_back(is_sink(i) ? 0.0 : 1.0 / (norm_[i] * power_law(i)));
  }
}

void Axis::close_end(int side, const Side& bound) {
  const End end = ends_.at(side);
  absorbs_.at(side) = bound.boundary == Boundary::absorbing;
  const auto from_end = [&](std::size_t k) { return side == 0 ? k : nodes_.size() - 1 - k; };
  const auto scale = [&](std::vector<double>& values, const std::vector<double>& factors,
                         std::size_t skip) {
    for (std::size_t k = 0; k < factors.size() && k + skip < values.size(); ++k) {
      values[from_end(k + skip)] *= factors[k];
    }
  };
  if (is_wall(end)) {
    scale(norm_, wall_closure().norm, 0);
    nodes_[from_end(0)][0] = bound.at;
  } else if (end == End::absorbing_mirror) {
    scale(quadrature_, odd_quadrature(), 1);
    nodes_[from_end(0)] = {bound.at, nodes_[from_end(1)][1], 0.0};
  } else if (end == End::mirror) {
    const double exponent = coordinate_.mirror_power(side) * bound.shape - 1.0;
    const std::vector<double> ratios =
        exponent < largest_singular_exponent ? mirror_norm(exponent) : std::vector<double>{};
    if (!ratios.empty()) exponents_.at(side) = exponent;
    if (!ratios.empty() && std::ranges::min(ratios) > 0.05) scale(norm_, ratios, 0);
    singular_.at(side) = bound.shape < 1.0;
  }
  if (has_sink(end)) quadrature_[from_end(0)] = 0.0;
}

int Axis::node_at(int i) const {
  if (i >= 0 && i < size()) return i;
  return is_periodic() ? (i % size() + size()) % size() : -1;
}

double Axis::coordinate_at(double position) const {
  const int cell = std::clamp(static_cast<int>(std::floor(position)), -1, size() - 1);
  return quintic(coordinates_[cell + 1], coordinates_[cell + 2], position - cell).first;
}

double Axis::cell_at(double position) const {
  const int cell = std::clamp(static_cast<int>(std::floor(position)), -1, size() - 1);
  return quintic(coordinates_[cell + 1], coordinates_[cell + 2], position - cell).second;
}

double Axis::state_at(double position) const {
  for (const int side : {0, 1}) {
    if (position == end_position(side) && is_mirror(end(side))) {
      return coordinate_.state(coordinate_.end(side))[0];
    }
  }
  return coordinate_.state(coordinate_at(position))[0];
}

double Axis::position_of(double x) const {
  const double y =
      std::clamp(coordinate_.of_state(x), coordinates_.front()[0], coordinates_.back()[0]);
  const auto above = std::partition_point(coordinates_.begin() + 1, coordinates_.end() - 1,
                                          [&](const Jet& jet) { return jet[0] <= y; });
  const Jet& below = *(above - 1);
  double u = (y - below[0]) / ((*above)[0] - below[0]);
  for (int newton = 0; newton < 3; ++newton) {
    const auto [value, slope] = quintic(below, *above, u);
    u -= (value - y) / slope;
  }
  return static_cast<double>(above - coordinates_.begin() - 2) + u;
}

int Axis::window(double position, int count) const {
  int first = static_cast<int>(std::floor(position)) - (count - 1) / 2;
  if (is_wall(ends_[0])) first = std::max(first, 0);
  if (is_wall(ends_[1])) first = std::min(first, size() - count);
  return first;
}

NodeWeights Axis::lagrange(double position) const {
  NodeWeights result{window(position, NodeWeights::most), NodeWeights::most};
  const double u = position - result.first;
  double below = 1.0 / 362880.0;  // 1 / 9!
  for (int k = 0; k < result.count; ++k) {
    result.weights[k] = below * ninth_difference[k];
    below *= u - k;
  }
  double above = 1.0;
  for (int k = result.count - 1; k >= 0; --k) {
    result.weights[k] *= above;
    above *= u - k;
  }
  return result;
}

NodeWeights Axis::folded(const NodeWeights& open) const {
  if (is_periodic() || (open.first > 0 && open.first + open.count < size())) return open;
  NodeWeights result{std::clamp(open.first, 0, size() - open.count), open.count};
  for (int k = 0; k < open.count; ++k) {
    const int i = open.first + k;
    if (i > 0 && i < size() - 1) {
      result.weights[i - result.first] += open.weights[k];
      continue;
    }
    const int side = i < end_positions_[0] ? 0 : 1;
    const bool beyond = i < end_positions_[0] || i > end_positions_[1];
    if (beyond && end(side) == End::far) continue;
    const int image = beyond ? static_cast<int>(2.0 * end_position(side)) - i : i;
    const bool odd = beyond && end(side) == End::absorbing_mirror;
    result.weights.at(image - result.first) += odd ? -open.weights[k] : open.weights[k];
    if (odd) result.weights.at(side == 0 ? 0 : open.count - 1) += 2.0 * open.weights[k];
  }
  return result;
}

double Axis::power_law(double position) const {
  if (exponents_[0] == 0.0 && exponents_[1] == 0.0) return 1.0;
  // Each factor is even about the other end.
  const double angle = std::numbers::pi / 2.0 * (position - end_positions_[0]) /
                       (end_positions_[1] - end_positions_[0]);
  return std::pow(std::abs(std::sin(angle)), exponents_[0]) *
         std::pow(std::abs(std::cos(angle)), exponents_[1]);
}

NodeWeights Axis::on_masses(NodeWeights weights, double position) const {
  const double law = power_law(position);
  for (int k = 0; k < weights.count; ++k) {
    weights.weights[k] *= law * smooth_part_[node_at(weights.first + k)];
  }
  return weights;
}

NodeWeights Axis::interpolation(double position) const { return folded(lagrange(position)); }

NodeWeights Axis::density_weights(double position) const {
  return on_masses(interpolation(position), position);
}

NodeWeights Axis::roughness_weights(int i) const {
  if (is_sink(i) || is_singular(i)) return {i, 0};
  const bool at_wall = (is_wall(ends_[0]) && i < 6) || (is_wall(ends_[1]) && i >= size() - 6);
  const std::span<const double> taps = at_wall ? std::span<const double>(wall_difference)
                                               : std::span<const double>(eighth_difference);
  const auto count = static_cast<int>(taps.size());
  NodeWeights difference{window(i, count), count};
  std::ranges::copy(taps, difference.weights.begin());
  return on_masses(folded(difference), i);
}

}  // namespace fisherflow
