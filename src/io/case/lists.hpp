// Lists and matrices in a case. A list of one may be written without brackets. All throw InputError
// with the place of the value to blame.

#pragma once

#include <string_view>
#include <vector>

#include "io/case/names.hpp"

namespace fisherflow {

/// @param count  how many there must be; 0 for any number but none
[[nodiscard]] std::vector<double> read_numbers(const Value& list, const Names& names,
                                               std::size_t count = 0);

/// @param each  for messages, as in "for each state"
[[nodiscard]] std::vector<Formula> read_vector(const Value& value, const Names& names,
                                               std::size_t size, std::string_view each);

[[nodiscard]] FormulaMatrix read_matrix(const Value& value, const Names& names, std::size_t rows,
                                        std::size_t columns, std::string_view row,
                                        std::string_view column);

}  // namespace fisherflow
