#include "filter/kalman/moment_rates.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/affine.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

/// Means and covariances with the state, of formulas under a Gaussian whose moments are variables.
class GaussianFormulas {
 public:
  GaussianFormulas(std::size_t states, bool unscented)
      : d_(states), unscented_(unscented), rule_(states), root_(d_, std::vector<Expr>(d_)) {
    for (std::size_t j = 0; j < d_; ++j) {
      for (std::size_t i = j; i < d_; ++i) {
        Expr rest = covariance(i, j);
        for (std::size_t k = 0; k < j; ++k) rest = rest - root_[i][k] * root_[j][k];
        root_[i][j] = i == j ? power(rest, 0.5) : rest / root_[j][j];
      }
    }
  }

  [[nodiscard]] Expr mean(const Expr& formula) const {
    return by_terms(formula, std::identity(), [&](const Expr& term) {
      Expr sum = term;
      for (std::size_t k = 0; k < d_; ++k) {
        sum = sum +
              rule_.outer_weight * (at_point(term, k, 1.0) + at_point(term, k, -1.0) - 2.0 * term);
      }
      return sum;
    });
  }

  [[nodiscard]] Expr with_state(const Expr& formula, std::size_t i) const {
    const auto by_tangent = [&](const Expr& term) {
      Expr sum;
      for (std::size_t j = 0; j < d_; ++j)
        sum = sum + derivative(term, Expr::variable(j)) * covariance(j, i);
      return sum;
    };
    return by_terms(formula, by_tangent, [&](const Expr& term) {
      Expr sum;
      for (std::size_t k = 0; k <= i; ++k) {
        sum = sum + rule_.outer_weight * rule_.reach * root_[i][k] *
                        (at_point(term, k, 1.0) - at_point(term, k, -1.0));
      }
      return sum;
    });
  }

 private:
  [[nodiscard]] Expr covariance(std::size_t i, std::size_t j) const {
    return Expr::variable(d_ + std::max(i, j) * d_ + std::min(i, j));
  }

  [[nodiscard]] Expr at_point(const Expr& formula, std::size_t column, double side) const {
    std::vector<Expr> point;
    for (std::size_t i = 0; i < d_; ++i)
      point.push_back(Expr::variable(i) + side * rule_.reach * root_[i][column]);
    return substitute(formula, point);
  }

  /// For an affine term the tangent gives what the points would, at far less cost.
  template <class Tangent, class Points>
  [[nodiscard]] Expr by_terms(const Expr& formula, const Tangent& tangent,
                              const Points& points) const {
    if (!unscented_ || is_affine(formula, d_)) return tangent(formula);
    const ExprNode& node = formula.node();
    if (node.kind != ExprNode::Kind::sum) return points(formula);
    Expr affine = node.value;
    Expr rest;
    for (std::size_t k = 0; k < node.operands.size(); ++k) {
      Expr& part = is_affine(node.operands[k], d_) ? affine : rest;
      part = part + node.numbers[k] * node.operands[k];
    }
    return tangent(affine) + points(rest);
  }

  std::size_t d_;
  bool unscented_;
  SigmaRule rule_;
  ExprMatrix root_;
};

}  // namespace

// Points at the root of 3 match a Gaussian's fourth moments. From 4 states on they lie further out,
// so that no weight is negative.
SigmaRule::SigmaRule(std::size_t states) {
  const double square = std::max(3.0, static_cast<double>(states));
  reach = std::sqrt(square);
  outer_weight = 0.5 / square;
  centre_weight = 1.0 - static_cast<double>(states) / square;
}

std::vector<Expr> moment_rates(const Model& model, bool unscented, bool with_slope) {
  const std::size_t d = model.dimension();
  const GaussianFormulas under(d, unscented);
  std::vector<Expr> rates;
  for (const Expr& drift : model.drift) rates.push_back(under.mean(drift));
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      rates.push_back(j < i ? rates[d + j * d + i]
                            : under.mean(model.diffusion[i][j]) +
                                  under.with_state(model.drift[i], j) +
                                  under.with_state(model.drift[j], i));
    }
  }
  const ExprMatrix jacobian = jacobian_of(model.drift, d);
  for (std::size_t i = 0; i < d && with_slope; ++i) {
    for (std::size_t j = 0; j < d; ++j) {
      Expr sum;
      for (std::size_t k = 0; k < d; ++k)
        sum = sum + under.mean(jacobian[i][k]) * Expr::variable(d + d * d + k * d + j);
      rates.push_back(sum);
    }
  }
  return rates;
}

}  // namespace fisherflow
