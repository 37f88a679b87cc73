#include "grid/mesh/cardinal.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/line_search.hpp"
#include "grid/mesh/closure.hpp"
#include "grid/mesh/profiles.hpp"

namespace fisherflow {
namespace {

using Panels = std::vector<std::vector<double>>;

/// Remembers recent values of a function: the nodes of a product rule repeat their coordinates.
template <class Value>
class Memo {
 public:
  template <class Compute>
  const Value& operator()(double key, Compute compute) {
    const std::size_t place =
        std::bit_cast<std::uint64_t>(key) * 0x9e3779b97f4a7c15U >> (64U - bits);
    if (keys_[place] != key) values_[place] = compute();
    keys_[place] = key;
    return values_[place];
  }

 private:
  static constexpr unsigned bits = 11;  ///< Room for all the points on a line through a 3-D grid.
  std::vector<double> keys_ = std::vector<double>(1U << bits, std::nan(""));
  std::vector<Value> values_ = std::vector<Value>(1U << bits);
};

/// Visits the rule on `panels` one slab at a time, which bounds its memory.
void for_each_slab(Panels panels, std::size_t order, const Surfaces& surfaces,
                   const std::function<void(Rule&)>& visit) {
  const std::vector<double> outer = panels[0];
  const std::size_t slabs = panels.size() == 1 ? 1 : outer.size() - 1;
  for (std::size_t k = 0; k < slabs; ++k) {
    if (slabs > 1) panels[0] = {outer[k], outer[k + 1]};
    Rule rule = piecewise_rule(panels, order, surfaces);
    visit(rule);
  }
}

/// Adds weighted points to the nodes of a box, through the cardinal functions of some states.
class Spreader {
 public:
  Spreader(const Layout& layout, std::vector<std::size_t> states, const Box& box)
      : layout_(layout),
        states_(std::move(states)),
        box_(box),
        strides_(packed(box).strides),
        sums_(box.size(), 0.0),
        line_(layout.axis(states_.back()).size(), 0.0),
        memos_(states_.size()) {}

  /// Adds the probabilities of an initial density.
  void add_law(const InitialLaw& law) {
    Panels panels = cells();
    for (std::size_t i = 0; i < panels.size(); ++i) {
      std::vector<double>& edges = panels[i];
      for (double& edge : edges) edge = layout_.axis(i).state_at(edge);
      const double lower = std::max(edges.front(), law.panels[i].front());
      const double upper = std::min(edges.back(), law.panels[i].back());
      edges.insert(edges.end(), law.panels[i].begin(), law.panels[i].end());
      sort_and_deduplicate(edges);
      std::erase_if(edges, [&](double x) { return x < lower || x > upper; });
      if (edges.size() < 2) return;
    }
    const Program density({law.density});
    Matrix values;
    for_each_slab(panels, panels.size() < 3 ? 8 : 6, surfaces_of(law.density), [&](Rule& rule) {
      density.evaluate(0.0, rule.nodes, values);
      for (std::size_t k = 0; k < rule.weights.size(); ++k) rule.weights[k] *= values(0, k);
      add_states(std::move(rule));
    });
  }

  /// Adds a rule whose nodes are states.
  void add_states(Rule rule) {
    rule.nodes = converted(rule.nodes, &Axis::position_of);
    add(rule);
  }

  /// Integrates, over positions, a formula whose variables are the spreader's states.
  void add_over_positions(const Expr& formula, double t) {
    const Program program({formula});
    Surfaces surfaces;
    if (const Surfaces of_states = surfaces_of(formula, t)) {
      surfaces = [this, of_states](const Matrix& positions, Matrix& values) {
        of_states(converted(positions, &Axis::state_at), values);
      };
    }
    Matrix values;
    for_each_slab(cells(), 4, surfaces, [&](Rule& rule) {
      program.evaluate(t, converted(rule.nodes, &Axis::state_at), values);
      for (std::size_t k = 0; k < rule.weights.size(); ++k) rule.weights[k] *= values(0, k);
      add(rule);
    });
  }

  [[nodiscard]] const std::vector<double>& sums() const { return sums_; }

 private:
  /// The ends, as positions, of the cells whose cardinal functions reach the box.
  [[nodiscard]] Panels cells() const {
    Panels panels;
    for (const std::size_t state : states_) {
      const Axis& axis = layout_.axis(state);
      const int reach = axis.is_periodic() ? axis.size() : NodeWeights::most;
      const int slot = layout_.slot(state);
      std::vector<double>& edges = panels.emplace_back();
      for (int i = box_.lower[slot] - reach; i <= box_.upper[slot] + reach; ++i) {
        edges.push_back(std::clamp<double>(i, axis.end_position(0), axis.end_position(1)));
      }
      sort_and_deduplicate(edges);
    }
    return panels;
  }

