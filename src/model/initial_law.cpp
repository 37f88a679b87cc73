#include "fisherflow/model/initial_law.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/line_search.hpp"
#include "model/bumps.hpp"

namespace fisherflow {
namespace {

using Panels = std::vector<std::vector<double>>;

/// A Gaussian has 1e-15 of its mass beyond this many standard deviations.
constexpr double gaussian_reach = 8.0;

/// The nodes of `panels`, with the density in the weights.
Rule weighted_rule(const Expr& density, const Panels& panels, std::size_t order) {
  Rule rule = piecewise_rule(panels, order, surfaces_of(density));
  Matrix values;
  Program({density}).evaluate(0.0, rule.nodes, values);
  for (std::size_t k = 0; k < rule.weights.size(); ++k) rule.weights[k] *= values(0, k);
  return rule;
}

/// For each axis, the mass in each of its panels.
Panels panel_masses(const Formula& density, const Panels& panels, std::size_t order) {
  const Rule rule = weighted_rule(density.expr, panels, order);
  double largest = 0.0;
  for (const double weight : rule.weights) largest = std::max(largest, weight);
  Panels masses;
  for (const auto& edges : panels) masses.emplace_back(edges.size() - 1, 0.0);
  std::vector<double> point(panels.size());
  std::vector<std::size_t> panel(panels.size(), 0);
  for (std::size_t k = 0; k < rule.weights.size(); ++k) {
    for (std::size_t i = 0; i < panels.size(); ++i) {
      point[i] = rule.nodes(i, k);
      while (panel[i] > 0 && point[i] < panels[i][panel[i]]) --panel[i];
      while (panel[i] + 1 < masses[i].size() && point[i] > panels[i][panel[i] + 1]) ++panel[i];
      masses[i][panel[i]] += rule.weights[k];
    }
    if (!(rule.weights[k] >= -1e-13 * largest) || std::isinf(rule.weights[k])) {
      throw InputError(fmt::format(
          "{}: the density is {} at ({:.6g}); if it does not hold there, bound it under [domain]",
          density.place, rule.weights[k] < 0.0 ? "negative" : "not a finite number",
          fmt::join(point, ", ")));
    }
  }
  return masses;
}

std::vector<double> first_edges(const std::vector<Bump>& bumps, const Range& range,
                                std::size_t axis) {
  std::vector<double> edges;
  for (const Bump& bump : bumps) {
    const double width = bump.width[axis];
    for (double k = -gaussian_reach; k <= gaussian_reach; k += 2.0) {
      const double x = std::clamp(bump.centre[axis] + k * width, range.lower.at, range.upper.at);
      const bool bound = x == range.lower.at || x == range.upper.at;
      const auto close = [&](double edge) { return std::abs(edge - x) < 0.99 * width; };
      if (bound || std::ranges::none_of(edges, close)) edges.push_back(x);
    }
  }
  sort_and_deduplicate(edges);
  return edges;
}

/// Halves the panels on which two rules disagree, and adds one at an end that still holds mass.
bool improve_edges(std::vector<double>& edges, const Range& range, const std::vector<double>& fine,
                   const std::vector<double>& coarse) {
  const double total = std::reduce(fine.begin(), fine.end());
  std::vector<double> more;
  for (std::size_t k = 0; k < fine.size(); ++k) {
    const double size = std::max(std::abs(edges[k]), std::abs(edges[k + 1]));
    // Order 6 against order 8: where these agree to 2e-8, order 8 is good to about 1e-11.
    if (std::abs(fine[k] - coarse[k]) > 2e-8 * total && edges[k + 1] - edges[k] > 1e-12 * size) {
      more.push_back(std::midpoint(edges[k], edges[k + 1]));
    }
  }
  // A Gaussian's last panel, from 6 to 8 deviations, holds 1e-9.
  const double reach = (edges.back() - edges.front()) / 2.0;
  if (fine.front() > 2e-9 * total) more.push_back(std::max(edges.front() - reach, range.lower.at));
  if (fine.back() > 2e-9 * total) more.push_back(std::min(edges.back() + reach, range.upper.at));
  const std::size_t before = edges.size();
  edges.insert(edges.end(), more.begin(), more.end());
  sort_and_deduplicate(edges);
  return edges.size() > before;
}

Panels resolving_panels(const Formula& density, const std::vector<Bump>& bumps,
                        const std::vector<Range>& domain) {
  constexpr int most_rounds = 150;
  constexpr double most_nodes = 3e7;
  Panels panels;
  for (std::size_t i = 0; i < domain.size(); ++i)
    panels.push_back(first_edges(bumps, domain[i], i));
  for (int round = 0; round < most_rounds; ++round) {
    const Panels fine = panel_masses(density, panels, 8);
    const Panels coarse = panel_masses(density, panels, 6);
    bool changed = false;
    double nodes = 1.0;
    for (std::size_t i = 0; i < domain.size(); ++i) {
      changed |= improve_edges(panels[i], domain[i], fine[i], coarse[i]);
      nodes *= 8.0 * static_cast<double>(panels[i].size());
    }
    if (!changed) return panels;
    if (nodes > most_nodes) break;
  }
  throw InputError(density.place +
                   ": the density's integral does not converge; it must fall off, or be bounded "
                   "under [domain]");
}

Moments moments_of(const Rule& rule, double mass) {
  const std::size_t d = rule.nodes.rows();
  Moments moments{std::vector(d, 0.0), Matrix(d, d)};
  for (std::size_t i = 0; i < d; ++i) {
    const auto x = rule.nodes.row(i);
    moments.mean[i] = std::transform_reduce(x.begin(), x.end(), rule.weights.begin(), 0.0) / mass;
    for (std::size_t j = 0; j <= i; ++j) {
      double sum = 0.0;
      for (std::size_t k = 0; k < x.size(); ++k) {
        sum += rule.weights[k] * (x[k] - moments.mean[i]) * (rule.nodes(j, k) - moments.mean[j]);
      }
      moments.covariance(i, j) = moments.covariance(j, i) = sum / mass;
    }
  }
  return moments;
}

Eigen::MatrixXd lower_factor(const Matrix& covariance) {
  const auto d = static_cast<Eigen::Index>(covariance.rows());
  const Eigen::LLT<Eigen::MatrixXd> factor(
      Eigen::Map<const Eigen::MatrixXd>(covariance.values().data(), d, d));
  return factor.info() == Eigen::Success ? Eigen::MatrixXd(factor.matrixL()) : Eigen::MatrixXd();
}

Expr gaussian_density(const std::vector<double>& mean, const Eigen::MatrixXd& factor) {
  std::vector<Expr> z;
  Expr exponent;
  for (Eigen::Index i = 0; i < factor.rows(); ++i) {
    Expr rest = Expr::variable(i) - mean[i];
    for (Eigen::Index j = 0; j < i; ++j) rest = rest - factor(i, j) * z[j];
    z.push_back(rest / factor(i, i));
    exponent =
        exponent - 0.5 * z[i] * z[i] - std::log(factor(i, i) * std::sqrt(2.0 * std::numbers::pi));
  }
  return call(Function::exp, {exponent});
}

/// The sum of a density's images around the periodic state `axis`.
Expr wrapped(const Expr& density, std::size_t axis, const Range& range, double mean,
             double deviation) {
  const double period = range.upper.at - range.lower.at;
  const auto turn = [&](double x) { return std::floor((x - range.lower.at) / period); };
  std::vector<Expr> shifted;
  for (std::size_t i = 0; i <= axis; ++i) shifted.push_back(Expr::variable(i));
  const double first = turn(mean - gaussian_reach * deviation);
  const double turns = turn(mean + gaussian_reach * deviation) - first + 1.0;
  Expr sum;
  for (int k = 0; k < static_cast<int>(turns); ++k) {
    shifted[axis] = Expr::variable(axis) + (first + k) * period;
    sum = sum + substitute(density, shifted);
  }
  return sum;
}

std::vector<double> even_edges(double centre, double deviation, std::size_t panels) {
  std::vector<double> edges(panels + 1);
  for (std::size_t k = 0; k <= panels; ++k) {
    const double fraction = static_cast<double>(k) / static_cast<double>(panels);
    edges[k] = centre + gaussian_reach * deviation * (2.0 * fraction - 1.0);
  }
  return edges;
}

}  // namespace

Surfaces surfaces_of(const Expr& formula, double t) {
  std::vector<Expr> found = switches(formula);
  std::erase_if(found, [](const Expr& surface) { return !surface.depends_on_variables(); });
  if (found.empty()) return {};
  return [program = Program(found), t](const Matrix& points, Matrix& values) {
    program.evaluate(t, points, values);
  };
}

InitialLaw density_law(const Formula& density, const std::vector<Range>& domain) {
  if (domain.size() > max_density_dimension) {
    throw InputError(
        fmt::format("{}: a start that is a density, or cut by a bound, may have up "
                    "to {} states",
                    density.place, max_density_dimension));
  }
  const std::vector<Bump> bumps = find_bumps(density.expr, domain);
  if (bumps.empty()) throw InputError(density.place + ": the density has no mass in the domain");
  InitialLaw law{.kind = InitialLaw::Kind::density};
  law.panels = resolving_panels(density, bumps, domain);
  const Rule rule = weighted_rule(density.expr, law.panels, 8);
  const double mass = std::reduce(rule.weights.begin(), rule.weights.end());
  if (!std::isnormal(mass)) {
    throw InputError(fmt::format("{}: the density's integral is {}; scale it to be nearer 1",
                                 density.place, mass));
  }
  law.density = density.expr / mass;
  law.moments = moments_of(rule, mass);
  law.panel_masses = panel_masses({law.density, density.place}, law.panels, 6);
  const Program normalised({law.density});
  for (const Bump& bump : bumps) {
    Matrix covariance(domain.size(), domain.size());
    double share = normalised.at(0.0, bump.centre)[0];
    for (std::size_t i = 0; i < domain.size(); ++i) {
      covariance(i, i) = bump.width[i] * bump.width[i];
      share *= bump.width[i];
    }
    if (share > 1e-12) law.bumps.push_back({bump.centre, covariance});
  }
  if (law.bumps.empty()) law.bumps = {law.moments};
  return law;
}

InitialLaw gaussian_law(const Formula& source, const Moments& moments,
                        const std::vector<Range>& domain) {
  const Eigen::MatrixXd factor = lower_factor(moments.covariance);
  if (factor.size() == 0) {
    throw InputError(source.place +
                     ": the covariance is not positive definite; for a start that "
                     "is known exactly, give initial.point");
  }
  InitialLaw law{InitialLaw::Kind::gaussian, moments, gaussian_density(moments.mean, factor)};
  bool whole = true;
  for (std::size_t i = 0; i < domain.size(); ++i) {
    const double deviation = std::sqrt(moments.covariance(i, i));
    const double reach = gaussian_reach * deviation;
    whole &= moments.mean[i] - reach > domain[i].lower.at &&
             moments.mean[i] + reach < domain[i].upper.at;
    if (domain[i].is_periodic()) {
      if (deviation > 10.0 * (domain[i].upper.at - domain[i].lower.at)) {
        throw InputError(source.place +
                         ": the start is over 10 periods wide; for a uniform start "
                         "give initial.density");
      }
      law.density = wrapped(law.density, i, domain[i], moments.mean[i], deviation);
    }
  }
  if (!whole) return density_law({law.density, source.place}, domain);

  law.bumps = {moments};
  const auto d = factor.rows();
  const Eigen::MatrixXd inverse =
      factor.triangularView<Eigen::Lower>().solve(Eigen::MatrixXd::Identity(d, d));
  for (Eigen::Index i = 0; i < d && domain.size() <= max_density_dimension; ++i) {
    // Panels two conditional deviations wide.
    const double deviation = std::sqrt(moments.covariance(i, i));
    const double count = std::ceil(gaussian_reach * deviation * inverse.col(i).norm() - 1e-9);
    law.panels.push_back(
        even_edges(moments.mean[i], deviation, static_cast<std::size_t>(std::min(count, 1024.0))));
  }
  return law;
}

InitialLaw point_law(const std::vector<double>& point) {
  const Moments moments{point, Matrix(point.size(), point.size())};
  return {.moments = moments, .bumps = {moments}};
}

std::pair<double, double> initial_extent(const InitialLaw& law, std::size_t state, double mass) {
  // Both iterators run inward from one end.
  const auto end_from = [mass](auto edge, auto first, auto last) {
    // Much of a panel that ends on a bound may be empty, which counts in a logarithmic coordinate.
    // That holds unless the density rises towards the bound.
    if (last - first > 1 && first[0] > mass &&
        first[0] / std::abs(edge[1] - edge[0]) < 2.0 * first[1] / std::abs(edge[2] - edge[1])) {
      return std::lerp(edge[0], edge[1], mass / first[0]);
    }
    double sum = 0.0;
    return edge[std::find_if(first, last - 1, [&](double part) { return (sum += part) > mass; }) -
                first];
  };
  const std::vector<double>& masses = law.panel_masses.at(state);
  const std::vector<double>& edges = law.panels[state];
  return {end_from(edges.begin(), masses.begin(), masses.end()),
          end_from(edges.rbegin(), masses.rbegin(), masses.rend())};
}

Rule initial_rule(const InitialLaw& law, std::size_t order) {
  if (law.kind == InitialLaw::Kind::density) return weighted_rule(law.density, law.panels, order);
  const std::vector<double>& mean = law.moments.mean;
  const std::size_t d = mean.size();
  if (law.kind == InitialLaw::Kind::point) {
    Rule rule{Matrix(d, 1), {1.0}};
    std::ranges::copy(mean, rule.nodes.values().begin());
    return rule;
  }
  // In whitened coordinates the cost does not grow with the correlation.
  const Expr standard = gaussian_density({0.0}, Eigen::MatrixXd::Identity(1, 1));
  Rule rule = tensor_product(std::vector(d, weighted_rule(standard, {even_edges(0, 1, 8)}, order)));
  const Eigen::MatrixXd factor = lower_factor(law.moments.covariance);
  for (auto i = static_cast<Eigen::Index>(d); i-- > 0;) {
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      double offset = 0.0;
      for (Eigen::Index j = 0; j <= i; ++j) offset += factor(i, j) * rule.nodes(j, k);
      rule.nodes(i, k) = mean[i] + offset;
    }
  }
  return rule;
}

}  // namespace fisherflow
