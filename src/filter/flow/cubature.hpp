#pragma once

#include <functional>
#include <vector>

#include "fisherflow/filter/filter.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// The logarithm of a multiple of a density, at each column of its argument.
using LogDensity = std::function<std::vector<double>(const Matrix& points)>;

/// Nodes that resolve a density.
struct Cubature {
  Rule law{};                 ///< With probabilities as weights; empty if no mass was found.
  double log_integral = 0.0;  ///< Minus infinity if no mass was found.
  bool is_resolved = true;
};

/// Bisects cells until Gauss rules integrate the density to about `tolerance` of its mass. Cells
/// are judged by the logarithm, in which a peak shows long before any node falls on it.
///
/// @param around  the first cells are laid about this law
[[nodiscard]] Cubature adaptive_cubature(const LogDensity& log_density, const Rule& around,
                                         const std::vector<Range>& domain, double tolerance);

/// The nodes of `law` with their weights times exp(`log_factors`), less those that weigh nothing.
[[nodiscard]] Cubature reweighted(const Rule& law, const std::vector<double>& log_factors);

/// Whether two rules give the same integral, mean and covariance.
[[nodiscard]] bool agree(const Cubature& a, const Cubature& b, double tolerance);

/// Nodes for the initial law itself, with `refinement` times the usual number on each axis.
[[nodiscard]] Rule initial_nodes(const Model& model, double refinement);

}  // namespace fisherflow
