#pragma once

#include <cstddef>
#include <functional>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

/// Shown two laws of the state at the time of datum `k`, given all the data: that which the
/// filter's density leads to, and that of the mesh alone, which is accurate to about 1e-4, or to a
/// quarter of `tolerance` if that is less.
using LineVisitor =
    std::function<void(std::size_t k, const Posterior& smoothed, const Posterior& exact)>;

/// Smooths on one mesh, for one state and coefficients that are free of time. The likelihood of the
/// later data goes back by the transpose of the matrix that takes the mesh's own posterior forward.
///
/// @param means, variances  the filter's, after each datum
/// @param is_grid  if so, the mesh's own posterior stands for the filter's, which is not run again
/// @return false if no mesh of a moderate size is accurate; some data may have been visited
[[nodiscard]] bool smooth_on_line(const FilterProblem& problem, const Observations& data,
                                  std::span<const double> means, std::span<const double> variances,
                                  double tolerance, Filter& filter, bool is_grid,
                                  const LineVisitor& visit);

}  // namespace fisherflow
