#pragma once

#include "fisherflow/model/spec.hpp"
#include "io/keys.hpp"
#include "io/names.hpp"
#include "io/value.hpp"

namespace fisherflow {

/// Reads [model], [domain.STATE] and [initial], and checks their shapes.
/// @throws InputError with the place and the cause.
[[nodiscard]] ModelSpec read_model_spec(const Value& root, const Names& names);

/// The channels' names in [observation]: as given, or else y, or y1, y2 and so on.
[[nodiscard]] std::vector<std::string> observation_columns(const Section& section);

/// A list of one may be written without brackets.
/// @param each  for messages, as in "for each state"
[[nodiscard]] std::vector<Formula> read_vector(const Value& value, const Names& names,
                                               std::size_t size, std::string_view each);

[[nodiscard]] FormulaMatrix read_matrix(const Value& value, const Names& names, std::size_t rows,
                                        std::size_t columns, std::string_view row,
                                        std::string_view column);

/// @throws InputError if the section has any of the keys `others`.
void reject_beside(const Section& section, std::string_view chosen,
                   std::initializer_list<std::string_view> others);

}  // namespace fisherflow
