// Computes the tables of eigenfunctions and of the stationary density.
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>

#include "family/affine_frame.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/grid/solve.hpp"
#include "grid/limit/modes.hpp"
#include "projection/fixed/collocation.hpp"
#include "projection/fixed/eigenfamily.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

using Interval = std::array<double, 2>;

/// By the number of states.
struct Effort {
  double tail;         ///< The mass that a first box leaves out at each end.
  double widening;     ///< Which takes that box, for a Gaussian, to eight deviations.
  std::size_t points;  ///< On each axis of the tables.
};
constexpr std::array efforts{Effort{1e-7, 1.55, 1500}, Effort{1e-4, 2.1, 112}};

/// Widens `box` to all but `tail` of the mass at each end of one state.
void cover(Interval& box, const DensityShare& share, std::size_t state, double tail) {
  std::map<double, double> marginal;
  for (std::size_t n = 0; n < share.weights.size(); ++n) {
    marginal[share.points(state, n)] += share.weights[n] * share.density[n];
  }
  const auto quantile = [tail](auto node, auto end) {
    for (double sum = 0.0;
         std::next(node) != end && sum + node->second + std::next(node)->second < tail; ++node) {
      sum += node->second;
    }
    return node->first;
  };
  box = {std::min(box[0], quantile(marginal.begin(), marginal.end())),
         std::max(box[1], quantile(marginal.rbegin(), marginal.rend()))};
}

/// For each state, where the density lies from the start to the long run.
std::vector<Interval> survey(const Problem& problem, double tail) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  constexpr double looks = 8.0;
  Problem long_run{problem.model, {problem.model.start}};
  for (double k = 1.0; k <= looks && std::isfinite(problem.times.back()); ++k) {
    long_run.times.push_back(std::lerp(problem.model.start, problem.times.back(), k / looks));
  }
  long_run.times.push_back(infinity);
  const GridSolution solution(Communicator::self(), long_run, {.tolerance = tail});
  if (!solution.failure().empty()) {
    throw NumericalError("eigenfunctions need the stationary density, which was not found: " +
                         solution.failure());
  }
  std::vector boxes(problem.model.dimension(), Interval{infinity, -infinity});
  solution.replay([&](const GridSnapshot& snapshot) {
    for (std::size_t i = 0; i < boxes.size(); ++i) cover(boxes[i], snapshot.fine, i, tail);
  });
  return boxes;
}

/// Even spacing on a wider box. Where that stops inside the domain, `model` gets a wall, which
/// disturbs an eigenfunction less than a sink would.
AxisPlan plan_axis(Model& model, std::size_t i, const Interval& box, const Effort& effort) {
  constexpr int segments = 64;
  Range& range = model.domain[i];
  AxisPlan plan{.knots = {}, .points = effort.points, .damped = model.dimension() > 1};
  if (range.is_periodic()) {
    plan.knots = {range.lower.at, range.upper.at};
    plan.ends.fill(End::periodic);
    return plan;
  }
  const Coordinate coordinate(range);
  const double middle = std::midpoint(coordinate.of_state(box[0]), coordinate.of_state(box[1]));
  Interval ends{};
  for (const int side : {0, 1}) {
    ends.at(side) =
        std::clamp(std::lerp(middle, coordinate.of_state(box.at(side)), effort.widening),
                   coordinate.end(0), coordinate.end(1));
    const bool is_mirror =
        ends.at(side) == coordinate.end(side) && coordinate.mirror_power(side) != 0.0;
    plan.ends.at(side) = is_mirror ? End::mirror : End::wall;
  }
  if (model.diffusion[i][i].is_zero()) plan.ends.fill(End::far);
  for (int k = 0; k <= segments; ++k) {
    plan.knots.push_back(coordinate.state(std::lerp(ends[0], ends[1], 1.0 * k / segments))[0]);
  }
  if (plan.ends[0] == End::wall) range.lower = {plan.knots.front(), Boundary::reflecting};
  if (plan.ends[1] == End::wall) range.upper = {plan.knots.back(), Boundary::reflecting};
  for (double& knot : plan.knots) knot = Coordinate(range).of_state(knot);
  return plan;
}

/// A node of a table, whose value is that at grid node `from` plus `share` of the way to `toward`.
struct Knot {
  double x = 0.0;
  int from = 0;
  int toward = 0;
  double share = 0.0;
};

