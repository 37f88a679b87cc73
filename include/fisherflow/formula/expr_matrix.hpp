#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/formula/expr.hpp"

// Linear algebra on small matrices of formulas, none of them empty.
namespace fisherflow {

/// The lower factor of a symmetric matrix. A zero pivot gives a zero column.
[[nodiscard]] ExprMatrix cholesky(const ExprMatrix& a);

[[nodiscard]] ExprMatrix product(const ExprMatrix& a, const ExprMatrix& b);
[[nodiscard]] ExprMatrix transposed(const ExprMatrix& a);

/// X such that `factor` X = `right`, for a lower triangular factor. A zero pivot gives a zero row.
[[nodiscard]] ExprMatrix solve_lower(const ExprMatrix& factor, ExprMatrix right);

[[nodiscard]] ExprMatrix difference(ExprMatrix a, const ExprMatrix& b);
[[nodiscard]] ExprMatrix identity_matrix(std::size_t size);

/// A row for each formula, and a column for each of the first `variables`.
[[nodiscard]] ExprMatrix jacobian_of(const std::vector<Expr>& formulas, std::size_t variables);

/// The rows of the matrices, end to end.
[[nodiscard]] std::vector<Expr> entries_of(const std::vector<ExprMatrix>& matrices);

}  // namespace fisherflow
