#pragma once

#include "family/member.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// Moments and expectations in the user's coordinates. One that owes much to the rim of the box,
/// as an infinite one would, is NaN.
[[nodiscard]] Summary summarise(const Problem& problem, const Member& density, double t);

[[nodiscard]] Summary summarise_point_start(const Problem& problem);

/// The integral of |p - q|.
[[nodiscard]] double l1_distance(const Member& p, const Member& q);

}  // namespace fisherflow
