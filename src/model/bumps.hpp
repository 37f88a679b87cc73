#pragma once

#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// A start that is a formula is integrated on a product of panels, in up to this many states.
inline constexpr std::size_t max_density_dimension = 3;

/// A place where a density has mass, and the length on which it falls off along each axis.
struct Bump {
  std::vector<double> centre;
  std::vector<double> width;
};

/// Searches the whole domain, at every scale, for the peaks of each term of a density.
[[nodiscard]] std::vector<Bump> find_bumps(const Expr& density, const std::vector<Range>& domain);

}  // namespace fisherflow
