#include "filter/moment/member/nodes.hpp"

#include <numeric>
#include <utility>

namespace fisherflow::moment {
namespace {

/// The shell starts at this share of the radius.
constexpr double rim_share = 0.85;

/// The nodes are evenly spaced up to about this z. With many states the corners cost too much for
/// a strong stretch to pay.
double stretch_of(std::size_t states) { return states <= 2 ? 2.0 : 4.0; }

/// In four states, the cells of one colour of a chessboard alias no lower frequency than all the
/// cells do. They do alias that frequency along the diagonals too.
bool is_chequered(std::size_t states) { return states == 4; }

using Cell = std::array<std::size_t, max_filter_dimension>;

Cell places_of(std::size_t cell, std::size_t states, std::size_t per_axis) {
  Cell places{};
  for (std::size_t axis = states; axis-- > 0; cell /= per_axis) places[axis] = cell % per_axis;
  return places;
}

/// A move by so many cells along each axis.
using Move = std::array<std::ptrdiff_t, max_filter_dimension>;

/// From a node to the next, in each direction of the lowest aliased frequency.
std::vector<Move> moves_of(std::size_t states) {
  std::vector<Move> moves(states);
  for (std::size_t axis = 0; axis < states; ++axis)
    moves[axis][axis] = is_chequered(states) ? 2 : 1;
  if (!is_chequered(states)) return moves;
  for (const int a : {-1, 1}) {
    for (const int b : {-1, 1}) {
      for (const int c : {-1, 1}) moves.push_back({1, a, b, c});
    }
  }
  return moves;
}

void link_neighbours(NodeSet& set, const std::vector<std::int32_t>& node_of, std::size_t per_axis) {
  for (const Move& move : moves_of(set.states)) {
    std::vector<NodeRun>& runs = set.runs.emplace_back();
    std::size_t stride = 0;
    for (std::size_t axis = 0; axis < set.states; ++axis) stride = stride * per_axis + move[axis];
    const auto has_room = [&](const Cell& places) {
      return std::ranges::equal(places, move, [&](std::size_t place, std::ptrdiff_t step) {
        return std::cmp_greater_equal(std::min(place, per_axis - 1 - place), std::abs(step));
      });
    };
    for (std::size_t cell = 0; cell < node_of.size(); ++cell) {
      if (node_of[cell] < 0 || !has_room(places_of(cell, set.states, per_axis))) continue;
      const NodeRun node{node_of[cell], node_of[cell - stride], node_of[cell + stride], 1};
      if (std::min(node.below, node.above) < 0) continue;
      const auto goes_on = [&](const NodeRun& run) {
        return run.count < static_cast<std::int32_t>(width) &&
               node.first == run.first + run.count && node.below == run.below + run.count &&
               node.above == run.above + run.count;
      };
      if (!runs.empty() && goes_on(runs.back())) {
        ++runs.back().count;
      } else {
        runs.push_back(node);
      }
    }
  }
}

}  // namespace

double fewest_on_axis(std::size_t states, std::size_t degree) {
  const auto n = static_cast<double>(std::max<std::size_t>(degree, 4));
  if (states == 1) return tile * std::ceil((n - 2.0) / 4.0);
  if (states == 2) return degree == 4 ? 15.0 : 8.0 + 3.0 * n;
  // Degree 2 checks degree 4, so their nodes must not err alike.
  return (states == 3 ? 10.0 : 8.0) + 1.5 * n - (degree == 2 ? 1.0 : 0.0);
}

Lanes NodeSet::z_at(const Lanes& cells) const {
  const double stretch = stretch_of(1);
  const Lanes growth =
      bounded_exp((cells - 0.5 * static_cast<double>(count)) * (spacing / stretch));
  return 0.5 * stretch * (growth - 1.0 / growth);
}

NodeLadder::NodeLadder(std::size_t states, double first_on_axis, double reach)
    : states_(states), reach_(reach) {
  constexpr std::array largest_cube{1.7e4, 1.1e5, 3e5, 2e5};
  for (double count = first_on_axis;
       levels() < 2 || std::pow(count, states) <= largest_cube[states - 1];
       count *= std::sqrt(coarsening())) {
    per_axis_.push_back(std::lround(count));
  }
  sets_.resize(per_axis_.size());
}

double NodeLadder::cube(std::size_t level) const { return std::pow(per_axis_[level], states_); }

void NodeLadder::build(std::size_t level) const {
  const std::size_t per_axis = per_axis_[level];
  const double stretch = stretch_of(states_);
  const double end = std::asinh(reach_ / stretch);
  const double step = 2.0 * end / static_cast<double>(per_axis);
  std::vector<double> places;
  for (std::size_t i = 0; i < per_axis; ++i) {
    places.push_back(stretch * std::sinh((static_cast<double>(i) + 0.5) * step - end));
  }

  std::vector<Point> points;
  std::vector<std::int32_t> node_of(std::lround(cube(level)), -1);
  for (std::size_t cell = 0; cell < node_of.size(); ++cell) {
    const Cell at = places_of(cell, states_, per_axis);
    if (is_chequered(states_) && std::reduce(at.begin(), at.end()) % 2 == 1) continue;
    Point z{};
    for (std::size_t axis = 0; axis < states_; ++axis) z[axis] = places[at[axis]];
    if (dot(states_, z, z) > reach_ * reach_) continue;
    node_of[cell] = static_cast<std::int32_t>(points.size());
    points.push_back(z);
  }

  auto set = std::make_unique<NodeSet>();
  set->states = states_;
  set->count = round_up(points.size(), tile);
  set->spacing = stretch * step;
  set->z.reserve(states_, set->count);
  for (Rows* row : {&set->weight, &set->rim}) row->reserve(1, set->count);
  const double cells_per_node = is_chequered(states_) ? 2.0 : 1.0;
  for (std::size_t n = 0; n < set->count; ++n) {
    const Point& z = points[std::min(n, points.size() - 1)];
    double weight = n < points.size() ? cells_per_node : 0.0;
    for (std::size_t i = 0; i < states_; ++i) {
      set->z[i][n] = z[i];
      weight *= step * std::sqrt(stretch * stretch + z[i] * z[i]);
    }
    set->weight[0][n] = weight;
    set->rim[0][n] = std::sqrt(dot(states_, z, z)) > rim_share * reach_ ? 1.0 : 0.0;
  }
  link_neighbours(*set, node_of, per_axis);
  sets_[level] = std::move(set);
}

void NodeDensity::weigh(const NodeSet& nodes, double new_shift) {
  const double* const u = log[0];
  const double* const weight = nodes.weight[0];
  double* const out = mass[0];
  Lanes sums(0.0);
  for (std::size_t n = 0, count = nodes.count; n < count; n += width) {
    store(out + n, masses(load(weight + n), load(u + n) - new_shift, sums));
  }
  shift = new_shift;
  sum = total(sums);
}

double NodeDensity::peak(const NodeSet& nodes) const {
  Lanes high = load(log[0]);
  for (std::size_t n = width; n < nodes.count; n += width)
    high = xsimd::max(high, load(log[0] + n));
  return largest(high);
}

double NodeDensity::mean_of(const NodeSet& nodes, const double* values) const {
  Lanes sums(0.0);
  for (std::size_t n = 0; n < nodes.count; n += width) {
    sums = xsimd::fma(load(mass[0] + n), load(values + n), sums);
  }
  return total(sums) / sum;
}

double NodeDensity::roughness(const NodeSet& nodes, double cap) const {
  const double* const u = log[0];
  const double* const w = mass[0];
  static constexpr std::array<double, 8> places{0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0};
  static_assert(width <= places.size());
  const double squared_move = is_chequered(nodes.states) ? 4.0 : 1.0;
  double worst = 0.0;
  for (const std::vector<NodeRun>& runs : nodes.runs) {
    Lanes sums(0.0);
    for (const NodeRun& run : runs) {
      const Lanes bend = load(u + run.below) + load(u + run.above) - 2.0 * load(u + run.first);
      const Lanes term =
          load(w + run.first) * xsimd::min(xsimd::abs(bend), Lanes(squared_move * cap));
      sums += xsimd::select(load(places.data()) < Lanes(run.count), term, Lanes(0.0));
    }
    worst = std::max(worst, total(sums));
  }
  return worst / (squared_move * sum);
}

}  // namespace fisherflow::moment
