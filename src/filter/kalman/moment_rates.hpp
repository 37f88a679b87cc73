#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// The unscented transform in d states: the mean, and a point on either side along each column of
/// the covariance's factor.
struct SigmaRule {
  explicit SigmaRule(std::size_t states);

  double reach;  ///< In standard deviations.
  double outer_weight;
  double centre_weight;
};

/// The rates that `GaussianFlow` integrates, as formulas whose variables are the mean, the rows of
/// the covariance and, if asked for, those of the slope. They ignore bounds, and need not be finite
/// where the covariance is singular.
[[nodiscard]] std::vector<Expr> moment_rates(const Model& model, bool unscented, bool with_slope);

}  // namespace fisherflow
