// Height-function quadrature. Along an axis on which every surface is a graph, each line is split
// at its roots. The integral over a line is then smooth in the other coordinates, except where a
// root leaves the panel or two roots meet. Those places are the surfaces of the same problem with
// one axis fewer.

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>

#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/numerics/roots.hpp"
#include "numerics/patch.hpp"

namespace fisherflow {
namespace {

using Point = std::array<double, Patch::max_axes>;

/// A function whose zeros are a surface.
using Level = std::function<double(Point)>;

struct Node {
  Point point{};
  double weight = 1.0;
};

/// A box, and those of its axes that are still to be integrated.
struct Panel {
  Point lower{};
  Point upper{};
  std::array<std::size_t, Patch::max_axes> axes{0, 1, 2};
  std::size_t dimension = 0;

  [[nodiscard]] Panel without(std::size_t slot) const {
    Panel face = *this;
    std::swap(face.axes[slot], face.axes[--face.dimension]);
    return face;
  }

  [[nodiscard]] Panel child(std::size_t index) const {
    Panel part = *this;
    for (std::size_t slot = 0; slot < dimension; ++slot) {
      const std::size_t axis = axes[slot];
      (((index >> slot) & 1U) != 0 ? part.lower : part.upper)[axis] =
          0.5 * (lower[axis] + upper[axis]);
    }
    return part;
  }

