#pragma once

#include <span>
#include <vector>

#include "family/formula_density.hpp"

namespace fisherflow {

/// Orthonormal combinations of formulas, with a column for each node of a rule.
struct FormulaTable {
  MatrixXd values;
  std::vector<MatrixXd> slopes;  ///< One for each state.
  MatrixXd mixing;               ///< Lower triangular: values = mixing formulas.
};

/// @param weights  of the inner product
/// @param least    a formula must keep this share of its norm once the earlier ones are taken out
/// @throws InputError at the first formula that is not finite, or depends on the earlier ones.
[[nodiscard]] FormulaTable orthonormal_table(std::span<const Formula> formulas, const Matrix& nodes,
                                             const VectorXd& weights, double least);

[[nodiscard]] std::vector<Expr> expressions_of(std::span<const Formula> formulas);

/// The kinks and jumps of any of the formulas, and those of `more`, which may be empty.
[[nodiscard]] Surfaces surfaces_with(std::span<const Expr> formulas, double t, Surfaces more);

/// @throws InputError if a formula differs between the two ends of a periodic state.
void require_periodic(std::span<const Formula> formulas, const Model& model);

}  // namespace fisherflow
