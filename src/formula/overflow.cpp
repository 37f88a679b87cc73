#include "formula/overflow.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/node.hpp"
#include "formula/terms.hpp"

namespace fisherflow {
namespace {

using Kind = ExprNode::Kind;

bool is_call(const ExprNode& node, Function function) {
  return node.kind == Kind::call && node.function == function;
}

/// Whether the node is c + k exp(u), with numbers c and k.
bool is_shifted_exponential(const ExprNode& node) {
  return node.kind == Kind::sum && node.value != 0.0 && node.operands.size() == 1 &&
         is_call(node.operands[0].node(), Function::exp);
}

/// log(c + k exp(u)) = log c + max(v, 0) + log1p(exp(-|v|)), with v = u + log(k / c).
std::optional<Expr> softplus(const ExprNode& sum) {
  const double c = sum.value;
  const double k = sum.numbers[0];
  if (!(c > 0.0 && k > 0.0)) return std::nullopt;
  const Expr v = sum.operands[0].node().operands[0] + (std::log(k) - std::log(c));
  const Expr tail = call(Function::exp, {-call(Function::abs, {v})});
  return std::log(c) + call(Function::max, {v, 0.0}) + call(Function::log1p, {tail});
}

/// Pairs powers of exp(u) with those of 1 / (c + k exp(u)), as 1 / (k + c / exp(u)).
std::optional<Expr> logistic(const ExprNode& product) {
  std::vector<WeightedExpr> factors;
  for (std::size_t i = 0; i < product.operands.size(); ++i) {
    factors.push_back({product.operands[i], product.numbers[i]});
  }
  for (std::size_t i = 0; i < product.operands.size(); ++i) {
    const ExprNode& sum = product.operands[i].node();
    if (!is_shifted_exponential(sum)) continue;
    const auto above = std::ranges::find(factors, sum.operands[0], &WeightedExpr::operand);
    if (above == factors.end()) continue;
    const double shared = std::min(above->number, -factors[i].number);
    if (!(shared > 0.0 && std::isfinite(above->number * factors[i].number))) continue;
    above->number -= shared;
    factors[i].number += shared;
    factors.push_back({sum.numbers[0] + sum.value / sum.operands[0], -shared});
  }
  return factors.size() > product.operands.size() ? std::optional(product_of(factors))
                                                  : std::nullopt;
}

}  // namespace

std::optional<Expr> without_overflow(const Expr& formula) {
  const ExprNode& node = formula.node();
  if (node.kind == Kind::product) return logistic(node);
  if (is_call(node, Function::log) && is_shifted_exponential(node.operands[0].node())) {
    return softplus(node.operands[0].node());
  }
  return std::nullopt;
}

}  // namespace fisherflow
