#pragma once

#include <cstddef>
#include <span>

#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/quadrature.hpp"

// Rules of equal cells, and what a bound does to them.
namespace fisherflow {

/// `count` equally spaced nodes from `lower` to `upper`, each with their distance as its weight.
[[nodiscard]] Rule equal_steps(double lower, double upper, std::size_t count);

[[nodiscard]] bool is_bounded(const Range& range);

/// Whether a bound reflects, and the squared noise goes as the distance from it.
[[nodiscard]] bool is_root_edge(const Side& side);

/// Whether a bound reflects, and the density is not flat enough there for a plain midpoint rule.
[[nodiscard]] bool has_rough_law(const Side& side);

/// Corrects the `weights` of a midpoint rule for a density, where its cells end on a reflecting
/// bound. The density may have a power law there. The state is `centre + scale z`.
void correct_ends(const Range& range, double centre, double scale, std::span<const double> z,
                  std::span<double> weights);

}  // namespace fisherflow
