#pragma once

#include <string>

namespace fisherflow {

[[nodiscard]] std::string version();

/// The git commit that was built; "unknown" outside a checkout.
[[nodiscard]] std::string commit();

}  // namespace fisherflow
