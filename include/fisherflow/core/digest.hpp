#pragma once

#include <string>
#include <string_view>

namespace fisherflow {

/// A short name for `bytes`, fit for a file, that is the same on every machine.
[[nodiscard]] std::string digest(std::string_view bytes);

}  // namespace fisherflow
