#pragma once

#include <filesystem>

#include "fisherflow/io/dates.hpp"
#include "io/value.hpp"

namespace fisherflow {

/// time.unit, and the date of t = 0: time.start if that is a date, or else the first observation's.
/// @throws InputError
[[nodiscard]] Calendar read_calendar(const Value& root, const std::filesystem::path& folder);

}  // namespace fisherflow
