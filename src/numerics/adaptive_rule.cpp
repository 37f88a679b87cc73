#include "fisherflow/numerics/adaptive_rule.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "fisherflow/numerics/quadrature.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t order = AdaptiveRule::order;

/// A panel's relative error is taken for rounding if it is below this, and halving does not help.
constexpr double largest_noise = 1e-6;

/// Legendre's polynomials up to the degree `order`.
std::array<double, order + 1> legendre(double u) {
  std::array<double, order + 1> p{1.0, u};
  for (std::size_t k = 1; k < order; ++k) {
    const auto n = static_cast<double>(k);
    p[k + 1] = ((2.0 * n + 1.0) * u * p[k] - n * p[k - 1]) / (n + 1.0);
  }
  return p;
}

/// Row n holds the series that a unit value at node n adds.
Matrix transform_of(const Rule& gauss) {
  Matrix transform(order, order);
  for (std::size_t n = 0; n < order; ++n) {
    const auto p = legendre(gauss.nodes(0, n));
    for (std::size_t k = 0; k < order; ++k)
      transform(n, k) = (static_cast<double>(k) + 0.5) * gauss.weights[n] * p[k];
  }
  return transform;
}

}  // namespace

double AdaptiveRule::Panel::error() const {
  return std::abs(series[order - 1]) + std::abs(series[order - 2]);
}

// The integral of P_k from -1 is (P_(k+1) - P_(k-1)) / (2k + 1).
double AdaptiveRule::Panel::integral_to(double u) const {
  const auto p = legendre(u);
  double sum = series[0] * (u + 1.0);
  for (std::size_t k = 1; k < order; ++k)
    sum += series[k] * (p[k + 1] - p[k - 1]) / (2.0 * static_cast<double>(k) + 1.0);
  return sum / 2.0;
}

std::vector<AdaptiveRule::Panel> AdaptiveRule::expand(const Integrand& integrand,
                                                      std::span<const double> edges) {
  static const Rule gauss = gauss_legendre(order);
  static const Matrix transform = transform_of(gauss);
  std::vector<Panel> panels;
  std::vector<double> places;
  for (std::size_t k = 1; k < edges.size(); ++k) {
    panels.push_back({edges[k - 1], edges[k]});
    for (const double u : gauss.nodes.values())
      places.push_back(edges[k - 1] + 0.5 * (edges[k] - edges[k - 1]) * (1.0 + u));
  }
  std::vector<double> values(places.size());
  integrand(places, values);
  for (std::size_t n = 0; n < values.size(); ++n) {
    Panel& panel = panels[n / order];
    const double value = values[n] * (panel.upper - panel.lower);
#pragma omp simd
    for (std::size_t k = 0; k < order; ++k) panel.series[k] += value * transform(n % order, k);
  }
  return panels;
}

AdaptiveRule::AdaptiveRule(const Integrand& integrand, std::span<const double> edges,
                           double tolerance, int most_halvings)
    : panels_(expand(integrand, edges)) {
  const auto open_error = [](const Panel& panel) { return panel.is_final ? 0.0 : panel.error(); };
  for (int halvings = 0; halvings <= most_halvings; ++halvings) {
    integral_ = error_ = 0.0;
    double open = 0.0;
    for (Panel& panel : panels_) {
      panel.before = std::exchange(integral_, integral_ + panel.series[0]);
      error_ += panel.error();
      open += open_error(panel);
    }
    if (!(open > tolerance * integral_) || halvings == most_halvings) break;
    const auto worst = std::ranges::max_element(panels_, {}, open_error);
    const double middle = std::midpoint(worst->lower, worst->upper);
    if (middle == worst->lower || middle == worst->upper) {
      worst->is_final = true;
      continue;
    }
    std::vector<Panel> halves = expand(integrand, std::array{worst->lower, middle, worst->upper});
    const double error = halves[0].error() + halves[1].error();
    halves[0].is_final = halves[1].is_final =
        error < largest_noise * worst->series[0] && error > 0.5 * worst->error() &&
        std::min(halves[0].error(), halves[1].error()) > 0.05 * error;
    *worst = halves[1];
    panels_.insert(worst, halves[0]);
  }
  if (error_ > 0.0) error_ /= integral_;
}

AdaptiveRule::Integrand AdaptiveRule::pointwise(std::function<double(double)> function) {
  return
      [function = std::move(function)](std::span<const double> places, std::span<double> values) {
        std::ranges::transform(places, values.begin(), std::cref(function));
      };
}

std::vector<double> AdaptiveRule::edges() const {
  std::vector<double> edges{panels_.front().lower};
  for (const Panel& panel : panels_) edges.push_back(panel.upper);
  return edges;
}

double AdaptiveRule::quantile(double share) const {
  const double target = share * integral_;
  const Panel& panel =
      std::ranges::upper_bound(panels_.begin() + 1, panels_.end(), target, {}, &Panel::before)[-1];
  const auto excess = [&](double u) { return panel.before - target + panel.integral_to(u); };
  if (!(excess(-1.0) < 0.0)) return panel.lower;
  if (!(excess(1.0) > 0.0)) return panel.upper;
  return std::lerp(panel.lower, panel.upper, (1.0 + root_between(excess, -1.0, 1.0)) / 2.0);
}

}  // namespace fisherflow
