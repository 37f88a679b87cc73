// Laws and families as [flow], [geodesic] and [fit] give them. All throw InputError with the place
// to blame.

#pragma once

#include <memory>
#include <optional>

#include "fisherflow/geometry/parametric.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {

/// Divides by a sum that is 1 but for rounding.
/// @return the fault of a list that is no law, or no measure; empty if there is none.
[[nodiscard]] std::string check_masses(std::vector<double>& masses, bool is_law, bool is_positive);
[[nodiscard]] std::vector<double> read_masses(const Value& list, const Names& names, bool is_law,
                                              bool is_positive);

/// Student's degrees of freedom, if the key `nu` fixes them.
[[nodiscard]] std::optional<double> read_freedom(const Section& section, const Names& names);

/// The key `q`, of Tsallis's deformation.
[[nodiscard]] double read_q(const Section& section, const Names& names);

struct NamedRanges {
  std::vector<std::string> names;
  std::vector<ValueRange> ranges;
};

/// From a list of names, or a table of ranges as in { x = [0, inf] }. Defines them in `names` as
/// the variables from number `first`.
[[nodiscard]] NamedRanges define_ranges(const Value& value, Names& names, std::size_t first);

/// The keys `variables` and `discrete`, with `fallback` for the former.
[[nodiscard]] NamedRanges define_variables(const Section& section, const Value& fallback,
                                           Names& names);

/// The family of the keys `density` and `coordinates`, in variables that `names` knows.
[[nodiscard]] std::unique_ptr<ParametricFamily> read_typed_family(
    const Section& section, Names names, const std::vector<ValueRange>& supports);

/// Why these are not the parameters of a member; empty if they are.
[[nodiscard]] std::string check_member(const ParametricFamily& family,
                                       std::span<const double> theta);

}  // namespace fisherflow
