#include "study/sketch.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_times = 11;
constexpr std::array<std::size_t, max_projection_dimension> nodes_per_axis{400, 64};

/// In standard deviations either side of the mean.
constexpr std::array<double, max_projection_dimension> reach{6.0, 4.5};

/// The midpoint rule over most of the mass, for each state.
std::vector<Rule> axes_around(const Model& model, const Moments& moments) {
  const std::size_t d = model.dimension();
  const std::size_t count = nodes_per_axis.at(d - 1);
  std::vector<Rule> axes;
  for (std::size_t i = 0; i < d; ++i) {
    const Range& range = model.domain[i];
    const double half =
        range.is_periodic() ? INFINITY : reach.at(d - 1) * std::sqrt(moments.covariance(i, i));
    const double lower = std::max(range.lower.at, moments.mean[i] - half);
    const double upper = std::min(range.upper.at, moments.mean[i] + half);
    const double step = (upper - lower) / static_cast<double>(count);
    Rule& axis = axes.emplace_back(Rule{Matrix(1, count), std::vector(count, step)});
    for (std::size_t k = 0; k < count; ++k) {
      axis.nodes(0, k) = lower + (static_cast<double>(k) + 0.5) * step;
    }
  }
  return axes;
}

}  // namespace

void add_sketch(const Problem& problem, Record& member) {
  const Projection projection(problem, member);
  const std::size_t reached = projection.densities.size();
  const std::size_t count = std::min(reached, most_times);
  std::vector<double> times;
  std::vector<double> coordinates;
  std::vector<double> values;
  for (std::size_t k = 0; k < count; ++k) {
    const std::size_t t = k == 0 ? 0 : k * (reached - 1) / (count - 1);
    if (!projection.densities[t]) continue;
    times.push_back(problem.times[t]);
    const std::vector<Rule> axes = axes_around(problem.model, projection.summaries[t].moments);
    for (const Rule& axis : axes) {
      std::ranges::copy(axis.nodes.values(), std::back_inserter(coordinates));
    }
    for (const double log : projection.densities[t]->log_density(tensor_product(axes).nodes)) {
      values.push_back(std::exp(log));
    }
  }
  if (times.empty()) return;

  const std::size_t d = problem.model.dimension();
  const Dimension time{"sketch_time", times.size()};
  const Dimension node{"sketch_node", nodes_per_axis.at(d - 1)};
  std::vector<Dimension> mesh{time, node, {"sketch_node_2", node.size}};
  mesh.resize(1 + d);
  member.datasets.push_back({time.name, {time}, times});
  member.datasets.push_back({"sketch_axes", {time, {"state", d}, node}, coordinates});
  member.datasets.push_back({"sketch_density", mesh, values});
}

}  // namespace fisherflow
