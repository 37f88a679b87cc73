#include "fisherflow/geometry/common_mesh.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/bundle.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_nodes = 2'000'000;

/// By polynomials through the nearest nodes; zero more than a spacing beyond the last.
double interpolate(const TabulatedDensity& table, const Matrix& points, std::size_t point) {
  std::vector<std::pair<std::size_t, double>> terms{{0, 1.0}};
  for (std::size_t i = 0; i < table.axes.size(); ++i) {
    const std::vector<double>& axis = table.axes[i];
    const double x = points(i, point);
    if (x < 2.0 * axis[0] - axis[1] || x > 2.0 * axis.back() - axis.end()[-2]) return 0.0;
    const long count = std::min(8L, std::ssize(axis));
    const long first = std::clamp(std::ranges::lower_bound(axis, x) - axis.begin() - count / 2, 0L,
                                  std::ssize(axis) - count);
    std::vector<std::pair<std::size_t, double>> longer;
    for (long j = first; j < first + count; ++j) {
      double weight = 1.0;
      for (long k = first; k < first + count; ++k)
        weight *= k == j ? 1.0 : (x - axis[k]) / (axis[j] - axis[k]);
      for (const auto& [index, factor] : terms)
        longer.emplace_back(index * axis.size() + j, factor * weight);
    }
    terms = std::move(longer);
  }
  double sum = 0.0;
  for (const auto& [index, weight] : terms) sum += weight * table.values[index];
  return sum;
}

/// One density, with its integral and, for a formula, its own nodes.
struct Source {
  Source(const DensitySource& density, const std::vector<ValueRange>& supports)
      : table(std::get_if<TabulatedDensity>(&density)) {
    if (table != nullptr) {
      mass = bundle::mean(table->weights, table->values);
      return;
    }
    const Expr log_density = on_the_line(smooth_log(std::get<Expr>(density), supports), supports);
    formula = Program({std::get<Expr>(density)});
    kinks = switches(log_density);
    law = Integrator(log_density, supports).law({});
    mass = std::exp(law.log_mass);
  }

  /// Adds edges of panels in the unbounded coordinate. `step` is about their share of the width.
  void add_edges(std::size_t axis, const ValueRange& support, double step,
                 std::vector<double>& edges) const {
    if (table != nullptr) {
      const std::vector<double>& x = table->axes[axis];
      const auto stride = static_cast<std::size_t>(std::max(1.0, 8.0 * step));
      edges.push_back(support.coordinate(1.5 * x[0] - 0.5 * x[1]));
      for (std::size_t n = 1; n + 1 < x.size(); n += stride)
        edges.push_back(support.coordinate(x[n]));
      edges.push_back(support.coordinate(1.5 * x.back() - 0.5 * x.end()[-2]));
      return;
    }
    const auto y = law.points.row(axis);
    const double centre = y[static_cast<std::size_t>(std::ranges::max_element(law.probabilities) -
                                                     law.probabilities.begin())];
    double log_width = 0.0;
    for (std::size_t n = 0; n < y.size(); ++n)
      log_width += y[n] == centre ? 0.0 : law.probabilities[n] * std::log(std::abs(y[n] - centre));
    const double width = 2.0 * std::exp(log_width);
    const auto [lowest, highest] = std::ranges::minmax(y);
    for (double u = std::asinh((lowest - centre) / width);
         u < std::asinh((highest - centre) / width) + step; u += step) {
      edges.push_back(centre + width * std::sinh(u));
    }
  }

  [[nodiscard]] std::vector<double> masses(const Rule& rule) const {
    Matrix values(1, rule.weights.size());
    if (table == nullptr) formula.evaluate(0.0, rule.nodes, values);
    std::vector<double> result = rule.weights;
    for (std::size_t n = 0; n < result.size(); ++n) {
      const double value = table == nullptr ? values(0, n) : interpolate(*table, rule.nodes, n);
      if (table == nullptr && value < 0.0) throw InputError("a density is negative somewhere");
      result[n] *= std::isfinite(value) ? value : 0.0;
    }
    return result;
  }

  const TabulatedDensity* table;
  Program formula;
  std::vector<Expr> kinks;
  Law law;
  double mass = 0.0;
};

CommonMesh weigh(Rule rule, const std::vector<Source>& sources) {
  CommonMesh mesh{std::move(rule), {}};
  for (const Source& source : sources) {
    std::vector<double>& masses = mesh.masses.emplace_back(source.masses(mesh.rule));
    for (double& mass : masses) mass = std::max(mass, 0.0);
    mesh.error_estimate =
        std::max(mesh.error_estimate,
                 std::abs(std::reduce(masses.begin(), masses.end()) / source.mass - 1.0));
  }
  return mesh;
}

Rule rule_of(const TabulatedDensity& table) {
  std::vector<Rule> factors;
  for (const std::vector<double>& axis : table.axes) {
    factors.push_back({Matrix(1, axis.size()), axis});
    std::ranges::copy(axis, factors.back().nodes.values().begin());
  }
  return {tensor_product(factors).nodes, table.weights};
}

Rule panels(const std::vector<Source>& sources, const std::vector<ValueRange>& supports,
            double step) {
  std::vector<std::vector<double>> edges(supports.size());
  std::vector<Expr> kinks;
  for (const Source& source : sources) {
    kinks.insert(kinks.end(), source.kinks.begin(), source.kinks.end());
    for (std::size_t i = 0; i < supports.size(); ++i)
      source.add_edges(i, supports[i], step, edges[i]);
  }
  for (std::vector<double>& axis : edges) {
    std::erase_if(axis, [](double edge) { return !std::isfinite(edge); });
    std::ranges::sort(axis);
    axis.erase(std::unique(axis.begin(), axis.end()), axis.end());
  }
  Surfaces surfaces;
  if (!kinks.empty())
    surfaces = [program = Program(kinks)](const Matrix& y, Matrix& values) {
      program.evaluate(0.0, y, values);
    };
  Rule rule = piecewise_rule(edges, supports.size() == 1 ? 8 : 3, surfaces);
  for (std::size_t i = 0; i < supports.size(); ++i) {
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      const ValueRange::Jet x = supports[i].at(rule.nodes(i, n));
      rule.nodes(i, n) = std::isfinite(x.value) ? x.value : 0.0;
      rule.weights[n] *= std::isfinite(x.slope) ? x.slope : 0.0;
    }
  }
  return rule;
}

}  // namespace

CommonMesh common_mesh(const std::vector<DensitySource>& densities,
                       const std::vector<ValueRange>& supports) {
  std::vector<Source> sources;
  for (const DensitySource& density : densities) sources.emplace_back(density, supports);
  // A table's own nodes suit its walls best. Its values are good to about 1e-6.
  double tolerance = supports.size() == 1 ? 1e-10 : 1e-6;
  CommonMesh mesh{{}, {}, INFINITY};
  for (const Source& source : sources) {
    if (source.table == nullptr) continue;
    tolerance = 1e-5;
    if (mesh.error_estimate > tolerance) mesh = weigh(rule_of(*source.table), sources);
  }
  for (double step = 0.5; mesh.error_estimate > tolerance && step > 1e-3 &&
                          mesh.rule.weights.size() << supports.size() < most_nodes;
       step /= 2.0) {
    CommonMesh finer = weigh(panels(sources, supports, step), sources);
    if (finer.error_estimate < mesh.error_estimate)
      mesh = std::move(finer);
    else if (step < 0.1)
      break;
  }
  if (!(mesh.error_estimate < 1e-4))
    throw NumericalError("no common set of nodes resolves all the densities");
  return mesh;
}

}  // namespace fisherflow
