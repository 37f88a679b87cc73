#pragma once

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// Gives the model a killing rate, whose parameters are bound, and notes its breaks before `end`.
void set_killing(Model& model, const Formula& rate, double end);

}  // namespace fisherflow
