#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/bundle.hpp"
#include "fisherflow/geometry/parametric.hpp"
#include "fisherflow/numerics/newton.hpp"

namespace fisherflow {
namespace {

/// Compares a fixed member p with others, through the laws in proportion to p^(1 - a) q^a, where
/// a = (1 + alpha) / 2. Their variables are the coordinates, q's parameters and a.
class Comparison {
 public:
  Comparison(const ParametricFamily& family, std::span<const double> p, double alpha)
      : share_((1.0 + alpha) / 2.0), size_(family.dimension()), p_(p.begin(), p.end()) {
    const FamilyFormula& formula = family.formula();
    if (!family.can_integrate())
      throw NumericalError("the family has too many variables for quadrature");
    std::vector<Expr> at_p;
    for (std::size_t i = 0; i < formula.supports.size(); ++i) at_p.push_back(Expr::variable(i));
    at_p.insert(at_p.end(), p.begin(), p.end());
    const Expr log_q = family.mapped_log_density();
    const Expr log_p = substitute(log_q, at_p);
    const Expr share = formula.parameter(size_);
    blend_.emplace((1.0 - share) * log_p + share * log_q, formula.supports);
    std::vector<Expr> terms;
    for (std::size_t k = 0; k < size_; ++k)
      terms.push_back(derivative(log_q, formula.parameter(k)));
    terms.push_back(log_q - log_p);
    terms_ = Program(terms);
  }

  /// log(integral of p^(1-a) q^a) / (a (a - 1)), or its limit, which rises with D_alpha. The
  /// gradient is by q's parameters.
  [[nodiscard]] Expansion renyi(std::span<const double> q) const {
    const auto [mixed, mixed_terms] = blend(q, share_);
    const auto [other, other_terms] = blend(q, 1.0);
    const double shift = other.log_mass - blend(p_, 0.0).first.log_mass;
    const auto ratios = mixed_terms.row(size_);
    Expansion result;
    if (const auto near = small_renyi(mixed.probabilities, ratios)) {
      result.value = *near;
    } else if (share_ == 0.0 || share_ == 1.0) {
      result.value = (2.0 * share_ - 1.0) * (bundle::mean(mixed.probabilities, ratios) - shift);
    } else {
      result.value =
          (mixed.log_mass - other.log_mass + (1.0 - share_) * shift) / (share_ * (share_ - 1.0));
    }
    for (std::size_t k = 0; k < size_; ++k) {
      const double mean = bundle::mean(other.probabilities, other_terms.row(k));
      result.gradient.push_back(
          share_ == 1.0
              ? bundle::inner(other.probabilities, bundle::centred(other.probabilities, ratios),
                              other_terms.row(k))
              : (bundle::mean(mixed.probabilities, mixed_terms.row(k)) - mean) / (share_ - 1.0));
    }
    return result;
  }

 private:
  /// Between near members, the masses would cancel. With K the cumulant function of the centred
  /// log(q/p) under the blend, the value is K(-a) / a + K(1 - a) / (1 - a).
  [[nodiscard]] std::optional<double> small_renyi(std::span<const double> law,
                                                  std::span<const double> ratios) const {
    const std::vector<double> centred = bundle::centred(law, ratios);
    double value = 0.0;
    for (const double power : {-share_, 1.0 - share_}) {
      double excess = 0.0;
      for (std::size_t n = 0; n < law.size(); ++n) {
        if (law[n] == 0.0) continue;
        if (std::abs(power * centred[n]) > 1.0) return {};
        excess += law[n] * (std::expm1(power * centred[n]) - power * centred[n]);
      }
      if (power != 0.0) value += std::log1p(excess) / (power == -share_ ? share_ : power);
    }
    return value;
  }

  [[nodiscard]] std::pair<Law, Matrix> blend(std::span<const double> q, double share) const {
    std::vector<double> parameters(q.begin(), q.end());
    parameters.push_back(share);
    Law law = blend_->law(parameters);
    Matrix terms;
    terms_.evaluate(0.0, law.points, terms);
    for (double& term : terms.values()) term = std::isfinite(term) ? term : 0.0;
    return {std::move(law), std::move(terms)};
  }

  double share_;
  std::size_t size_;
  std::vector<double> p_;
  std::optional<Integrator> blend_;
  Program terms_;
};

}  // namespace

double alpha_divergence(const ParametricFamily& family, std::span<const double> p,
                        std::span<const double> q, double alpha) {
  const double renyi = Comparison(family, p, alpha).renyi(q).value;
  const double factor = (alpha * alpha - 1.0) / 4.0;
  return factor == 0.0 ? renyi : std::expm1(factor * renyi) / factor;
}

SubFamily alpha_projection(const ParametricFamily& family, std::span<const double> p,
                           SubFamily onto, double alpha) {
  const Comparison comparison(family, p, alpha);
  const std::size_t size = onto.coordinates.size();
  const Program parameters(onto.parameters);
  std::vector<Program> tangents;
  for (std::size_t i = 0; i < size; ++i) {
    std::vector<Expr> slopes;
    for (const Expr& parameter : onto.parameters)
      slopes.push_back(derivative(parameter, Expr::variable(i)));
    tangents.emplace_back(slopes);
  }
  const auto first_order = [&](std::span<const double> u) {
    const std::vector<double> q = parameters.at(0.0, u);
    if (!family.contains(q)) throw NumericalError("outside the family");
    const Expansion whole = comparison.renyi(q);
    Expansion along{whole.value, {}, Matrix(size, size)};
    for (const Program& tangent : tangents)
      along.gradient.push_back(bundle::mean(tangent.at(0.0, u), whole.gradient));
    return along;
  };
  // Differences of the exact gradient give the Hessian, which sets only the pace of the search.
  const auto expansion = [&](std::span<const double> u) {
    try {
      Expansion at = first_order(u);
      for (std::size_t i = 0; i < size; ++i) {
        std::vector<double> moved(u.begin(), u.end());
        const double step = 1e-6 / family.speed(parameters.at(0.0, u), tangents[i].at(0.0, u), {});
        moved[i] += step;
        const std::vector<double> gradient = first_order(moved).gradient;
        for (std::size_t j = 0; j < size; ++j)
          at.hessian(i, j) = (gradient[j] - at.gradient[j]) / step;
      }
      return at;
    } catch (const NumericalError&) {
      return Expansion{NAN};
    }
  };
  const auto best = newton_minimum(expansion, onto.coordinates);
  if (!best) throw NumericalError("the divergence has no minimum on the sub-family near its start");
  onto.coordinates = *best;
  return onto;
}

}  // namespace fisherflow