  [[nodiscard]] Patch patch(const Level& level) const {
    return {dimension, [&](std::size_t digits) {
              Point point = lower;
              for (std::size_t slot = 0; slot < dimension; ++slot, digits /= 3) {
                const std::size_t axis = axes[slot];
                point[axis] =
                    std::lerp(lower[axis], upper[axis], 0.5 * static_cast<double>(digits % 3));
              }
              return level(point);
            }};
  }
};

/// Keeps a surface's arithmetic finite where its formula is not, as for log(x) at an edge.
double bounded(double value) { return std::isnan(value) ? 0.0 : std::clamp(value, -1e100, 1e100); }

/// Where `level` is zero on the line through `point`, as a fraction of the panel's side. With no
/// root in the panel it is the root of the chord, so that it stays continuous as a root leaves.
double height(const Level& level, const Panel& panel, std::size_t axis, Point point) {
  const auto along = [&](double fraction) {
    point[axis] = std::lerp(panel.lower[axis], panel.upper[axis], fraction);
    return level(point);
  };
  const double first = along(0.0);
  const double last = along(1.0);
  if (first == last) return -1.0;
  if (first == 0.0 || last == 0.0 || (first < 0.0) == (last < 0.0)) return first / (first - last);
  return root_between(along, {0.0, 1.0, first, last}, 1e-14);
}

/// The surfaces, on the face across `axis`, at which integrals along that axis are not smooth.
void add_outlines(const std::vector<Level>& graphs, const Panel& panel, std::size_t axis,
                  std::vector<Level>& outlines) {
  for (auto graph = graphs.begin(); graph != graphs.end(); ++graph) {
    for (const double side : {panel.lower[axis], panel.upper[axis]}) {
      outlines.emplace_back([graph, axis, side](Point point) {
        point[axis] = side;
        return (*graph)(point);
      });
    }
    for (auto other = graphs.begin(); other != graph; ++other) {
      outlines.emplace_back([graph, other, &panel, axis](Point point) {
        const double gap = height(*graph, panel, axis, point) - height(*other, panel, axis, point);
        // One surface is often named twice, and rounding must not make it cross itself.
        return std::abs(gap) < 1e-10 ? 0.0 : bounded(gap);
      });
    }
  }
}

/// Adds a Gauss rule for each piece of the line through `base`.
void add_line(const Rule& gauss, const Panel& panel, std::size_t axis, const Node& base,
              const std::vector<Level>& graphs, std::vector<Node>& nodes) {
  constexpr double sliver = 1e-13;
  std::vector<double> cuts{1.0};
  for (const Level& graph : graphs) {
    const double cut = height(graph, panel, axis, base.point);
    if (cut > 0.0 && cut < 1.0 - sliver) cuts.push_back(cut);
  }
  std::ranges::sort(cuts);
  const double width = panel.upper[axis] - panel.lower[axis];
  double from = 0.0;
  for (const double to : cuts) {
    if (to - from < sliver) continue;
    const double half = 0.5 * (to - from) * width;
    for (std::size_t i = 0; i < gauss.weights.size(); ++i) {
      Node& node = nodes.emplace_back(base);
      node.point[axis] = panel.lower[axis] + from * width + half * (1.0 + gauss.nodes(0, i));
      node.weight *= half * gauss.weights[i];
    }
    from = to;
  }
}

struct Direction {
  std::size_t slot = 0;
  double steadiness = -2.0;
};

/// The axis along which the surfaces are best described as graphs.
Direction best_direction(const std::vector<Patch>& patches, std::size_t dimension) {
  Direction best;
  for (std::size_t slot = 0; slot < dimension; ++slot) {
    double worst = 2.0;  // Better than a plane: with all surfaces flat, no root need be found.
    for (const Patch& patch : patches) {
      if (!patch.is_flat_along(slot)) worst = std::min(worst, patch.steadiness_along(slot));
    }
    if (worst > best.steadiness) best = {.slot = slot, .steadiness = worst};
  }
  return best;
}

/// By dimension: how often a panel may be halved. Only panels at a singular point or curve of a
/// surface go this deep.
constexpr std::array<int, Patch::max_axes + 1> max_depth{0, 12, 7, 3};

/// By dimension: a slope that varies more than this means that the graph turns vertical nearby,
/// which would slow the convergence on the other axes. A line has no other axes.
constexpr std::array<double, Patch::max_axes + 1> min_steadiness{0.0, 0.0, 0.6, 0.6};

// NOLINTNEXTLINE(misc-no-recursion): bounded by max_depth and the dimension.
void add_panel(const Rule& gauss, const Panel& panel, const std::vector<Level>& levels, int depth,
               std::vector<Node>& nodes) {
  if (panel.dimension == 0) {
    nodes.push_back({.point = panel.lower});
    return;
  }
  std::vector<Level> crossing;
  std::vector<Patch> patches;
  for (const Level& level : levels) {
    if (const Patch patch = panel.patch(level); patch.changes_sign()) {
      crossing.emplace_back(std::cref(level));
      patches.push_back(patch);
    }
  }
  const auto [slot, steadiness] = best_direction(patches, panel.dimension);
  if (steadiness <= min_steadiness[panel.dimension] && depth < max_depth[panel.dimension]) {
    for (std::size_t index = 0; index < (1U << panel.dimension); ++index) {
      add_panel(gauss, panel.child(index), crossing, depth + 1, nodes);
    }
    return;
  }
  const std::size_t axis = panel.axes[slot];
  std::vector<Level> graphs;
  std::vector<Level> outlines;
  for (std::size_t i = 0; i < crossing.size(); ++i) {
    (patches[i].is_flat_along(slot) ? outlines : graphs).push_back(crossing[i]);
  }
  add_outlines(graphs, panel, axis, outlines);
  std::vector<Node> bases;
  add_panel(gauss, panel.without(slot), outlines, 0, bases);
  for (const Node& base : bases) add_line(gauss, panel, axis, base, graphs, nodes);
}

/// `unit`, a rule on [-1, 1], on each panel of one axis.
Rule composite(const std::vector<double>& edges, const Rule& unit) {
  const std::size_t order = unit.weights.size();
  const std::size_t count = edges.empty() ? 0 : (edges.size() - 1) * order;
  Rule rule{Matrix(1, count), std::vector<double>(count)};
  for (std::size_t i = 0; i < count; ++i) {
    const double lower = edges[i / order];
    const double half = 0.5 * (edges[i / order + 1] - lower);
    rule.nodes(0, i) = lower + half * (1.0 + unit.nodes(0, i % order));
    rule.weights[i] = half * unit.weights[i % order];
  }
  return rule;
}

using Index = std::array<std::size_t, Patch::max_axes>;

/// The surfaces on the ends and midpoints of all panels, from one call.
class Survey {
 public:
  Survey(const std::vector<std::vector<double>>& edges, const Surfaces& surfaces)
      : dimension_(edges.size()), offsets_(Patch::stride(dimension_)) {
    std::vector<Rule> axes(dimension_);
    std::size_t stride = 1;
    for (std::size_t axis = dimension_; axis-- > 0;) {
      const std::vector<double>& ends = edges[axis];
      const std::size_t count = 2 * ends.size() - 1;
      axes[axis] = {Matrix(1, count), std::vector<double>(count)};
      for (std::size_t i = 0; i < count; ++i) {
        axes[axis].nodes(0, i) = 0.5 * (ends[i / 2] + ends[(i + 1) / 2]);
      }
      for (std::size_t i = 0; i < offsets_.size(); ++i) {
        offsets_[i] += i / Patch::stride(axis) % 3 * stride;
      }
      strides_[axis] = stride;
      stride *= count;
    }
    surfaces(tensor_product(axes).nodes, values_);
    for (double& value : values_.values()) value = bounded(value);
  }

