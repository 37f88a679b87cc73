#include "study/surroundings.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "fisherflow/core/bytes.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_inner_nodes = 48;
constexpr std::size_t outer_nodes = 20;

// Beyond an edge, nodes are evenly spread at first, then geometrically out to a distance. Both are
// in widths of the box, which is itself ten or more standard deviations.
constexpr double even_distance = 0.02;
constexpr double farthest = 10.0;

/// A rule along one axis, and which of its nodes lie beyond the box.
struct Line {
  std::vector<double> nodes;
  std::vector<double> weights;
  std::vector<bool> beyond;

  void add(double node, double weight, bool is_beyond) {
    nodes.push_back(node);
    weights.push_back(weight);
    beyond.push_back(is_beyond);
  }
};

/// Adds nodes between the box and a side of the domain, unless the box reaches that side.
/// @param last, before  the axis's node that is nearest to the side, and its neighbour
void add_outer_nodes(Line& line, const Side& side, double last, double before, double width) {
  const double step = last - before;
  const double edge = last + 0.5 * step;
  const double gap = std::copysign(1.0, step) * (side.at - edge);
  // A box never reaches an edge that the paths do not, however near it comes.
  const double least_gap = side.noise_power < 2.0 ? std::abs(step) : 0.0;
  if (side.boundary == Boundary::periodic || gap <= least_gap) return;
  const double scale = even_distance * width;
  const double half = 0.5 * std::asinh(std::min(gap, farthest * width) / scale);
  const Rule gauss = gauss_legendre(outer_nodes);
  for (std::size_t k = 0; k < outer_nodes; ++k) {
    const double u = half * (1.0 + gauss.nodes(0, k));
    line.add(edge + std::copysign(scale * std::sinh(u), step),
             gauss.weights[k] * half * scale * std::cosh(u), true);
  }
}

Line line_along(const std::vector<double>& axis, const Range& range) {
  Line line;
  const std::size_t last = axis.size() - 1;
  const std::size_t stride = (last + most_inner_nodes) / most_inner_nodes;
  const auto face = [&](std::size_t k) {
    if (k == 0) return 1.5 * axis[0] - 0.5 * axis[1];
    return k > last ? 1.5 * axis[last] - 0.5 * axis[last - 1] : 0.5 * (axis[k - 1] + axis[k]);
  };
  for (std::size_t k = 0; k <= last; k += stride) {
    line.add(0.5 * (face(k) + face(k + stride)), face(k + stride) - face(k), false);
  }
  add_outer_nodes(line, range.lower, axis[0], axis[1], axis[last] - axis[0]);
  add_outer_nodes(line, range.upper, axis[last], axis[last - 1], axis[last] - axis[0]);
  return line;
}

Rule rule_of(const Line& line) {
  Rule rule{Matrix(1, line.nodes.size()), line.weights};
  std::ranges::copy(line.nodes, rule.nodes.row(0).begin());
  return rule;
}

}  // namespace

std::vector<double> whole_axis(const Communicator& comm, const Matrix& nodes, std::size_t axis) {
  std::set<double> distinct;
  if (nodes.columns() > 0) distinct.insert(nodes.row(axis).begin(), nodes.row(axis).end());
  std::vector<double> own(distinct.begin(), distinct.end());
  for (const std::string& bytes : comm.all_gather(pack_bytes(own))) {
    unpack_bytes(bytes, own);
    distinct.insert(own.begin(), own.end());
  }
  return {distinct.begin(), distinct.end()};
}

Rule surroundings(const Communicator& comm, const Model& model, const Matrix& nodes) {
  std::vector<Line> lines;
  std::vector<Rule> factors;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    lines.push_back(line_along(whole_axis(comm, nodes, i), model.domain[i]));
    factors.push_back(rule_of(lines.back()));
  }
  Rule rule = tensor_product(factors);
  for (std::size_t k = 0; k < rule.weights.size(); ++k) {
    bool is_beyond = false;
    std::size_t rest = k;
    for (auto line = lines.rbegin(); line != lines.rend(); rest /= line++->nodes.size()) {
      is_beyond = is_beyond || line->beyond[rest % line->nodes.size()];
    }
    if (!is_beyond || static_cast<int>(k) % comm.size() != comm.rank()) rule.weights[k] = 0.0;
  }
  return rule;
}

}  // namespace fisherflow