/// The grid's nodes, carried on round a circle and up to an edge.
std::vector<Knot> table_knots(const Axis& axis, const Range& range) {
  const int size = axis.size();
  const int overlap = axis.is_periodic() ? 8 : 0;  // A spline forgets its ends over so many nodes.
  std::vector<Knot> knots;
  for (int k = -overlap; k < size + overlap; ++k) {
    const int node = (k + size) % size;
    const double turn = k == node ? 0.0 : std::copysign(range.upper.at - range.lower.at, k - node);
    knots.push_back({axis.node(node)[0] + turn, node});
  }
  const auto on_edge = [&](double x, int from, int toward) {
    return Knot{x, from, toward,
                (x - axis.node(from)[0]) / (axis.node(toward)[0] - axis.node(from)[0])};
  };
  if (is_mirror(axis.end(0))) knots.insert(knots.begin(), on_edge(range.lower.at, 0, 1));
  if (is_mirror(axis.end(1))) knots.push_back(on_edge(range.upper.at, size - 1, size - 2));
  if (!axis.has(is_mirror)) return knots;
  // Nodes crowd at an edge, and a spline through them all would turn their errors into slopes.
  const double least_gap = (knots.back().x - knots.front().x) / (4.0 * size);
  std::vector sparse{knots.front()};
  for (const Knot& knot : knots) {
    if (std::min(knot.x - sparse.back().x, knots.back().x - knot.x) > least_gap)
      sparse.push_back(knot);
  }
  sparse.push_back(knots.back());
  return sparse;
}

/// The nodes of a grid, and the way from values on them to a table.
class Mesh {
 public:
  explicit Mesh(const GridSolver& solver) : layout_(solver.layout()), knots_(2, {Knot{}}) {
    for (std::size_t i = 0; i < layout_.dimension(); ++i) {
      knots_[i] = table_knots(layout_.axis(i), solver.model().domain[i]);
    }
  }

  [[nodiscard]] std::vector<Numbers> axes() const {
    std::vector<Numbers> all(layout_.dimension());
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (const Knot& knot : knots_[i]) all[i].push_back(knot.x);
    }
    return all;
  }

  [[nodiscard]] Numbers table(const Numbers& values) const {
    const int stride = layout_.dimension() == 2 ? layout_.axis(1).size() : 1;
    Numbers result;
    for (const Knot& row : knots_[0]) {
      for (const Knot& column : knots_[1]) {
        const auto along = [&](int i) {
          return std::lerp(values[i * stride + column.from], values[i * stride + column.toward],
                           column.share);
        };
        result.push_back(std::lerp(along(row.from), along(row.toward), row.share));
      }
    }
    return result;
  }

 private:
  const Layout& layout_;
  std::vector<std::vector<Knot>> knots_;
};

/// With no flux anywhere, grad log p = a^-1 (2 f - div a). This is that, less the edges' part.
std::vector<Expr> balanced_gradient(const Model& model) {
  const std::size_t d = model.dimension();
  const ExprMatrix& a = model.diffusion;
  std::vector<Expr> push;
  for (std::size_t i = 0; i < d; ++i) {
    push.push_back(2.0 * model.drift[i]);
    for (std::size_t j = 0; j < d; ++j) push[i] = push[i] - derivative(a[i][j], Expr::variable(j));
  }
  const Expr determinant = d == 1 ? a[0][0] : a[0][0] * a[1][1] - a[0][1] * a[1][0];
  std::vector<Expr> gradient;
  for (std::size_t i = 0; i < d; ++i) {
    const Expr above = d == 1 ? push[0] : a[1 - i][1 - i] * push[i] - a[i][1 - i] * push[1 - i];
    gradient.push_back(above / determinant -
                       derivative(expanded_log(edge_factor(model)), Expr::variable(i)));
  }
  return gradient;
}

