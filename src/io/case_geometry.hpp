// What the readers of cases without a model share. All throw InputError with the place to blame.

#pragma once

#include <initializer_list>
#include <memory>
#include <optional>

#include "fisherflow/geometry/parametric.hpp"
#include "io/case_tables.hpp"

namespace fisherflow {

[[nodiscard]] std::vector<KeyTable> flow_keys();
[[nodiscard]] std::vector<KeyTable> spin_keys();
[[nodiscard]] std::vector<KeyTable> spin_dynamics_keys();
[[nodiscard]] std::vector<KeyTable> geodesic_keys();
[[nodiscard]] std::vector<KeyTable> fit_keys();

/// The entries of [expectations], whose names have been checked.
[[nodiscard]] std::vector<Value> expectation_entries(const CaseSource& source);

[[nodiscard]] std::vector<double> read_finite_times(const CaseSource& source);

/// @throws InputError if the case has no such table.
[[nodiscard]] Section required_section(const CaseSource& source, std::string_view name);

/// Refuses those of `keys` that are given, unless they are `used`. `use` is as in "with a family".
void reject_unused(const Section& section, std::initializer_list<std::string_view> keys, bool used,
                   std::string_view use);

/// The one of `keys` that is given; empty for none.
[[nodiscard]] std::string_view given_key(const Section& section,
                                         std::initializer_list<std::string_view> keys);

/// @param count  how many there must be; 0 for any number
[[nodiscard]] std::vector<double> read_numbers(const Value& list, const Names& names,
                                               std::size_t count = 0);

/// Divides by a sum that is 1 but for rounding.
/// @return the fault of a list that is no law, or no measure; empty if there is none.
[[nodiscard]] std::string check_masses(std::vector<double>& masses, bool is_law, bool is_positive);
[[nodiscard]] std::vector<double> read_masses(const Value& list, const Names& names, bool is_law,
                                              bool is_positive);

/// A formula that may not use t, with the parameters bound.
[[nodiscard]] Expr read_static_formula(const Value& value, const Names& names);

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

/// The start of the key `initial.fit`, in the given number of states.
[[nodiscard]] Formula read_fitted_start(const Value& file, const std::filesystem::path& folder,
                                        std::size_t states);

}  // namespace fisherflow
