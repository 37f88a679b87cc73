#pragma once

#include <cstddef>
#include <optional>

#include "sampling/schedule.hpp"

namespace fisherflow {

/// Follows a path that was lost in `last_segment` again from its start, with far shorter steps on
/// the same Brownian motion.
/// @return the time at which it explodes all the same, if it does
/// @throws InputError if it meets a coefficient that is not finite.
[[nodiscard]] std::optional<double> explosion_time(const Model& model, const Schedule& schedule,
                                                   Stepper& stepper, const Paths& path,
                                                   std::size_t last_segment);

}  // namespace fisherflow