/// The integral of `slope` along one axis from its first node to each, the other state being fixed.
Numbers running_integral(const Program& slope, const Numbers& axis, std::size_t along,
                         double other) {
  constexpr std::size_t order = 4;
  const Rule gauss = gauss_legendre(order);
  Matrix points(2, order * (axis.size() - 1), other);
  for (std::size_t n = 0; n < points.columns(); ++n) {
    points(along, n) =
        std::lerp(axis[n / order], axis[n / order + 1], (gauss.nodes(0, n % order) + 1.0) / 2.0);
  }
  Matrix values;
  slope.evaluate(0.0, points, values);
  Numbers sums(axis.size());
  for (std::size_t k = 1; k < sums.size(); ++k) {
    sums[k] = sums[k - 1];
    for (std::size_t n = 0; n < order; ++n) {
      sums[k] += (axis[k] - axis[k - 1]) / 2.0 * gauss.weights[n] * values(0, (k - 1) * order + n);
    }
  }
  return sums;
}

/// The stationary log-density of a model in detailed balance, up to a constant. Unlike the grid's
/// it is right in the far tails. For any other model it is wrong.
Numbers balanced_logs(const Model& model, const std::vector<Numbers>& axes) {
  const std::vector<Expr> gradient = balanced_gradient(model);
  if (axes.size() == 1) return running_integral(Program({gradient[0]}), axes[0], 0, 0.0);
  const std::size_t middle = axes[1].size() / 2;
  const Numbers spine = running_integral(Program({gradient[0]}), axes[0], 0, axes[1][middle]);
  const Program across({gradient[1]});
  Numbers logs;
  for (std::size_t k = 0; k < spine.size(); ++k) {
    const Numbers rib = running_integral(
        across, axes[1], 1, std::clamp(axes[0][k], axes[0][1], axes[0][spine.size() - 2]));
    for (const double value : rib) logs.push_back(spine[k] + value - rib[middle]);
  }
  return logs;
}

/// The grid's stationary log-density, less the edges' part. Where it is too small to be known, a
/// Gaussian with its moments stands in.
Numbers settled_logs(const Model& model, const GridSolver& solver, const Numbers& masses) {
  const Layout& layout = solver.layout();
  const Matrix points = layout.points(layout.whole());
  const std::size_t d = points.rows();
  const auto [mean, covariance] = moments_of({points, masses});
  MatrixXd offsets(d, masses.size());
  for (std::size_t i = 0; i < d; ++i) offsets.row(i) = as_vector(points.row(i)).array() - mean[i];
  const VectorXd distances =
      offsets
          .cwiseProduct(
              solve_general(Eigen::Map<const MatrixXd>(covariance.values().data(), d, d), offsets))
          .colwise()
          .sum();
  Matrix edges;
  Program({expanded_log(edge_factor(model))}).evaluate(0.0, points, edges);
  const double least = std::max(1e-14, -10.0 * std::ranges::min(masses));
  Numbers logs;
  for (std::size_t n = 0; n < masses.size(); ++n) {
    double cell = 1.0;
    for (std::size_t i = d, rest = n; i-- > 0; rest /= layout.axis(i).size()) {
      const auto node = static_cast<int>(rest % layout.axis(i).size());
      cell *= layout.axis(i).weight(node) / layout.axis(i).quadrature(node);
    }
    const double log_mass =
        masses[n] > least ? std::log(masses[n]) : std::min(std::log(least), -distances[n] / 2.0);
    logs.push_back(log_mass - std::log(cell) - edges(0, n));
  }
  return logs;
}

/// `balanced`, at the level of `settled`, if the two agree where the mass is; otherwise `settled`.
Numbers better_logs(Numbers balanced, Numbers settled, const Numbers& masses) {
  constexpr double most_mismatch = 1e-2;
  Eigen::Map<Eigen::ArrayXd> exact(balanced.data(), std::ssize(balanced));
  const Eigen::ArrayXd weights = as_vector(masses).cwiseAbs() / as_vector(masses).lpNorm<1>();
  exact += (weights * (as_vector(settled).array() - exact)).sum();
  const bool agree = (weights * (as_vector(settled).array() - exact).abs()).sum() < most_mismatch;
  return agree ? std::move(balanced) : std::move(settled);
}

/// Whether `balanced_gradient` is one on the tables, in two states: its curl vanishes.
bool is_balanced(const Model& model, const std::vector<Numbers>& axes) {
  constexpr double rounding = 1e-10;
  constexpr std::size_t stride = 7;
  const std::vector<Expr> gradient = balanced_gradient(model);
  const Program slopes({derivative(gradient[0], Expr::variable(1)),
                        derivative(gradient[1], Expr::variable(0)), gradient[0], gradient[1]});
  for (std::size_t i = 0; i < axes[0].size(); i += stride) {
    for (std::size_t j = 0; j < axes[1].size(); j += stride) {
      const Numbers at = slopes.at(0.0, Numbers{axes[0][i], axes[1][j]});
      const double size = std::abs(at[0]) + std::abs(at[2] * at[3]);
      if (!(std::abs(at[0] - at[1]) <= rounding * size)) return false;
    }
  }
  return true;
}

