#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// What toml++ leaves undone about the syntax of a case.
namespace fisherflow {

/// toml++ limits the nesting of values, but recurses without bound over the parts of a dotted key.
/// @throws InputError with the line of a key that has too many.
void reject_long_keys(std::string_view text, const std::string& file);

/// How to mend the line at which toml++ has failed with `cause`, as in "; write 0.5"; or empty.
[[nodiscard]] std::string_view syntax_advice(std::string_view text, std::size_t line,
                                             std::string_view cause);

}  // namespace fisherflow
