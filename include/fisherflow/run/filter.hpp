#pragma once

#include <span>

#include "fisherflow/filter/filter.hpp"
#include "fisherflow/io/filter_case.hpp"
#include "fisherflow/io/observation_file.hpp"

namespace fisherflow {

/// The problem that a case poses to filters, for any values of its free parameters. With
/// `log_likelihood` it gives the likelihood as a function of them.
///
/// @param interval  the usual time between data
/// @throws InputError naming the formula to blame.
[[nodiscard]] FilterProblem make_filter_problem(const Case& input,
                                                const ObservationSpec& observation,
                                                std::span<const double> parameters,
                                                double interval);

/// A file's rows as data.
[[nodiscard]] Observations make_observations(const ObservationFile& file, ObservationMode mode);

/// The median of the positive times between data, and from `start` to the first; 1 if there is
/// none.
[[nodiscard]] double usual_interval(const Observations& data, double start);

}  // namespace fisherflow
