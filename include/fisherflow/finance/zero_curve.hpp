#pragma once

#include <map>
#include <string>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// Continuously compounded rates from the start, by maturity.
using ZeroCurve = std::map<double, double>;

/// The forward rate under which the logarithm of the discount is linear between the maturities.
/// @param name  of the table that the formula calls
[[nodiscard]] Expr forward_rate(const std::string& name, const ZeroCurve& curve, double start);

}  // namespace fisherflow
