#include "fisherflow/geometry/common_mesh.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/adaptive_rule.hpp"
#include "fisherflow/numerics/lagrange.hpp"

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
      const double weight = lagrange_weight(std::span(axis).subspan(first, count), j - first, x);
      for (const auto& [index, factor] : terms)
        longer.emplace_back(index * axis.size() + j, factor * weight);
    }
    terms = std::move(longer);
  }
  double sum = 0.0;
  for (const auto& [index, weight] : terms) sum += weight * table.values[index];
  return sum;
}

/// A rule in the variables, and the same in their unbounded coordinates.
struct MappedRule {
  Rule plain;
  Rule unbounded;
};

/// One density, with its integral and, for a formula, its own nodes.
struct Source {
  explicit Source(const TabulatedDensity& given)
      : table(&given), log_mass(std::log(bundle::mean(given.weights, given.values))) {}

  /// @param given  in the unbounded coordinates
  Source(const Expr& given, const std::vector<ValueRange>& supports)
      : log_density(given), law(Integrator(given, supports).law({})), log_mass(law.log_mass) {}

  /// A sum, which has no nodes or known integral of its own. Its terms are other sources.
  explicit Source(Expr given) : log_density(std::move(given)), log_mass(NAN) {}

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
    if (std::isnan(log_mass)) return;
    if (!law.edges.empty()) {
      for (std::size_t k = 1; k < law.edges.size(); ++k) {
        for (double share = 0.0; share < 1.0; share += 2.0 * step)
          edges.push_back(std::lerp(law.edges[k - 1], law.edges[k], share));
      }
      edges.push_back(law.edges.back());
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

  [[nodiscard]] std::vector<double> log_masses(const MappedRule& rule) const {
    Matrix logs(1, rule.plain.weights.size());
    if (table == nullptr) Program({log_density}).evaluate(0.0, rule.unbounded.nodes, logs);
    std::vector<double> result(logs.columns());
    for (std::size_t n = 0; n < result.size(); ++n) {
      const double log =
          table == nullptr
              ? logs(0, n) + std::log(rule.unbounded.weights[n])
              : std::log(interpolate(*table, rule.plain.nodes, n) * rule.plain.weights[n]);
      result[n] = std::isfinite(log) ? log : -INFINITY;
    }
    return result;
  }

  const TabulatedDensity* table = nullptr;
  Expr log_density;
  Law law;
  double log_mass = 0.0;
};

/// Of the first `count` sources. The others only guide the nodes.
CommonMesh weigh(const MappedRule& rule, const std::vector<Source>& sources, std::size_t count) {
  CommonMesh mesh{rule.plain, {}};
  for (const Source& source : sources) {
    std::vector<double> logs = source.log_masses(rule);
    double sum = 0.0;
    for (const double log : logs) sum += std::exp(log - source.log_mass);
    if (!std::isnan(source.log_mass))
      mesh.error_estimate = std::max(mesh.error_estimate, std::abs(sum - 1.0));
    if (mesh.log_masses.size() < count) mesh.log_masses.push_back(std::move(logs));
  }
  return mesh;
}

MappedRule rule_of(const TabulatedDensity& table, const std::vector<ValueRange>& supports) {
  std::vector<Rule> factors;
  for (const std::vector<double>& axis : table.axes) {
    factors.push_back({Matrix(1, axis.size()), axis});
    std::ranges::copy(axis, factors.back().nodes.values().begin());
  }
  const Rule plain{tensor_product(factors).nodes, table.weights};
  Rule unbounded = plain;
  for (std::size_t i = 0; i < supports.size(); ++i) {
    for (std::size_t n = 0; n < plain.weights.size(); ++n) {
      unbounded.nodes(i, n) = supports[i].coordinate(plain.nodes(i, n));
      unbounded.weights[n] /= supports[i].at(unbounded.nodes(i, n)).slope;
    }
  }
  return {plain, unbounded};
}

MappedRule panels(const std::vector<Source>& sources, const std::vector<ValueRange>& supports,
                  double step) {
  std::vector<std::vector<double>> edges(supports.size());
  std::vector<Expr> kinks;
  for (const Source& source : sources) {
    std::ranges::copy(switches(source.log_density), std::back_inserter(kinks));
    for (std::size_t i = 0; i < supports.size(); ++i)
      source.add_edges(i, supports[i], step, edges[i]);
  }
  for (std::vector<double>& axis : edges) {
    std::erase_if(axis, [](double edge) { return !std::isfinite(edge); });
    sort_and_deduplicate(axis);
  }
  Surfaces surfaces;
  if (!kinks.empty() && supports.size() > 1)
    surfaces = [program = Program(kinks)](const Matrix& y, Matrix& values) {
      program.evaluate(0.0, y, values);
    };
  const Rule unbounded =
      piecewise_rule(edges, supports.size() == 1 ? AdaptiveRule::order : 3, surfaces);
  Rule plain = unbounded;
  for (std::size_t i = 0; i < supports.size(); ++i) {
    for (std::size_t n = 0; n < plain.weights.size(); ++n) {
      const ValueRange::Jet x = supports[i].at(plain.nodes(i, n));
      plain.nodes(i, n) = std::isfinite(x.value) ? x.value : 0.0;
      plain.weights[n] *= std::isfinite(x.slope) ? x.slope : 0.0;
    }
  }
  return {plain, unbounded};
}

/// In several variables, the modes of a mixture are found term by term. Empty for other formulas.
std::vector<Source> terms_of(const Expr& density, const std::vector<ValueRange>& supports) {
  const ExprNode& node = density.node();
  if (supports.size() == 1 || node.kind != ExprNode::Kind::sum || node.value != 0.0) return {};
  if (node.operands.size() == 1) return terms_of(node.operands[0], supports);
  std::vector<Source> terms;
  try {
    for (const Expr& term : node.operands)
      terms.emplace_back(on_the_line(smooth_log(term, supports), supports), supports);
  } catch (const NumericalError&) {  // Only the whole can be normalised.
    terms.clear();
  }
  return terms;
}

/// The densities, and then others that guide the nodes.
std::vector<Source> sources_of(const std::vector<DensitySource>& densities,
                               const std::vector<ValueRange>& supports) {
  std::vector<Source> sources;
  std::vector<Source> guides;
  for (const DensitySource& density : densities) {
    const Expr* formula = std::get_if<Expr>(&density);
    if (formula == nullptr) {
      sources.emplace_back(std::get<TabulatedDensity>(density));
      continue;
    }
    const Expr log_density = on_the_line(smooth_log(*formula, supports), supports);
    const std::vector<Source> terms = terms_of(*formula, supports);
    sources.push_back(terms.empty() ? Source(log_density, supports) : Source(log_density));
    guides.insert(guides.end(), terms.begin(), terms.end());
  }
  sources.insert(sources.end(), guides.begin(), guides.end());
  if (sources.size() != 2 || sources[0].law.edges.empty() || sources[1].law.edges.empty())
    return sources;
  // An exponential arc passes where neither end has mass.
  for (const double share : {0.25, 0.5, 0.75}) {
    try {
      sources.emplace_back((1.0 - share) * sources[0].log_density + share * sources[1].log_density,
                           supports);
    } catch (const NumericalError&) {  // They do not overlap.
    }
  }
  return sources;
}

void require_not_negative(const Expr& density, const Rule& rule) {
  Matrix values;
  Program({density}).evaluate(0.0, rule.nodes, values);
  if (std::ranges::any_of(values.values(), [](double value) { return value < 0.0; }))
    throw InputError("a density is negative somewhere");
}

}  // namespace

