// Quadrature on the axes of a Basis. Nodes are chosen in u, from -1 to 1, and then mapped to z.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <numbers>
#include <tuple>

#include "family/tensor/basis.hpp"
#include "numerics/gauss_jacobi.hpp"

namespace fisherflow {
namespace {

/// Nodes of an unbounded axis are spaced evenly up to about this z, and geometrically beyond.
constexpr double core = 2.0;

constexpr std::size_t panel_order = 8;

/// A density can be narrower against a wall or a period than in a frame that follows it.
std::size_t nodes_on(Span span, std::size_t nodes) {
  if (span == Span::line || span == Span::window) return nodes;
  return span == Span::interval || span == Span::circle ? 3 * nodes / 2 : 2 * nodes;
}

/// The distance from a singular end goes as the square of that in u. So the background, times
/// dz/du, has this power of the latter.
double power_in_u(const BasisEnd& end) { return end.is_singular ? 2.0 * end.power + 1.0 : 0.0; }

/// A node, and the factor that its weight gains on the way from u to z.
struct Placed {
  double z = 0.0;
  double gain = 1.0;
};

/// @param below, above  1 + u and 1 - u, each to full precision
Placed place(const BasisAxis& axis, double below, double above) {
  if (axis.span == Span::root_half_line) {
    const double half = std::asinh(std::sqrt(axis.upper.at) / core) / 2.0;
    const double root = core * std::sinh(half * below);
    return {root * root, 2.0 * root * half * std::sqrt(core * core + root * root)};
  }
  // The shares of the way from either end, and their slope.
  double from_lower = below / 2.0;
  double from_upper = above / 2.0;
  double slope = 0.5;
  if (axis.lower.is_singular && axis.upper.is_singular) {
    constexpr double quarter = std::numbers::pi / 4.0;
    const double rise = std::sin(quarter * below);
    const double fall = std::sin(quarter * above);
    std::tie(from_lower, from_upper, slope) =
        std::tuple{rise * rise, fall * fall, 2.0 * quarter * rise * fall};
  } else if (axis.is_singular()) {
    double& near = axis.lower.is_singular ? from_lower : from_upper;
    (axis.lower.is_singular ? from_upper : from_lower) *= 1.0 + near;
    slope = near;
    near *= near;
  }
  const bool is_low = from_lower <= from_upper;
  const BasisEnd& end = is_low ? axis.lower : axis.upper;
  const double share = is_low ? from_lower : -from_upper;
  double offset = 2.0 * share;
  double gain = 2.0 * slope;
  if (!axis.is_bounded()) {
    const double length = std::asinh(axis.upper.at / core) - std::asinh(axis.lower.at / core);
    const double first = std::asinh(end.at / core);
    offset = 2.0 * core * std::cosh(first + length * share / 2.0) * std::sinh(length * share / 2.0);
    gain = slope * length * core * std::cosh(first + length * share);
  }
  if (!end.is_singular) return {end.at + offset, gain};
  // Rounding moves a node that is very near the end, and so the background there. Undo that.
  const double z =
      end.at + std::copysign(std::max(std::abs(offset), 1e-13 * std::abs(end.at)), offset);
  return {z, gain * std::pow(offset / (z - end.at), end.power)};
}

/// The midpoints of `count` equal parts of [-1, 1].
Rule midpoints(std::size_t count) {
  const double step = 2.0 / static_cast<double>(count);
  Rule rule{Matrix(1, count), std::vector(count, step)};
  for (std::size_t n = 0; n < count; ++n) {
    rule.nodes(0, n) = step * (static_cast<double>(n) + 0.5) - 1.0;
  }
  return rule;
}

const Rule& remembered_gauss(std::size_t count, double lower_power, double upper_power) {
  constexpr std::size_t most_rules = 200;  // A calibration asks for ever new powers.
  thread_local std::map<std::tuple<std::size_t, double, double>, Rule> rules;
  if (rules.size() > most_rules) rules.clear();
  const auto [entry, is_new] = rules.try_emplace({count, lower_power, upper_power});
  if (is_new) {
    entry->second = lower_power == 0.0 && upper_power == 0.0
                        ? gauss_legendre(count)
                        : gauss_jacobi(count, lower_power, upper_power);
  }
  return entry->second;
}

/// One axis of a composite rule. Its coordinate is z, or on a singular axis u, bent within the
/// panels at singular ends so that the background times the weight becomes a polynomial.
class Panels {
 public:
  Panels(const BasisAxis& axis, std::size_t nodes)
      : axis_(axis), nodes_(nodes), cuts_(midpoints(nodes_on(axis.span, nodes) / panel_order)) {}

