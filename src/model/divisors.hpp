#pragma once

#include <vector>

#include "fisherflow/formula/node.hpp"

namespace fisherflow {

/// The parts of a formula that it raises to a negative power.
[[nodiscard]] inline std::vector<Expr> divisors_of(const Expr& formula) {
  std::vector<Expr> divisors;
  for (const Expr& part : parts_of(formula)) {
    const ExprNode& node = part.node();
    for (std::size_t k = 0; node.kind == ExprNode::Kind::product && k < node.operands.size(); ++k) {
      if (node.numbers[k] < 0.0) divisors.push_back(node.operands[k]);
    }
  }
  return divisors;
}

}  // namespace fisherflow
