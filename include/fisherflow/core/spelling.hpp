#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fisherflow {

/// The candidate that takes the fewest edits to reach from `word`; empty if there are none.
[[nodiscard]] std::string nearest_spelling(std::string_view word,
                                           std::span<const std::string> candidates);

}  // namespace fisherflow
