#pragma once

#include "family/tensor/fixed_statistics.hpp"
#include "fisherflow/family/options.hpp"

namespace fisherflow {

/// The statistics and the whole background of a polynomial or custom family. Unless the user gave
/// one, the background has the power of the distance from each wall or edge that the density has.
[[nodiscard]] FixedFamily typed_family(const Model& model, const FamilyOptions& family);

/// The model with a wall for each edge that paths stay clear of, and on which the family's formulas
/// are finite. Nodes then need not crowd there.
[[nodiscard]] Model with_plain_edges(Model model, const FamilyOptions& family);

/// @throws InputError, with the place and the cause, for statistics that are dependent, jump or do
///         not fit a circle, and for a background that is negative or wrong at an absorbing wall.
void check_typed_family(const Model& model, const FamilyOptions& family);

}  // namespace fisherflow
