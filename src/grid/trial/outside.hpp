#pragma once

#include "fisherflow/grid/axis.hpp"

// What lies past a far end of the box, for one state and coefficients that do not depend on time.
// With U the integral of 2 f / a, the stationary density goes as exp(U) / a, and the scale
// function's slope as exp(-U).
namespace fisherflow {

/// The stationary mass past an end, where the density is 1 at `node`. It may be infinite.
[[nodiscard]] double mass_outside(const Model& model, const Axis& axis, int side, int node);

/// The probability that a path from an end ever comes back to the initial mean.
[[nodiscard]] double return_probability(const Model& model, const Axis& axis, int side);

/// Whether the density without flux falls no faster than 1/x on a side, and so has no finite mass.
[[nodiscard]] bool has_endless_tail(const Model& model, const Axis& axis, int side);

}  // namespace fisherflow
