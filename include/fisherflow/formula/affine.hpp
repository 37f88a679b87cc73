#pragma once

#include <cstddef>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// Whether the formula is affine in its first `states` variables, with no kink or jump in them.
[[nodiscard]] bool is_affine(const Expr& formula, std::size_t states);

}  // namespace fisherflow