CommonMesh common_mesh(const std::vector<DensitySource>& densities,
                       const std::vector<ValueRange>& supports) {
  const std::vector<Source> sources = sources_of(densities, supports);
  // A table's own nodes suit its walls best. Its values are good to about 1e-6.
  double tolerance = supports.size() == 1 ? 1e-10 : 1e-6;
  CommonMesh mesh{{}, {}, INFINITY};
  for (const Source& source : sources) {
    if (source.table == nullptr) continue;
    tolerance = 1e-5;
    if (mesh.error_estimate > tolerance)
      mesh = weigh(rule_of(*source.table, supports), sources, densities.size());
  }
  for (double step = 0.5; mesh.error_estimate > tolerance && step > 1e-3 &&
                          mesh.rule.weights.size() << supports.size() < most_nodes;
       step /= 2.0) {
    CommonMesh finer = weigh(panels(sources, supports, step), sources, densities.size());
    if (finer.error_estimate < mesh.error_estimate)
      mesh = std::move(finer);
    else if (step < 0.1)
      break;
  }
  for (const DensitySource& density : densities) {
    if (const Expr* formula = std::get_if<Expr>(&density); formula && !mesh.log_masses.empty())
      require_not_negative(*formula, mesh.rule);
  }
  if (!(mesh.error_estimate < 1e-4))
    throw NumericalError("no common set of nodes resolves all the densities");
  return mesh;
}

}  // namespace fisherflow
