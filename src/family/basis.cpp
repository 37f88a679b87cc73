#include "family/basis.hpp"

#include <cmath>
#include <map>

namespace fisherflow {
namespace {

/// Nodes of an unbounded axis are spaced evenly up to about this z, and geometrically beyond.
constexpr double core = 2.0;

constexpr std::size_t panel_order = 8;

/// A density can be narrower against a wall or a period than in a frame that follows it.
std::size_t nodes_on(Span span, std::size_t nodes) {
  if (span == Span::line) return nodes;
  return span == Span::half_line ? 2 * nodes : 3 * nodes / 2;
}

/// Moves a rule on [-1, 1] to an axis.
Rule stretched(Rule rule, const Basis& basis, std::size_t axis) {
  if (basis.axes[axis].is_bounded()) return rule;
  const double first = std::asinh(basis.lower(axis) / core);
  const double half = (std::asinh(basis.upper(axis) / core) - first) / 2.0;
  for (std::size_t n = 0; n < rule.weights.size(); ++n) {
    const double u = first + half * (rule.nodes(0, n) + 1.0);
    rule.nodes(0, n) = core * std::sinh(u);
    rule.weights[n] *= half * core * std::cosh(u);
  }
  return rule;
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

const Rule& remembered_gauss_legendre(std::size_t count) {
  thread_local std::map<std::size_t, Rule> rules;
  const auto [entry, is_new] = rules.try_emplace(count);
  if (is_new) entry->second = gauss_legendre(count);
  return entry->second;
}

std::vector<double> panel_edges(const Basis& basis, std::size_t axis, std::size_t nodes) {
  const std::size_t cuts = nodes_on(basis.axes[axis].span, nodes) / panel_order;
  const Rule inner = stretched(midpoints(cuts), basis, axis);
  std::vector edges{basis.lower(axis)};
  edges.insert(edges.end(), inner.nodes.values().begin(), inner.nodes.values().end());
  edges.push_back(basis.upper(axis));
  return edges;
}

double above_lower(const BasisAxis& axis, double z) { return axis.is_bounded() ? 1.0 + z : z; }

}  // namespace

double BasisAxis::background(double z) const {
  return (absorbs_lower ? above_lower(*this, z) : 1.0) * (absorbs_upper ? 1.0 - z : 1.0);
}

double BasisAxis::log_background_slope(double z) const {
  return (absorbs_lower ? 1.0 / above_lower(*this, z) : 0.0) -
         (absorbs_upper ? 1.0 / (1.0 - z) : 0.0);
}

double BasisAxis::log_background_bend(double z) const {
  return -(absorbs_lower ? std::pow(above_lower(*this, z), -2) : 0.0) -
         (absorbs_upper ? std::pow(1.0 - z, -2) : 0.0);
}

std::size_t Basis::count_statistics(std::size_t dimension, std::size_t degree) {
  return dimension == 1 ? degree : degree * (degree + 3) / 2;
}

double Basis::lower(std::size_t axis) const {
  return axes[axis].span == Span::half_line ? 0.0 : -upper(axis);
}

double Basis::upper(std::size_t axis) const { return axes[axis].is_bounded() ? 1.0 : reach; }

bool Basis::contains(const Matrix& z, std::size_t point) const {
  for (std::size_t i = 0; i < dimension(); ++i) {
    if (!(z(i, point) >= lower(i) && z(i, point) <= upper(i))) return false;
  }
  return true;
}

double Basis::background(const Matrix& z, std::size_t point) const {
  double product = 1.0;
  for (std::size_t i = 0; i < dimension(); ++i) product *= axes[i].background(z(i, point));
  return product;
}

bool Basis::on_rim(const Matrix& z, std::size_t point) const {
  for (std::size_t i = 0; i < dimension(); ++i) {
    if (std::abs(z(i, point)) > 0.9 * reach) return true;
  }
  return false;
}

Rule Basis::axis_rule(std::size_t axis, std::size_t nodes) const {
  const std::size_t count = nodes_on(axes[axis].span, nodes);
  if (axes[axis].span == Span::circle) return midpoints(count);
  return stretched(remembered_gauss_legendre(count), *this, axis);
}

Rule Basis::rule(std::size_t nodes, const Surfaces& surfaces) const {
  if (surfaces) {
    std::vector<std::vector<double>> edges;
    for (std::size_t i = 0; i < dimension(); ++i) edges.push_back(panel_edges(*this, i, nodes));
    return piecewise_rule(edges, panel_order, surfaces);
  }
  std::vector<Rule> factors;
  for (std::size_t i = 0; i < dimension(); ++i) factors.push_back(axis_rule(i, nodes));
  return tensor_product(factors);
}

}  // namespace fisherflow
