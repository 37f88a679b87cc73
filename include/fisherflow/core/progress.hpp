#pragma once

#include <functional>
#include <string_view>

namespace fisherflow {

/// Told, as often as is convenient, what a solver is doing and which fraction of that is done.
/// Never collective: the receiver thins out the calls, and only one rank prints.
using Progress = std::function<void(std::string_view stage, double fraction)>;

inline void ignore_progress(std::string_view /*stage*/, double /*fraction*/) {}

}  // namespace fisherflow
