#include "family/tensor/basis.hpp"

#include <algorithm>
#include <cmath>

#include "family/tensor/fixed_statistics.hpp"

namespace fisherflow {
namespace {

double factor(const BasisEnd& end, double z) {
  const double distance = std::abs(z - end.at);
  if (end.power == 0.0) return 1.0;
  return end.power == 1.0 ? distance : std::pow(distance, end.power);
}

/// The power over the signed distance, to the given order.
double pole(const BasisEnd& end, double z, int order) {
  if (end.power == 0.0) return 0.0;
  return end.power / (order == 1 ? z - end.at : (z - end.at) * (z - end.at));
}

/// The rows of both.
Surfaces joined(const Surfaces& first, const Surfaces& second) {
  if (!first || !second) return first ? first : second;
  return [=](const Matrix& z, Matrix& values) {
    Matrix above;
    Matrix below;
    first(z, above);
    second(z, below);
    values.reshape(above.rows() + below.rows(), z.columns());
    std::ranges::copy(below.values(),
                      std::ranges::copy(above.values(), values.values().begin()).out);
  };
}

}  // namespace

BasisAxis BasisAxis::spanning(Span span, double reach, BasisEnd lower, BasisEnd upper) {
  if (span == Span::interval || span == Span::circle) {
    lower.at = -1.0;
    upper.at = 1.0;
    return {span, lower, upper};
  }
  if (span == Span::line) return {span, {-reach, true}, {reach, true}};
  lower.at = 0.0;
  return {span, lower, {span == Span::half_line ? reach : reach * reach, true}};
}

double BasisAxis::background(double z) const { return factor(lower, z) * factor(upper, z); }

double BasisAxis::log_background_slope(double z) const {
  return pole(lower, z, 1) + pole(upper, z, 1);
}

double BasisAxis::log_background_bend(double z) const {
  return -pole(lower, z, 2) - pole(upper, z, 2);
}

std::size_t Basis::size() const {
  return fixed ? fixed->size() : count_statistics(dimension(), degree);
}

std::size_t Basis::count_statistics(std::size_t dimension, std::size_t degree) {
  return dimension == 1 ? degree : degree * (degree + 3) / 2;
}

bool Basis::contains(const Matrix& z, std::size_t point) const {
  for (std::size_t i = 0; i < dimension(); ++i) {
    if (!(z(i, point) >= axes[i].lower.at && z(i, point) <= axes[i].upper.at)) return false;
  }
  return true;
}

double Basis::background(const Matrix& z, std::size_t point) const {
  double product = 1.0;
  for (std::size_t i = 0; i < dimension(); ++i) product *= axes[i].background(z(i, point));
  return product;
}

Rule Basis::with_background(Rule rule) const {
  Eigen::ArrayXd weights = as_vector(rule.weights);
  for (std::size_t i = 0; i < dimension(); ++i) {
    for (const BasisEnd& end : {axes[i].lower, axes[i].upper}) {
      if (end.power == 0.0) continue;
      weights *= (end.power * (as_vector(rule.nodes.row(i)).array() - end.at).abs().log()).exp();
    }
  }
  rule.weights.assign(weights.begin(), weights.end());
  return rule;
}

Rule Basis::rule(std::size_t nodes, const Surfaces& surfaces) const {
  if (const Surfaces all = joined(surfaces, fixed ? fixed->kinks() : Surfaces{})) {
    return split_rule(axes, nodes, all);
  }
  std::vector<Rule> factors;
  for (const BasisAxis& axis : axes) factors.push_back(axis.rule(nodes));
  return tensor_product(factors);
}

}  // namespace fisherflow
