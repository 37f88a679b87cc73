#pragma once

#include <variant>
#include <vector>

#include "fisherflow/geometry/sample_space.hpp"

namespace fisherflow {

/// A density on a tensor mesh, with that mesh's quadrature weights. The last axis varies fastest.
struct TabulatedDensity {
  std::vector<std::vector<double>> axes;
  std::vector<double> weights;
  std::vector<double> values;
};

/// A formula, or a table.
using DensitySource = std::variant<Expr, TabulatedDensity>;

struct CommonMesh {
  Rule rule;

  /// For each density and node. Negative values of a table count as zero.
  std::vector<std::vector<double>> log_masses;

  double error_estimate = 0.0;  ///< The worst relative error of a density's integral.
};

/// Nodes that resolve all of the densities. Of two formulas, they also resolve geometric means.
/// @throws NumericalError if a formula cannot be integrated.
[[nodiscard]] CommonMesh common_mesh(const std::vector<DensitySource>& densities,
                                     const std::vector<ValueRange>& supports);

}  // namespace fisherflow
