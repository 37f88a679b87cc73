#include "family/tail_rule.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"

namespace fisherflow {
namespace {

/// Nodes beyond this fraction of a rule's reach, in asinh of the distance, are far.
constexpr double far_fraction = 0.7;

/// If the far nodes hold this share of a sum, about a twentieth as much again is out of reach.
constexpr double most_far_share = 1e-3;

/// Panels in s = asinh(distance) from 0 to `reach`. A power of the distance is an exponential of
/// s, so they may lengthen in proportion.
std::vector<double> lengthening_edges(double reach, double refinement) {
  std::vector<double> edges{0.0};
  while (edges.back() < reach) {
    const double length = 0.5 + 0.4 * std::max(0.0, edges.back() - 2.0);
    edges.push_back(std::min(reach, edges.back() + length / refinement));
  }
  return edges;
}

std::vector<double> even_edges(double end, double panels) {
  return to_vector(VectorXd::LinSpaced(std::lround(std::ceil(panels)) + 1, 0.0, end));
}

/// Row 0 holds asinh of the radius, signed in one dimension. Row 1 holds the azimuth, and each
/// later row the cosine of a polar angle.
Matrix cartesian(const Matrix& polar) {
  Matrix z(polar.rows(), polar.columns());
  for (std::size_t n = 0; n < z.columns(); ++n) {
    double radius = std::sinh(polar(0, n));
    for (std::size_t i = z.rows() - 1; i >= 2; --i) {
      z(i, n) = radius * polar(i, n);
      radius *= std::sqrt(1.0 - polar(i, n) * polar(i, n));
    }
    z(0, n) = z.rows() == 1 ? radius : radius * std::cos(polar(1, n));
    if (z.rows() > 1) z(1, n) = radius * std::sin(polar(1, n));
  }
  return z;
}

Rule polar_rule(std::size_t states, double reach, double refinement, const Surfaces& surfaces) {
  constexpr double turn = 2.0 * std::numbers::pi;
  std::vector<double> radii = lengthening_edges(reach, refinement);
  if (states <= 2) {
    PanelEdges edges{radii};
    if (states == 2) {
      edges.push_back(even_edges(turn, 6.0 * refinement));
    } else {
      for (const double s : std::span(radii).subspan(1)) edges[0].push_back(-s);
      std::ranges::sort(edges[0]);
    }
    const Surfaces seen = [&](const Matrix& at, Matrix& values) {
      surfaces(cartesian(at), values);
    };
    return piecewise_rule(edges, 8, surfaces ? seen : Surfaces{});
  }
  // With 4 nodes an angle, polynomials of degree 7 are exact, which a cubic drift needs.
  const double usual = std::max(4.0, 9.0 - static_cast<double>(states));
  const double count =
      std::ceil(usual * std::pow(refinement, 2.0 / static_cast<double>(states - 1)));
  std::vector<Rule> factors{piecewise_rule({radii}, 5, {}),
                            piecewise_rule({even_edges(turn, 2.0 * count)}, 1, {})};
  for (std::size_t i = 2; i < states; ++i) {
    factors.push_back(gauss_gegenbauer(std::lround(count), 0.5 * static_cast<double>(i - 2)));
  }
  return tensor_product(factors);
}

/// Eigen's sum over a std::vector would round differently from one address to the next.
double total_weight(const Rule& rule) {
  return std::accumulate(rule.weights.begin(), rule.weights.end(), 0.0);
}

void normalise(Rule& rule) {
  rule.weights = to_vector(as_vector(rule.weights) / total_weight(rule));
}

/// Turns volumes into probabilities. A formula may have no value where there is no mass.
void weigh_by(const Program& density, Rule& rule) {
  Matrix values;
  density.evaluate(0.0, rule.nodes, values);
  for (std::size_t n = 0; n < rule.weights.size(); ++n) {
    rule.weights[n] *= std::isfinite(values(0, n)) ? std::max(values(0, n), 0.0) : 0.0;
  }
}

}  // namespace

void TailSum::add(const VectorXd& terms, const std::vector<bool>& far, Eigen::Index first) {
  sum += terms.sum();
  size += terms.lpNorm<1>();
  for (Eigen::Index n = 0; n < terms.size(); ++n)
    far_size += far[first + n] ? std::abs(terms[n]) : 0.0;
}

double TailSum::value() const {
  // The chance of a rare event may well lie far out, and is then rightly all but zero.
  constexpr double nothing = 1e-60;
  const bool exists = std::isfinite(size) && far_size <= most_far_share * size + nothing;
  return exists ? sum : std::numeric_limits<double>::quiet_NaN();
}

double TailRule::total(const VectorXd& terms) const {
  TailSum all;
  all.add(terms, far, 0);
  return all.value();
}

double TailRule::mean(std::span<const double> values) const {
  constexpr double negligible = 1e-9;
  VectorXd terms = as_vector(weights).cwiseProduct(as_vector(values));
  for (Eigen::Index n = 0; n < terms.size(); ++n) {
    if (std::isnan(terms[n]) && std::abs(weights[n]) < negligible) terms[n] = 0.0;
  }
  return total(terms);
}

TailRule radial_rule(std::size_t states, double nu, double refinement, const Surfaces& surfaces) {
  // Out to where (1 + r^2 / nu)^(-nu / 2) is 1e-100, unless the sixth power of r would overflow.
  const double reach = std::min(100.0, std::asinh(std::sqrt(nu * std::expm1(460.0 / nu))));
  const Rule polar = polar_rule(states, reach, refinement, surfaces);
  TailRule rule{{cartesian(polar.nodes), polar.weights}};
  const auto d = static_cast<double>(states);
  for (std::size_t n = 0; n < rule.weights.size(); ++n) {
    const double s = std::abs(polar.nodes(0, n));
    const double r = std::sinh(s);
    rule.weights[n] *=
        std::cosh(s) * std::exp((d - 1.0) * std::log(r) - 0.5 * (nu + d) * std::log1p(r * r / nu));
    rule.far.push_back(s > far_fraction * reach);
  }
  normalise(rule);
  return rule;
}

TailRule stretched_rule(const std::vector<Range>& domain, const VectorXd& centre,
                        const VectorXd& widths, double refinement, const Surfaces& surfaces) {
  // 1e13 widths: a statistic of degree 20 is still finite there.
  constexpr double reach = 30.0;
  const std::vector<double> half = lengthening_edges(reach, refinement);
  PanelEdges edges;
  for (Eigen::Index i = 0; i < centre.size(); ++i) {
    const auto stretched = [&](double x) {
      return std::clamp(std::asinh((x - centre[i]) / widths[i]), -reach, reach);
    };
    const double lower = stretched(domain[i].lower.at);
    const double upper = stretched(domain[i].upper.at);
    std::vector<double>& axis = edges.emplace_back(std::vector{lower, upper});
    for (const double s : half) {
      if (s > lower && s < upper) axis.push_back(s);
      if (-s > lower && -s < upper && s > 0.0) axis.push_back(-s);
    }
    std::ranges::sort(axis);
  }
  const auto states = [&](Matrix points) {
    for (Eigen::Index i = 0; i < centre.size(); ++i) {
      for (double& s : points.row(i)) s = centre[i] + widths[i] * std::sinh(s);
    }
    return points;
  };
  const Surfaces seen = [&](const Matrix& at, Matrix& values) { surfaces(states(at), values); };
  TailRule rule{piecewise_rule(edges, centre.size() == 1 ? 12 : 5, surfaces ? seen : Surfaces{})};
  rule.far.resize(rule.weights.size());
  for (Eigen::Index i = 0; i < centre.size(); ++i) {
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      rule.weights[n] *= widths[i] * std::cosh(rule.nodes(i, n));
      if (std::abs(rule.nodes(i, n)) > far_fraction * reach) rule.far[n] = true;
    }
  }
  rule.nodes = states(std::move(rule.nodes));
  return rule;
}

