#pragma once

#include "fisherflow/model/free_parameters.hpp"
#include "io/keys.hpp"
#include "io/names.hpp"

namespace fisherflow {

/// Reads the keys `parameters`, a list of names, and `bounds`, a table of pairs.
/// @throws InputError with the place of the value to blame.
[[nodiscard]] FreeParameters read_free_parameters(const Section& section, const Names& names);

}  // namespace fisherflow