  /// The surfaces that may cross a panel.
  [[nodiscard]] std::vector<std::size_t> crossing(const Index& panel) const {
    std::size_t corner = 0;
    for (std::size_t axis = 0; axis < dimension_; ++axis)
      corner += 2 * panel[axis] * strides_[axis];
    std::vector<std::size_t> rows;
    for (std::size_t row = 0; row < values_.rows(); ++row) {
      const Patch patch(dimension_,
                        [&](std::size_t i) { return values_(row, corner + offsets_[i]); });
      if (patch.changes_sign()) rows.push_back(row);
    }
    return rows;
  }

 private:
  std::size_t dimension_;
  std::vector<std::size_t> offsets_;
  Index strides_{};
  Matrix values_;
};

/// Writes one panel's part of the product of `axes` into `rule`, from node `first` on.
void write_plain_panel(const std::vector<Rule>& axes, std::size_t order, const Index& panel,
                       std::size_t per_panel, std::size_t first, Rule& rule) {
  std::size_t run = per_panel;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    run /= order;
    for (std::size_t next = first; next < first + per_panel;) {
      for (std::size_t i = panel[axis] * order; i < (panel[axis] + 1) * order; ++i) {
        const double node = axes[axis].nodes(0, i);
        const double weight = axes[axis].weights[i];
        for (const std::size_t end = next + run; next < end; ++next) {
          rule.nodes(axis, next) = node;
          rule.weights[next] *= weight;
        }
      }
    }
  }
}

/// The whole panels `plain` of the product of `axes`, followed by `cut`.
Rule assemble(const std::vector<Rule>& axes, std::size_t order, const std::vector<Index>& plain,
              const std::vector<Node>& cut) {
  std::size_t per_panel = 1;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) per_panel *= order;
  const std::size_t total = plain.size() * per_panel + cut.size();
  Rule rule{Matrix(axes.size(), total), std::vector<double>(total, 1.0)};
  std::size_t next = 0;
  for (const Index& panel : plain) {
    write_plain_panel(axes, order, panel, per_panel, next, rule);
    next += per_panel;
  }
  for (const Node& node : cut) {
    for (std::size_t axis = 0; axis < axes.size(); ++axis)
      rule.nodes(axis, next) = node.point[axis];
    rule.weights[next++] = node.weight;
  }
  return rule;
}

}  // namespace

Rule piecewise_rule(const std::vector<std::vector<double>>& edges, std::size_t order,
                    const Surfaces& surfaces) {
  const std::size_t dimension = edges.size();
  if (dimension > Patch::max_axes) throw std::invalid_argument("piecewise_rule: too many axes");
  const Rule gauss = gauss_legendre(order);
  std::vector<Rule> axes;
  std::size_t panels = 1;
  for (const std::vector<double>& ends : edges) {
    axes.push_back(composite(ends, gauss));
    panels *= axes.back().weights.size() / order;
  }
  if (!surfaces || panels == 0) return tensor_product(axes);

  Matrix probe(dimension, 1);
  Matrix values;
  const auto level = [&](std::size_t row) -> Level {
    return [&, row](Point point) {
      std::copy_n(point.begin(), dimension, probe.values().begin());
      surfaces(probe, values);
      return bounded(values(row, 0));
    };
  };
  const Survey survey(edges, surfaces);
  std::vector<Index> plain;
  std::vector<Node> cut;
  for (std::size_t number = 0; number < panels; ++number) {
    Index index{};
    Panel panel{.dimension = dimension};
    for (std::size_t axis = dimension, rest = number; axis-- > 0;) {
      index[axis] = rest % (edges[axis].size() - 1);
      rest /= edges[axis].size() - 1;
      panel.lower[axis] = edges[axis][index[axis]];
      panel.upper[axis] = edges[axis][index[axis] + 1];
    }
    std::vector<Level> levels;
    for (const std::size_t row : survey.crossing(index)) levels.push_back(level(row));
    if (levels.empty()) {
      plain.push_back(index);
    } else {
      add_panel(gauss, panel, levels, 0, cut);
    }
  }
  return assemble(axes, order, plain, cut);
}

}  // namespace fisherflow
