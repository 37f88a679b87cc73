#pragma once

#include <cstddef>

#include "projection/tensor/coefficients.hpp"

namespace fisherflow {

/// A law for a family to be fitted to.
struct Start {
  double time = 0.0;
  Rule law;  ///< In chart coordinates, with probabilities as weights.
  bool is_gaussian = false;
};

/// A law of the user's states, in chart coordinates. Nodes beyond an edge lose their weight.
[[nodiscard]] Rule in_chart(const Chart& chart, Rule law);

/// The initial law. A point is first spread into a Gaussian, over a small part of the time to
/// `first_output`.
/// @throws NumericalError if the noise does not spread it in every direction.
[[nodiscard]] Start first_start(const ChartCoefficients& coefficients, std::size_t degree,
                                double first_output);

}  // namespace fisherflow
