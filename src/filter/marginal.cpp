#include "filter/marginal.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <optional>
#include <utility>

#include "filter/cloud.hpp"
#include "filter/even_cells.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

using Series = std::array<double, Marginal::order + 1>;

/// Legendre's polynomials at u, by their recurrence.
Series legendre_values(double u) {
  Series p{1.0, u};
  for (std::size_t k = 1; k < Marginal::order; ++k) {
    const auto n = static_cast<double>(k);
    p[k + 1] = (2.0 * n + 1.0) / (n + 1.0) * u * p[k] - n / (n + 1.0) * p[k - 1];
  }
  return p;
}

Range range_of(const Posterior& posterior, std::size_t state) {
  return posterior.domain().empty() ? Range{} : posterior.domain()[state];
}

/// Integrates a posterior's density over all states but one, by the midpoint rule. Its nodes follow
/// the regression of the other states on that one, and fill the box that the cloud's rest fills. A
/// bounded state keeps an axis of its own, so that its cells can end on the bounds.
class Slices final : public MarginalSource {
 public:
  Slices(const Posterior& posterior, const Cloud& cloud, std::size_t state)
      : posterior_(posterior), order_(cloud.points.rows()) {
    const std::size_t d = order_.size();
    std::iota(order_.begin(), order_.end(), 0);
    std::swap(order_[0], order_[state]);
    if (d == 1) return;
    Matrix z(d, cloud.weights.size());
    for (std::size_t i = 0; i < d; ++i) {
      std::ranges::copy(cloud.points.row(order_[i]), z.row(i).begin());
    }
    Moments moments = cloud_moments(z, cloud.weights);
    for (std::size_t i = 1; i < d; ++i) {
      for (std::size_t j = 0; j < d && is_bounded(range_of(posterior, order_[i])); ++j) {
        if (j != i) moments.covariance(i, j) = moments.covariance(j, i) = 0.0;
      }
    }
    mean_ = moments.mean;
    root_ = covariance_root(moments.covariance);
    std::vector<Rule> rules;
    for (std::size_t i = 0; i < d; ++i) {
      for (std::size_t k = 0; k < z.columns(); ++k) {
        z(i, k) -= mean_[i];
        for (std::size_t j = 0; j < i; ++j) z(i, k) -= root_(i, j) * z(j, k);
        z(i, k) /= root_(i, i);
      }
      if (i > 0) rules.push_back(covering_rule(i, z.row(i), cloud.weights));
    }
    rest_ = tensor_product(rules);
  }

  [[nodiscard]] std::vector<double> marginal_density(std::size_t /*state*/,
                                                     std::span<const double> x) const override {
    const std::size_t d = order_.size();
    const std::size_t count = rest_.weights.size();
    Matrix points(d, x.size() * count);
    for (std::size_t k = 0; k < points.columns(); ++k) {
      points(order_[0], k) = x[k / count];
      for (std::size_t i = 1; i < d; ++i) {
        double value = mean_[i] + root_(i, 0) * (x[k / count] - mean_[0]) / root_(0, 0);
        for (std::size_t j = 1; j <= i; ++j) value += root_(i, j) * rest_.nodes(j - 1, k % count);
        points(order_[i], k) = value;
      }
    }
    const std::vector<double> logs = posterior_.log_density(points);
    double volume = 1.0;
    for (std::size_t i = 1; i < d; ++i) volume *= root_(i, i);
    std::vector<double> density(x.size());
    for (std::size_t k = 0; k < logs.size(); ++k)
      density[k / count] += volume * rest_.weights[k % count] * std::exp(logs[k]);
    return density;
  }

 private:
  [[nodiscard]] Rule covering_rule(std::size_t i, std::span<const double> z,
                                   std::span<const double> weights) const {
    const std::size_t count = order_.size() == 2 ? 32 : order_.size() == 3 ? 14 : 9;
    const double least = 1e-5 * std::ranges::max(weights);
    double lower = -3.0;
    double upper = 3.0;
    for (std::size_t k = 0; k < z.size(); ++k) {
      if (weights[k] < least) continue;
      lower = std::min(lower, z[k]);
      upper = std::max(upper, z[k]);
    }
    const Range range = range_of(posterior_, order_[i]);
    if (!is_bounded(range)) return equal_steps(lower, upper, count);
    // A box that nearly reaches a bound ends on it.
    const double bottom = (range.lower.at - mean_[i]) / root_(i, i);
    const double top = (range.upper.at - mean_[i]) / root_(i, i);
    lower = lower - 1.0 < bottom ? bottom : lower;
    upper = upper + 1.0 > top ? top : upper;
    const double cell = (upper - lower) / static_cast<double>(2 * count);
    Rule rule = equal_steps(lower + 0.5 * cell, upper - 0.5 * cell, 2 * count);
    correct_ends(range, mean_[i], root_(i, i), rule.nodes.row(0), rule.weights);
    return rule;
  }

