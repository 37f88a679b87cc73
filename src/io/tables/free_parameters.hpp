#pragma once

#include "fisherflow/model/free_parameters.hpp"
#include "io/case/keys.hpp"
#include "io/case/names.hpp"

namespace fisherflow {

/// The place of a name among the case's free parameters.
/// @throws InputError at `where` if it is not one of them.
[[nodiscard]] std::size_t free_parameter_index(const Names& names, const std::string& name,
                                               const Value& where);

/// Reads the keys `parameters`, a list of names, and `bounds`, a table of pairs.
/// @throws InputError with the place of the value to blame.
[[nodiscard]] FreeParameters read_free_parameters(const Section& section, const Names& names);

}  // namespace fisherflow
