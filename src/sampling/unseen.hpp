#pragma once

#include <span>

#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// How much one more path might add to an expectation whose formula is `value` on every path so
/// far, as a payoff that none has reached is. Points ever further from the mean are tried, and the
/// first ring of them on which the formula differs gives the size. Zero if none does.
[[nodiscard]] double unseen_size(const Expr& formula, double t, double value,
                                 const Moments& moments, std::span<const Range> domain);

}  // namespace fisherflow
