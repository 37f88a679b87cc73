#include "family/formula/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/line_search.hpp"

namespace fisherflow {
namespace {

/// So little negative mass is rounding, or lies where no divergence can see it.
constexpr double invisible_mass = 1e-12;

/// Panels that are nowhere longer than those of any of `sets`, and not needlessly many.
PanelEdges merged(const std::vector<PanelEdges>& sets) {
  PanelEdges result(sets.front().size());
  for (std::size_t i = 0; i < result.size(); ++i) {
    std::vector<double> all;
    for (const PanelEdges& set : sets) all.insert(all.end(), set[i].begin(), set[i].end());
    sort_and_deduplicate(all);
    result[i] = {all.front()};
    double shortest = std::numeric_limits<double>::infinity();
    for (std::size_t k = 1; k < all.size(); ++k) {
      double here = std::numeric_limits<double>::infinity();
      for (const PanelEdges& set : sets) {
        const auto end = std::ranges::lower_bound(set[i], all[k]);
        if (end != set[i].begin() && end != set[i].end()) here = std::min(here, *end - end[-1]);
      }
      shortest = std::min(shortest, here);
      if (all[k] - result[i].back() > 1.001 * shortest && all[k - 1] > result[i].back()) {
        result[i].push_back(all[k - 1]);
        shortest = here;
      }
    }
    result[i].push_back(all.back());
  }
  return result;
}

}  // namespace

Mixture::Mixture(std::span<const Formula> multiples, std::vector<Range> ranges)
    : domain(std::move(ranges)) {
  std::vector<PanelEdges> sets;
  for (const Formula& multiple : multiples) {
    const InitialLaw law = density_law(multiple, domain);
    components.push_back({law.density, multiple.place});
    sets.push_back(panels_with_tails(law, domain));
  }
  edges = merged(sets);
  const TailRule nodes = rule({}, 1.0);
  for (Formula& component : components) {
    component.expr = component.expr / nodes.mean(values_at({component.expr}, nodes.nodes).row(0));
  }
}

TailRule Mixture::rule(const Surfaces& surfaces, double refinement,
                       const std::vector<PanelEdges>& more) const {
  std::vector<PanelEdges> sets = more;
  sets.push_back(edges);
  const double order = std::ceil(refinement * (domain.size() == 1 ? 16.0 : 9.0));
  return panel_rule(merged(sets), domain, std::lround(order),
                    surfaces_with(expressions_of(components), 0.0, surfaces));
}

MixtureDensity::MixtureDensity(std::shared_ptr<const Mixture> mixture, VectorXd weights)
    : FormulaDensity(mixture->domain), mixture_(std::move(mixture)), weights_(std::move(weights)) {}

double MixtureDensity::negative_mass() const {
  if (weights_.minCoeff() >= 0.0) return 0.0;
  return (-as_vector(rule({}, 2.0).weights)).cwiseMax(0.0).sum();
}

Expr MixtureDensity::formula() const {
  return combination(expressions_of(mixture_->components), weights_);
}

TailRule MixtureDensity::rule(const Surfaces& surfaces, double refinement) const {
  TailRule law = mixture_->rule(surfaces, refinement);
  const Matrix heights = values_at({formula()}, law.nodes);
  for (std::size_t n = 0; n < law.weights.size(); ++n) {
    law.weights[n] *= std::isfinite(heights(0, n)) ? heights(0, n) : 0.0;
  }
  return law;
}

std::unique_ptr<Density> MixtureDensity::moved(const VectorXd& change) const {
  const VectorXd weights = weights_ + change;
  auto next = std::make_unique<MixtureDensity>(mixture_, weights / weights.sum());
  return next->negative_mass() <= invisible_mass ? std::move(next) : nullptr;
}

// The weights are free of their sum in the least of sum(w) - E log p, whose Hessian is about
// E[scores scores^T]. Where Newton's step would leave the positive densities, no weight may fall
// below a tenth of itself, and the step is found one weight at a time.
std::unique_ptr<Density> MixtureDensity::best_fit(double mass,
                                                  std::span<const double> integrals) const {
  constexpr int sweeps = 2000;
  if (negative_mass() <= invisible_mass) {
    const Rule law = quadrature({}, 1.0);
    Matrix values;
    statistics(law.nodes, values);
    const MatrixXd hessian = gram(as_matrix(values), 0.0 * weights_, as_vector(law.weights));
    const VectorXd gradient = as_vector(integrals).array() / mass - 1.0;
    if (Cholesky factor; factor.factor(hessian)) {
      if (auto next = moved(factor.solve(gradient))) return next;
    }
    VectorXd step = VectorXd::Zero(weights_.size());
    for (Eigen::Index n = 0; n < sweeps * step.size(); ++n) {
      const Eigen::Index k = n % step.size();
      const double free = step[k] + (gradient[k] - hessian.col(k).dot(step)) / hessian(k, k);
      step[k] = std::max(free, weights_[k] > 0.0 ? -0.9 * weights_[k] : 0.0);
    }
    if (auto next = moved(step)) return next;
  }
  const VectorXd positive = weights_.cwiseMax(1e-2 / static_cast<double>(weights_.size()));
  return std::make_unique<MixtureDensity>(mixture_, positive / positive.sum());
}

std::vector<Expr> MixtureDensity::scores() const {
  std::vector<Expr> formulas = expressions_of(mixture_->components);
  const Expr p = formula();
  for (Expr& component : formulas) component = component / p;
  return formulas;
}

}  // namespace fisherflow