  [[nodiscard]] bool serves(const BasisAxis& axis, std::size_t nodes) const {
    return axis == axis_ && nodes == nodes_;
  }

  [[nodiscard]] std::vector<double> edges() const {
    const bool in_u = axis_.is_singular();
    std::vector all{in_u ? -1.0 : axis_.lower.at};
    for (const double u : cuts_.nodes.values()) {
      all.push_back(in_u ? u : place(axis_, 1.0 + u, 1.0 - u).z);
    }
    all.push_back(in_u ? 1.0 : axis_.upper.at);
    return all;
  }

  /// Most nodes share their coordinate with many others, so recent ones are remembered.
  [[nodiscard]] Placed at(double coordinate) {
    if (!axis_.is_singular()) return {coordinate};
    constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;  // Fibonacci hashing.
    auto& [key, node] = recent_[std::bit_cast<std::uint64_t>(coordinate) * golden >> (64 - bits)];
    if (key != coordinate) std::tie(key, node) = std::pair{coordinate, map(coordinate)};
    return node;
  }

 private:
  [[nodiscard, gnu::noinline]] Placed map(double coordinate) const {
    const bool is_low = coordinate < 0.0;
    const BasisEnd& end = is_low ? axis_.lower : axis_.upper;
    const double width = cuts_.weights.front() / 2.0;
    double distance = std::max(1.0 - std::abs(coordinate), 1e-12);
    double gain = 1.0;
    if (end.is_singular && distance < width) {
      const double order = power_in_u(end) + 1.0;
      const double bend = std::ceil(2.0 * order) / order;
      const double bent = std::max(width * std::pow(distance / width, bend), 1e-100);
      // The same as the slope of the bend, unless the floor has acted.
      gain = bend * std::pow(width / bent, order - 1.0) *
             std::pow(distance / width, bend * order - 1.0);
      distance = bent;
    }
    Placed node =
        is_low ? place(axis_, distance, 2.0 - distance) : place(axis_, 2.0 - distance, distance);
    node.gain *= gain;
    return node;
  }

  BasisAxis axis_;
  std::size_t nodes_;
  Rule cuts_;
  static constexpr unsigned bits = 12;
  std::vector<std::pair<double, Placed>> recent_{axis_.is_singular() ? 1U << bits : 0, {NAN, {}}};
};

}  // namespace

Rule BasisAxis::rule(std::size_t nodes) const {
  const std::size_t count = nodes_on(span, nodes);
  if (span == Span::circle) return midpoints(count);
  Rule result = remembered_gauss(count, power_in_u(lower), power_in_u(upper));
  for (std::size_t n = 0; n < count; ++n) {
    const Placed node = place(*this, 1.0 + result.nodes(0, n), 1.0 - result.nodes(0, n));
    result.nodes(0, n) = node.z;
    result.weights[n] *= node.gain;
  }
  return result;
}

Rule split_rule(const std::vector<BasisAxis>& axes, std::size_t nodes, const Surfaces& surfaces) {
  // Rule after rule is split on the same axes, and they share most of their coordinates.
  thread_local std::array<std::shared_ptr<Panels>, 2> last;
  std::vector<std::vector<double>> edges;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!last.at(i) || !last[i]->serves(axes[i], nodes))
      last[i] = std::make_shared<Panels>(axes[i], nodes);
    edges.push_back(last[i]->edges());
  }
  const std::array panels = last;
  if (std::ranges::none_of(axes, &BasisAxis::is_singular)) {
    return piecewise_rule(edges, panel_order, surfaces);
  }
  Matrix points;
  Rule rule = piecewise_rule(edges, panel_order, [&](const Matrix& given, Matrix& values) {
    points = given;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      for (double& coordinate : points.row(i)) coordinate = panels[i]->at(coordinate).z;
    }
    surfaces(points, values);
  });
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].is_singular()) continue;
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      const Placed node = panels[i]->at(rule.nodes(i, n));
      rule.nodes(i, n) = node.z;
      rule.weights[n] *= node.gain;
    }
  }
  return rule;
}

}  // namespace fisherflow
