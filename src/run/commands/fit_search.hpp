#pragma once

#include "fisherflow/io/fit_case.hpp"
#include "geometry/sample_moments.hpp"

namespace fisherflow {

/// Fits the case's family from starts that suit its kind. A polynomial family is made here, since
/// its variables are standardised by the moments.
/// @throws InputError if the columns or the degree admit no fit, and NumericalError if none is
/// found.
[[nodiscard]] SampleFit search_fit(FitCase& input, const SampleMoments& moments);

}  // namespace fisherflow
