#pragma once

#include <cstddef>

#include "fisherflow/numerics/quadrature.hpp"

// Rules for the standard normal law in many coordinates. Their weights sum to 1.
namespace fisherflow {

/// Exact for polynomials of degree 5, with 2 d^2 + 1 nodes. Beyond four coordinates some weights
/// are negative.
[[nodiscard]] Rule normal_rule_quintic(std::size_t dimension);

/// The Gauss-Hermite product with up to `most_nodes`, or the quintic rule if that leaves fewer than
/// four nodes an axis.
[[nodiscard]] Rule normal_rule_smooth(std::size_t dimension, std::size_t most_nodes);

/// The first 2^bits points of Sobol's sequence, with equal weights. They suit rough integrands.
[[nodiscard]] Rule normal_rule_sobol(std::size_t dimension, unsigned bits);

}  // namespace fisherflow
