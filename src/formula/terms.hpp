#pragma once

#include <vector>

#include "fisherflow/formula/expr.hpp"

// Long sums and products in one step. Built with + or *, they would take quadratic time.
namespace fisherflow {

/// A term with its coefficient, or a factor with its exponent.
struct WeightedExpr {
  Expr operand;
  double number;
};

[[nodiscard]] Expr sum_of(const std::vector<WeightedExpr>& entries, double offset = 0.0);
[[nodiscard]] Expr product_of(const std::vector<WeightedExpr>& entries, double scale = 1.0);

}  // namespace fisherflow
