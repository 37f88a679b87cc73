// The families in which [geodesic] may look for a path. All throw InputError with the place to
// blame.

#pragma once

#include <memory>
#include <vector>

#include "fisherflow/io/geodesic_case.hpp"
#include "io/tables/tables.hpp"

namespace fisherflow {

/// The family of the key `family`, whose members have about this many parameters.
[[nodiscard]] std::shared_ptr<const ParametricFamily> read_named_family(const Section& section,
                                                                        const Names& names,
                                                                        std::size_t parameters);

[[nodiscard]] bool takes_mean_and_covariance(const Section& section);

/// A list, or { mean = ..., covariance = ... } as the mean and then the lower triangle.
[[nodiscard]] std::vector<double> read_point(const Value& value, const Names& names);

/// From the key `q` or `chi`.
[[nodiscard]] Deformation read_deformation(const Section& section, const Names& names);

/// Reads `onto` and `onto_start` into a path that has its family.
/// @param plain  the names without the family's variables
void read_sub_family(const Section& section, const Names& plain, GeodesicCase& path);

}  // namespace fisherflow