  const Posterior& posterior_;
  std::vector<std::size_t> order_;  ///< The states, with the kept one first.
  std::vector<double> mean_;
  Matrix root_;
  Rule rest_{Matrix(), {1.0}};
};

constexpr double outermost_level = 1e-9;

/// Ends of panels at the cloud's quantiles, the first and last of them beyond its tails.
std::vector<double> first_edges(const Cloud& cloud, std::size_t state, const Range& range,
                                std::vector<double> levels) {
  levels.insert(levels.begin(), outermost_level);
  levels.push_back(1.0 - outermost_level);
  std::vector<double> edges = cloud_quantiles(cloud, state, levels);
  const double margin = 0.1 * (edges.back() - edges.front());
  edges.front() -= margin;
  edges.back() += margin;
  for (double& edge : edges) edge = std::clamp(edge, range.lower.at, range.upper.at);
  edges.erase(std::unique(edges.begin(), edges.end()), edges.end());
  return edges;
}

/// Row k takes a function's values at Gauss's nodes to its Legendre coefficient k.
const Matrix& legendre_analysis() {
  static const Matrix analysis = [] {
    const Rule gauss = gauss_legendre(Marginal::order);
    Matrix result(Marginal::order, Marginal::order);
    for (std::size_t j = 0; j < Marginal::order; ++j) {
      const Series p = legendre_values(gauss.nodes(0, j));
      for (std::size_t k = 0; k < Marginal::order; ++k) {
        result(k, j) = (static_cast<double>(k) + 0.5) * gauss.weights[j] * p[k];
      }
    }
    return result;
  }();
  return analysis;
}

}  // namespace

std::vector<Marginal::Panel> Marginal::first_panels(const MarginalSource& source,
                                                    std::vector<double> edges, const Range& range,
                                                    std::size_t state) {
  // Towards a pole the panels shrink by a factor, until the density is a plain power on the last.
  constexpr int pole_panels = 8;
  constexpr double shrink = 0.25;
  for (const bool is_upper : {false, true}) {
    const Side& side = is_upper ? range.upper : range.lower;
    if (!has_rough_law(side) || side.shape >= 1.0 ||
        (is_upper ? edges.back() : edges.front()) != side.at) {
      continue;
    }
    const double span = edges.back() - edges.front();
    double inner = side.at + (is_upper ? -span : span);
    for (int k = 0; k < pole_panels; ++k)
      edges.push_back(inner = std::lerp(side.at, inner, shrink));
    std::erase_if(edges, [&](double edge) { return is_upper ? edge > inner : edge < inner; });
    std::ranges::sort(edges);
    const double density = source.marginal_density(state, std::array{inner}).front();
    panels_.push_back({std::min(inner, side.at),
                       std::max(inner, side.at),
                       {density * std::abs(inner - side.at) / side.shape}});
    total_ += panels_.back().series[0];
    poles_.at(is_upper ? 1 : 0) = side.shape;
  }
  std::vector<Panel> open;
  for (std::size_t k = 1; k < edges.size(); ++k) {
    if (edges[k] > edges[k - 1]) open.push_back({edges[k - 1], edges[k]});
  }
  return open;
}

Marginal::Marginal(const Posterior& posterior, const Cloud& cloud, std::size_t state) {
  const auto* source = dynamic_cast<const MarginalSource*>(&posterior);
  std::optional<Slices> slices;
  if (source == nullptr) source = &slices.emplace(posterior, cloud, state);
  // The last coefficients are about a hundred times the error of the distribution function.
  const std::size_t states = cloud.points.rows();
  const double allowed = states == 1 ? 1e-4 : slices ? 1e-2 : 1e-3;
  const Range range = range_of(posterior, state);
  lay(*source, first_edges(cloud, state, range, {0.02, 0.5, 0.98}), range, state, allowed);

  // A narrow bump can hide between the nodes of a wide panel. Its mass is then missing, and
  // quantiles that are closer than that mass fall into it.
  constexpr std::array<double, max_filter_dimension> most_missing{1e-3, 5e-3, 5e-2, 5e-2};
  constexpr double edges_in_bump = 8.0;
  const double enough = most_missing.at(std::min(states, max_filter_dimension) - 1);
  for (double before = 2.0, missing = 1.0 - total_; missing > enough && missing <= 0.5 * before;
       before = std::exchange(missing, 1.0 - total_)) {
    std::vector<double> levels(std::lround(edges_in_bump / std::min(missing, 0.1)));
    for (std::size_t k = 0; k < levels.size(); ++k)
      levels[k] = (static_cast<double>(k) + 0.5) / static_cast<double>(levels.size());
    lay(*source, first_edges(cloud, state, range, std::move(levels)), range, state, allowed);
  }
  if (!(total_ > 0.0)) throw NumericalError("the posterior's marginal density has no mass");
}