  [[nodiscard]] Matrix converted(Matrix points, double (Axis::*convert)(double) const) const {
    for (std::size_t j = 0; j < states_.size(); ++j) {
      Memo<double> memo;
      const Axis& axis = layout_.axis(states_[j]);
      for (double& x : points.row(j)) x = memo(x, [&] { return (axis.*convert)(x); });
    }
    return points;
  }

  const NodeWeights& weights_at(std::size_t j, double position) {
    return memos_[j](position, [&] { return layout_.axis(states_[j]).interpolation(position); });
  }

  /// The rule's nodes are positions. Points that differ only in the last state are summed along
  /// their line first.
  void add(const Rule& rule) {
    const std::size_t last = states_.size() - 1;
    const Axis& axis = layout_.axis(states_[last]);
    std::pair touched{axis.size(), 0};
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      const NodeWeights& here = weights_at(last, rule.nodes(last, k));
      if (here.first >= 0 && here.first + here.count <= axis.size()) {
#pragma omp simd
        for (int i = 0; i < NodeWeights::most; ++i)
          line_[here.first + i] += rule.weights[k] * here.weights[i];
        touched = {std::min(touched.first, here.first),
                   std::max(touched.second, here.first + here.count)};
      } else {
        for (int i = 0; i < here.count; ++i)
          line_[axis.node_at(here.first + i)] += rule.weights[k] * here.weights[i];
        touched = {0, axis.size()};
      }
      bool continues = k + 1 < rule.weights.size();
      for (std::size_t j = 0; j < last && continues; ++j)
        continues = rule.nodes(j, k) == rule.nodes(j, k + 1);
      if (continues) continue;
      deposit(rule, k, touched, 0, 0, 1.0);
      std::fill(line_.begin() + touched.first, line_.begin() + touched.second, 0.0);
      touched = {axis.size(), 0};
    }
  }

  void deposit(const Rule& rule, std::size_t point, std::pair<int, int> touched, std::size_t j,
               std::ptrdiff_t place, double factor) {
    const int slot = layout_.slot(states_[j]);
    const int lower = box_.lower[slot];
    if (j + 1 == states_.size()) {
      // The slots after the last state have one index each, so its nodes are contiguous.
      double* const sums = sums_.data() + place;
      const double* const line = line_.data() + lower;
      const int end = std::min(touched.second, box_.upper[slot]) - lower;
#pragma omp simd
      for (int i = std::max(touched.first - lower, 0); i < end; ++i) sums[i] += factor * line[i];
      return;
    }
    const NodeWeights& along = weights_at(j, rule.nodes(j, point));
    for (int i = 0; i < along.count; ++i) {
      const int node = layout_.axis(states_[j]).node_at(along.first + i);
      if (node < lower || node >= box_.upper[slot]) continue;
      deposit(rule, point, touched, j + 1, place + (node - lower) * strides_[slot],
              factor * along.weights[i]);
    }
  }

  const Layout& layout_;
  std::vector<std::size_t> states_;
  Box box_;
  Strides strides_;
  std::vector<double> sums_;
  std::vector<double> line_;
  std::vector<Memo<NodeWeights>> memos_;
};

std::vector<std::size_t> states_in(const Layout& layout, std::uint64_t bits) {
  std::vector<std::size_t> states;
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    if ((bits >> i & 1U) != 0) states.push_back(i);
  }
  return states;
}

/// Whether sampled masses have the law's mass and mean. The two together see any aliasing.
bool resolves_start(const Layout& layout, const Model& model, const Field& masses,
                    double accuracy) {
  const Moments& exact = model.initial.moments;
  std::vector<double> sums(layout.dimension() + 1, 0.0);
  layout.owned().for_each([&](const Index& node) {
    const double mass = masses[layout.address()(node)];
    sums.back() += mass;
    for (std::size_t i = 0; i < layout.dimension(); ++i) {
      if (layout.axis(i).is_periodic()) continue;
      sums[i] += mass * (layout.axis(i).node(node[layout.slot(i)])[0] - exact.mean[i]);
    }
  });
  layout.comm().sum_in_place(sums);
  bool resolved = std::abs(sums.back() - 1.0) < accuracy;
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    resolved &= std::abs(sums[i]) < 5.0 * accuracy * std::sqrt(exact.covariance(i, i));
  }
  return resolved;
}

/// The box of a long run may cut off the tails of the start. In 3-D, integrating the start would
/// take longer than the solve, and could not bring that mass back.
double attainable(const Layout& layout, const Model& model, const Field& masses, double accuracy) {
  constexpr double tail_in_cells = 10.0;  // The mass past an end, over that in the last cells.
  if (layout.dimension() < 3 || model.absorbs()) return accuracy;
  const Profiles profiles = magnitude_profiles(layout, masses);
  double edge = 0.0;
  for (std::size_t i = 0; i < profiles.size(); ++i) {
    if (layout.axis(i).end(0) == End::far) edge += profiles[i].front();
    if (layout.axis(i).end(1) == End::far) edge += profiles[i].back();
  }
  return edge > accuracy ? std::min(tail_in_cells * edge, 0.5) : accuracy;
}