/// Whether the model has two states, and no edge or kink that polynomials could not follow.
bool may_collocate(const Model& model) {
  const auto is_open = [](const Range& range) {
    return std::isinf(range.lower.at) && std::isinf(range.upper.at);
  };
  const auto is_smooth = [](const Expr& formula) { return switches(formula).empty(); };
  return model.dimension() == 2 && std::ranges::all_of(model.domain, is_open) &&
         std::ranges::all_of(model.drift, is_smooth) &&
         std::ranges::all_of(model.diffusion | std::views::join, is_smooth);
}

void add_modes(EigenTables& tables, const std::vector<Mode>& modes) {
  bool is_second = false;  // Of a complex pair.
  for (const Mode& mode : modes) {
    tables.statistics.push_back(is_second ? mode.imaginary : mode.real);
    tables.rates.push_back(mode.rate);
    is_second = !is_second && mode.rate.imag() != 0.0;
  }
}

/// Even axes over the box of a plan whose coordinates are the states.
std::vector<Numbers> even_axes(const GridPlan& plan) {
  std::vector<Numbers> axes;
  for (const AxisPlan& axis : plan) {
    axes.push_back(to_vector(VectorXd::LinSpaced(static_cast<Eigen::Index>(axis.points),
                                                 axis.knots.front(), axis.knots.back())));
  }
  return axes;
}

void add_collocated(EigenTables& tables, const CollocatedModes& found, const Numbers& masses) {
  const Box whole{
      {}, {1, static_cast<int>(tables.axes[0].size()), static_cast<int>(tables.axes[1].size())}};
  std::vector<Mode> modes = found(tables.axes);
  for (Mode& mode : modes) normalise(mode, masses, whole, whole, Communicator::self());
  add_modes(tables, modes);
}

/// A model in detailed balance whose modes are known needs no grid at all.
EigenTables balanced_tables(const Model& model, const std::vector<Numbers>& axes,
                            const CollocatedModes& modes) {
  Eigen::ArrayXd logs = as_vector(balanced_logs(model, axes));
  logs -= logs.maxCoeff();
  const Eigen::ArrayXd heights = logs.max(-300.0).exp();
  const double cell = (axes[0][1] - axes[0][0]) * (axes[1][1] - axes[1][0]);
  EigenTables tables{.axes = axes,
                     .log_background = to_vector(logs - std::log(cell * heights.sum()))};
  add_collocated(tables, modes, to_vector(heights));
  return tables;
}

}  // namespace

EigenTables compute_eigentables(const Problem& problem, std::size_t count) {
  const Model& model = problem.model;
  const Effort& effort = efforts.at(model.dimension() - 1);
  Model boxed = model;
  GridPlan plan;
  for (const Interval& box : survey(problem, effort.tail)) {
    plan.push_back(plan_axis(boxed, plan.size(), box, effort));
  }
  CollocatedModes collocated;
  if (may_collocate(model)) {
    const std::vector<Numbers> axes = even_axes(plan);
    collocated = collocate_modes(model, axes, 1.0 / effort.widening, count);
    if (collocated && is_balanced(model, axes)) return balanced_tables(model, axes, collocated);
  }
  const Communicator self = Communicator::self();
  GridSolver solver(self, boxed, plan, {});
  std::vector<Mode> modes = settle_with_modes(solver, collocated ? 0 : count).modes;
  Numbers masses(solver.layout().owned().size());
  solver.layout().pack(solver.masses(), masses);

  const Mesh mesh(solver);
  EigenTables tables{mesh.axes()};
  tables.log_background =
      better_logs(balanced_logs(model, tables.axes),
                  mesh.table(settled_logs(model, solver, masses)), mesh.table(masses));
  for (Mode& mode : modes) mode = {mode.rate, mesh.table(mode.real), mesh.table(mode.imaginary)};
  add_modes(tables, modes);
  if (collocated) add_collocated(tables, collocated, mesh.table(masses));
  return tables;
}

}  // namespace fisherflow
