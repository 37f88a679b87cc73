#pragma once

#include <optional>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// The same function in a form that stays finite where exp(u) overflows, if the formula's last
/// operation is a logistic exp(u) / (c + k exp(u)) or a softplus log(c + k exp(u)). The derivatives
/// of every steep sigmoid hold the former. The new form is for evaluation only: it may have kinks
/// that cancel.
[[nodiscard]] std::optional<Expr> without_overflow(const Expr& formula);

}  // namespace fisherflow
