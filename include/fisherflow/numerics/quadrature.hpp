#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// A quadrature rule: `nodes` has a row for each coordinate and a column for each weight.
struct Rule {
  Matrix nodes;
  std::vector<double> weights;
};

/// Gauss-Legendre on [-1, 1], in increasing order.
[[nodiscard]] Rule gauss_legendre(std::size_t count);

/// Gauss-Hermite for the standard normal law, in increasing order. The weights sum to 1.
[[nodiscard]] Rule gauss_hermite(std::size_t count);

/// Gauss-Gegenbauer for the weight (1 - x^2)^power on [-1, 1], with power >= 0.
[[nodiscard]] Rule gauss_gegenbauer(std::size_t count, double power);

/// The product of one-dimensional rules. The last coordinate varies fastest.
[[nodiscard]] Rule tensor_product(const std::vector<Rule>& factors);

/// Reshapes `values` to a row for each surface and fills it at `points`. A surface is where its row
/// changes sign.
using Surfaces = std::function<void(const Matrix& points, Matrix& values)>;

/// A composite Gauss rule, of `order` points a panel and axis, that keeps its order on integrands
/// with kinks or jumps on `surfaces`: panels that a surface crosses are split along it.
///
/// @param edges     for each of up to three axes, the increasing ends of its panels. They must be
///                  close enough that each surface's function is roughly quadratic on a panel.
/// @param surfaces  may be empty; the nodes are then in the order of `tensor_product`
[[nodiscard]] Rule piecewise_rule(const std::vector<std::vector<double>>& edges, std::size_t order,
                                  const Surfaces& surfaces);

}  // namespace fisherflow