void Marginal::lay(const MarginalSource& source, std::vector<double> edges, const Range& range,
                   std::size_t state, double allowed) {
  constexpr int most_rounds = 24;
  static const Rule gauss = gauss_legendre(order);
  panels_.clear();
  total_ = 0.0;
  poles_ = {};
  std::vector<Panel> open = first_panels(source, std::move(edges), range, state);
  for (int round = 1; !open.empty(); ++round) {
    std::vector<double> x;
    for (const Panel& panel : open) {
      for (const double u : gauss.nodes.row(0)) {
        x.push_back(panel.lower + 0.5 * (u + 1.0) * (panel.upper - panel.lower));
      }
    }
    const std::vector<double> values = source.marginal_density(state, x);
    std::vector<Panel> halves;
    auto first = values.begin();
    for (Panel& panel : open) {
      for (std::size_t k = 0; k < order; ++k) {
        const auto row = legendre_analysis().row(k);
        panel.series[k] =
            (panel.upper - panel.lower) * std::inner_product(row.begin(), row.end(), first, 0.0);
      }
      first += order;
      if (std::abs(panel.series[order - 1]) + std::abs(panel.series[order - 2]) > allowed &&
          round < most_rounds) {
        const double middle = std::midpoint(panel.lower, panel.upper);
        halves.insert(halves.end(), {{panel.lower, middle}, {middle, panel.upper}});
        continue;
      }
      panels_.push_back(panel);
      total_ += panel.series[0];
    }
    open = std::move(halves);
  }
  std::ranges::sort(panels_, {}, &Panel::lower);
}

std::vector<double> Marginal::edges() const {
  std::vector<double> edges{panels_.front().lower};
  for (const Panel& panel : panels_) edges.push_back(panel.upper);
  return edges;
}

double Marginal::density(double x) const {
  const auto panel = std::ranges::lower_bound(panels_, x, {}, &Panel::upper);
  if (panel == panels_.end() || x < panel->lower) return 0.0;
  const double width = panel->upper - panel->lower;
  const Series p = legendre_values(2.0 * (x - panel->lower) / width - 1.0);
  return std::inner_product(panel->series.begin(), panel->series.end(), p.begin(), 0.0) /
         (width * total_);
}

double Marginal::quantile(double level) const {
  double wanted = level * total_;
  auto panel = panels_.begin();
  for (; panel + 1 != panels_.end() && wanted > panel->series[0]; ++panel) {
    wanted -= panel->series[0];
  }
  const double share = std::clamp(wanted / panel->series[0], 0.0, 1.0);
  if (panel == panels_.begin() && poles_[0] > 0.0)
    return std::lerp(panel->lower, panel->upper, std::pow(share, 1.0 / poles_[0]));
  if (panel + 1 == panels_.end() && poles_[1] > 0.0)
    return std::lerp(panel->upper, panel->lower, std::pow(1.0 - share, 1.0 / poles_[1]));
  // Newton's method within a bracket. The integral of P_k is (P_(k+1) - P_(k-1)) / (2k + 1).
  double low = -1.0;
  double high = 1.0;
  double u = 0.0;
  for (int step = 0; step < 50; ++step) {
    const Series p = legendre_values(u);
    double miss = panel->series[0] * (u + 1.0) - 2.0 * wanted;
    double slope = panel->series[0];
    for (std::size_t k = 1; k < order; ++k) {
      miss += panel->series[k] * (p[k + 1] - p[k - 1]) / (2.0 * static_cast<double>(k) + 1.0);
      slope += panel->series[k] * p[k];
    }
    if (std::abs(miss) < 1e-10 * total_) break;
    (miss < 0.0 ? low : high) = u;
    u -= miss / slope;
    if (!(u > low && u < high)) u = std::midpoint(low, high);
  }
  return std::lerp(panel->lower, panel->upper, 0.5 * (u + 1.0));
}

}  // namespace fisherflow
