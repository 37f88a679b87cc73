#include "study/sketch.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_times = 11;
constexpr std::array<std::size_t, max_projection_dimension> nodes_per_axis{400, 64};

// A first, coarser mesh reaches this many standard deviations. The sketch then leaves out this much
// of the mass at each end of each axis.
constexpr double reach = 10.0;
constexpr double tail = 2e-5;

using Interval = std::array<double, 2>;

/// The midpoint rule on each interval.
std::vector<Rule> axes_over(const std::vector<Interval>& box, std::size_t count) {
  std::vector<Rule> axes;
  for (const auto& [lower, upper] : box) {
    const double step = (upper - lower) / static_cast<double>(count);
    Rule& axis = axes.emplace_back(Rule{Matrix(1, count), std::vector(count, step)});
    for (std::size_t k = 0; k < count; ++k) {
      axis.nodes(0, k) = lower + (static_cast<double>(k) + 0.5) * step;
    }
  }
  return axes;
}

std::vector<double> values_on(const std::vector<Rule>& axes, const Density& density) {
  std::vector<double> values = density.log_density(tensor_product(axes).nodes);
  for (double& value : values) value = std::exp(value);
  return values;
}

/// How many cells, from the start of `masses`, can go unseen. One is kept as a margin.
double empty_cells(const std::vector<double>& masses) {
  double allowed = tail * std::reduce(masses.begin(), masses.end());
  const auto seen = std::ranges::find_if(masses, [&](double m) { return (allowed -= m) <= 0.0; });
  return std::max(static_cast<double>(seen - masses.begin()) - 1.0, 0.0);
}

std::vector<Interval> box_around(const Model& model, const Moments& moments, const Density& density,
                                 std::size_t count) {
  std::vector<Interval> box;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Range& range = model.domain[i];
    const double half =
        range.is_periodic() ? INFINITY : reach * std::sqrt(moments.covariance(i, i));
    box.push_back({std::max(range.lower.at, moments.mean[i] - half),
                   std::min(range.upper.at, moments.mean[i] + half)});
  }
  const std::vector<double> values = values_on(axes_over(box, count), density);
  std::size_t stride = values.size();
  for (auto& [lower, upper] : box) {
    stride /= count;
    std::vector<double> marginal(count);
    for (std::size_t k = 0; k < values.size(); ++k) marginal[k / stride % count] += values[k];
    const double step = (upper - lower) / static_cast<double>(count);
    lower += step * empty_cells(marginal);
    upper -= step * empty_cells({marginal.rbegin(), marginal.rend()});
  }
  return box;
}

}  // namespace

void add_sketch(const Problem& problem, Record& member) {
  const Projection projection(problem, member);
  const std::size_t reached = projection.densities.size();
  const std::size_t count = std::min(reached, most_times);
  const std::size_t d = problem.model.dimension();
  const Dimension node{"sketch_node", nodes_per_axis.at(d - 1)};
  std::vector<double> times;
  std::vector<double> coordinates;
  std::vector<double> values;
  for (std::size_t k = 0; k < count; ++k) {
    const std::size_t t = k == 0 ? 0 : k * (reached - 1) / (count - 1);
    if (!projection.densities[t]) continue;
    times.push_back(problem.times[t]);
    const Density& density = *projection.densities[t];
    const std::vector<Rule> axes = axes_over(
        box_around(problem.model, projection.summaries[t].moments, density, node.size / 2),
        node.size);
    for (const Rule& axis : axes) {
      std::ranges::copy(axis.nodes.values(), std::back_inserter(coordinates));
    }
    std::ranges::copy(values_on(axes, density), std::back_inserter(values));
  }
  if (times.empty()) return;

  const Dimension time{"sketch_time", times.size()};
  std::vector<Dimension> mesh{time, node, {"sketch_node_2", node.size}};
  mesh.resize(1 + d);
  member.datasets.push_back({time.name, {time}, times});
  member.datasets.push_back({"sketch_axes", {time, {"state", d}, node}, coordinates});
  member.datasets.push_back({"sketch_density", mesh, values});
}

}  // namespace fisherflow
