#pragma once

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// The drift of g(X) by Ito's formula, with time frozen: L g = f . grad g + a : grad grad g / 2.
[[nodiscard]] Expr ito_drift(const Model& model, const Expr& g);

}  // namespace fisherflow
