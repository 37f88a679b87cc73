#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fisherflow/filter/filter.hpp"

namespace fisherflow {

// What `make_filter` chooses from. Each throws InputError if it cannot take the problem.

[[nodiscard]] std::unique_ptr<Filter> make_projection_filter(const FilterProblem& problem,
                                                             const FilterMethod& method);
[[nodiscard]] std::unique_ptr<Filter> make_grid_filter(const FilterProblem& problem,
                                                       const FilterMethod& method);
[[nodiscard]] std::unique_ptr<Filter> make_particle_filter(const FilterProblem& problem,
                                                           const FilterMethod& method);

/// The extended or the unscented Kalman filter.
[[nodiscard]] std::unique_ptr<Filter> make_kalman_filter(const FilterProblem& problem,
                                                         const FilterMethod& method);

/// A Gaussian filter, as its smoother sees it.
class GaussianPredictor {
 public:
  virtual ~GaussianPredictor() = default;

  /// Predicts, and returns the slope of the regression of the state at `t` on that before the call.
  virtual Matrix predict_with_slope(double t) = 0;
};

/// A particle filter, as its smoother sees it.
class Lineage {
 public:
  virtual ~Lineage() = default;

  /// For each particle, its parent's place before the last call of `predict`. Empty if each has
  /// kept its place.
  [[nodiscard]] virtual const std::vector<std::uint32_t>& parents() const = 0;
};

}  // namespace fisherflow
