#pragma once

#include "fisherflow/model/spec.hpp"
#include "io/names.hpp"
#include "io/value.hpp"

namespace fisherflow {

/// Reads [model], [domain.STATE] and [initial], and checks their shapes.
/// @throws InputError with the place and the cause.
[[nodiscard]] ModelSpec read_model_spec(const Value& root, const Names& names);

}  // namespace fisherflow
