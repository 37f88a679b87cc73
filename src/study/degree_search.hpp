#pragma once

#include "study/member_pool.hpp"

namespace fisherflow {

/// The record, with its error estimate, of the lowest degree that meets the family's `tolerance`.
/// If none does it is the best, and says so in its `status`. Collective.
/// @throws InputError, on every rank.
[[nodiscard]] Record search_degree(MemberPool& pool, const FamilyOptions& family);

}  // namespace fisherflow