PanelEdges panels_with_tails(const InitialLaw& law, const std::vector<Range>& domain) {
  const int most_panels = domain.size() == 1 ? 60 : 16;
  const Program density({law.density});
  PanelEdges edges = law.panels;
  for (std::size_t i = 0; i < domain.size(); ++i) {
    const double centre = law.bumps.front().mean[i];
    const double width = std::sqrt(law.bumps.front().covariance(i, i));
    for (const bool upward : {false, true}) {
      for (int count = 0; count < most_panels; ++count) {
        const double last = upward ? edges[i].back() : edges[i].front();
        const double next =
            std::clamp(centre + 3.0 * (last - centre), domain[i].lower.at, domain[i].upper.at);
        if (upward ? next <= last : next >= last) break;
        PanelEdges strip = edges;
        strip[i] = {std::min(last, next), std::max(last, next)};
        edges[i].insert(upward ? edges[i].end() : edges[i].begin(), next);
        Rule rule = piecewise_rule(strip, 3, {});
        weigh_by(density, rule);
        if (total_weight(rule) * std::pow((next - centre) / width, 2) < 1e-13) break;
      }
    }
  }
  return edges;
}

TailRule panel_rule(const PanelEdges& edges, const std::vector<Range>& domain, std::size_t order,
                    const Surfaces& surfaces) {
  TailRule rule{piecewise_rule(edges, order, surfaces)};
  rule.far.resize(rule.weights.size());
  for (std::size_t i = 0; i < edges.size(); ++i) {
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      const double x = rule.nodes(i, n);
      if ((std::isinf(domain[i].lower.at) && x < edges[i][1]) ||
          (std::isinf(domain[i].upper.at) && x > edges[i].rbegin()[1])) {
        rule.far[n] = true;
      }
    }
  }
  return rule;
}

Rule rule_with_tails(const InitialLaw& law, const std::vector<Range>& domain) {
  const std::size_t order = domain.size() == 1 ? 20 : domain.size() == 2 ? 10 : 5;
  if (law.kind != InitialLaw::Kind::density) return initial_rule(law, order);
  Rule rule = piecewise_rule(panels_with_tails(law, domain), order, surfaces_of(law.density));
  weigh_by(Program({law.density}), rule);
  normalise(rule);
  return rule;
}

}  // namespace fisherflow
