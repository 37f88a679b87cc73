#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

/// The kinks and jumps of a formula at time `t`, for `piecewise_rule`; empty if it is smooth.
[[nodiscard]] Surfaces surfaces_of(const Expr& formula, double t = 0.0);

/// The law of a positive multiple of a density: finds its mass wherever that lies in `domain`.
/// @throws InputError if it is negative, zero or not integrable.
[[nodiscard]] InitialLaw density_law(const Formula& density, const std::vector<Range>& domain);

/// N(mean, covariance) on `domain`.
/// @throws InputError at `source` if the covariance is not positive definite.
[[nodiscard]] InitialLaw gaussian_law(const Formula& source, const Moments& moments,
                                      const std::vector<Range>& domain);

[[nodiscard]] InitialLaw point_law(const std::vector<double>& point);

/// An interval of one state that leaves out less than `mass` of a density on either side.
[[nodiscard]] std::pair<double, double> initial_extent(const InitialLaw& law, std::size_t state,
                                                       double mass);

/// Nodes and probabilities that give the expectation of any smooth function under the law, with
/// `order` nodes a panel and axis. In up to three dimensions.
[[nodiscard]] Rule initial_rule(const InitialLaw& law, std::size_t order = 8);

}  // namespace fisherflow
