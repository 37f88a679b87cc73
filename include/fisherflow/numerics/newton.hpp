#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// A function's value and exact derivatives at one point. The value is not finite where the
/// function is undefined.
struct Expansion {
  double value = 0.0;
  std::vector<double> gradient{};
  Matrix hessian{};

  [[nodiscard]] Expansion divided_by(double unit) &&;
};

/// A minimum to the precision of the gradient, by damped Newton steps from `start`. The function
/// should be of order 1, as a mean log-likelihood is; the unknowns may have any scales.
/// @return nothing if there is no minimum within reach.
[[nodiscard]] std::optional<std::vector<double>> newton_minimum(
    const std::function<Expansion(std::span<const double>)>& function, std::vector<double> start);

}  // namespace fisherflow