/// What turns the integral against l_i into a weight on the mass at node i.
double mass_factor(const Axis& axis, int i) {
  if (axis.is_sink(i)) return 0.0;
  const bool at_wall = (is_wall(axis.end(0)) && i < wall_rows) ||
                       (is_wall(axis.end(1)) && i >= axis.size() - wall_rows);
  return at_wall ? 1.0 / axis.norm(i) : 1.0;
}

}  // namespace

Field sampled_start(const Layout& layout, const Model& model) {
  Field masses = layout.make_field();
  const Program density({model.initial.density});
  const Box& owned = layout.owned();
  Matrix values;
  for (int plane = owned.lower[0]; plane < owned.upper[0]; ++plane) {
    const Box box = owned.with(0, plane, plane + 1);
    density.evaluate(0.0, layout.points(box), values);
    const double* value = values.values().data();
    box.for_each([&](const Index& node) {
      double mass = *value++;
      for (std::size_t i = 0; i < layout.dimension(); ++i) {
        const int k = node[layout.slot(i)];
        mass *= layout.axis(i).node(k)[1] * layout.axis(i).norm(k);
      }
      masses[layout.address()(node)] = std::isfinite(mass) ? mass : 0.0;
    });
  }
  return masses;
}

Field initial_masses(const Layout& layout, const Model& model, double accuracy) {
  const InitialLaw& law = model.initial;
  if (law.kind != InitialLaw::Kind::point && switches(law.density).empty()) {
    Field masses = sampled_start(layout, model);
    if (resolves_start(layout, model, masses, attainable(layout, model, masses, accuracy)))
      return masses;
  }
  Field masses = layout.make_field();
  if (!layout.workers()) return masses;
  Spreader spreader(layout, states_in(layout, ~0ULL), layout.owned());
  if (law.kind == InitialLaw::Kind::point) {
    spreader.add_states(initial_rule(law));
  } else {
    spreader.add_law(law);
  }
  layout.unpack(spreader.sums(), masses);
  return masses;
}

Box reduced_box(const Layout& layout, std::uint64_t states) {
  Box box = layout.owned();
  for (const std::size_t i : states_in(layout, ~states)) {
    const int slot = layout.slot(i);
    box.upper[slot] = std::min(box.upper[slot], box.lower[slot] + 1);
  }
  return box;
}

std::vector<double> integral_weights(const Layout& layout, const Expr& formula, double t) {
  const std::vector<std::size_t> states = states_in(layout, formula.node().variables);
  const Box box = reduced_box(layout, formula.node().variables);
  if (box.size() == 0) return {};
  const auto periodic = [&](std::size_t i) { return layout.axis(i).is_periodic(); };
  const bool smooth = !surfaces_of(formula, t) && std::ranges::none_of(states, periodic);
  std::vector<double> weights;
  if (smooth) {
    Matrix values;
    Program({formula}).evaluate(t, layout.points(box), values);
    weights.assign(values.values().begin(), values.values().end());
  } else {
    std::vector<Expr> renumbered(layout.dimension());
    for (std::size_t j = 0; j < states.size(); ++j) renumbered[states[j]] = Expr::variable(j);
    Spreader spreader(layout, states, box);
    spreader.add_over_positions(substitute(formula, renumbered), t);
    weights = spreader.sums();
  }
  box.for_each([&](const Index& node) {
    double& weight = weights[box.place(node)];
    for (const std::size_t i : states) {
      const Axis& axis = layout.axis(i);
      const int k = node[layout.slot(i)];
      weight =
          axis.is_sink(k) ? 0.0 : weight * (smooth ? axis.quadrature(k) : mass_factor(axis, k));
    }
  });
  return weights;
}

std::vector<double> seam_weights(const Axis& axis, double centre, int power) {
  const Rule gauss = gauss_legendre(5);
  std::vector<double> weights(axis.size(), 0.0);
  for (int cell = 0; cell < axis.size(); ++cell) {
    for (std::size_t k = 0; k < gauss.weights.size(); ++k) {
      const double position = cell + (gauss.nodes(0, k) + 1.0) / 2.0;
      const double value =
          std::pow(axis.state_at(position) - centre, power) * gauss.weights[k] / 2.0;
      const NodeWeights near = axis.interpolation(position);
      for (int i = 0; i < near.count; ++i)
        weights[axis.node_at(near.first + i)] += value * near.weights[i];
    }
  }
  return weights;
}

}  // namespace fisherflow
