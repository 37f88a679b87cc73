#pragma once

#include <span>

#include "fisherflow/model/spec.hpp"

namespace fisherflow {

/// Fills the model's drift, noise, diffusion and sources with the Ito form of the user's equation.
/// @throws InputError if a matrix is not symmetric, or not positive at the initial mean.
void set_equation(Model& model, const ModelSpec& spec, std::span<const double> parameters);

}  // namespace fisherflow
