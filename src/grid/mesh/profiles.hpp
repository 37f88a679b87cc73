#pragma once

#include <vector>

#include "fisherflow/grid/layout.hpp"

namespace fisherflow {

/// For each state, a number at each node of its axis.
using Profiles = std::vector<std::vector<double>>;

[[nodiscard]] Profiles zero_profiles(const Layout& layout);

/// Adds the ranks' profiles. Collective.
void sum_profiles(const Layout& layout, Profiles& profiles);

/// The marginals of a field's magnitude, sinks left out. Collective.
[[nodiscard]] Profiles magnitude_profiles(const Layout& layout, const Field& field);

[[nodiscard]] double total(const std::vector<double>& profile);
[[nodiscard]] double total(const Profiles& profiles);

/// Raises each entry of `envelope` to `factor` times that of `profiles`.
void raise_to(Profiles& envelope, const Profiles& profiles, double factor);

}  // namespace fisherflow
