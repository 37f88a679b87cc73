#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fisherflow/formula/table.hpp"

namespace fisherflow {

enum class Interpolation {
  hold,    ///< Each value holds from its knot up to the next.
  linear,  ///< Bilinear on two axes.
  cubic    ///< The not-a-knot spline, which has two continuous derivatives.
};

/// The table through `values`, given row-major on the product of one or two increasing `axes`.
/// Outside the data, each argument is moved to the nearest end of its axis.
[[nodiscard]] std::shared_ptr<const Table> interpolate(std::string name,
                                                       std::vector<std::vector<double>> axes,
                                                       const std::vector<double>& values,
                                                       Interpolation interpolation);

}  // namespace fisherflow
