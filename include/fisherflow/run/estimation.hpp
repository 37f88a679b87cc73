#pragma once

#include "fisherflow/io/filter_case.hpp"
#include "fisherflow/run/command.hpp"

namespace fisherflow {

struct FittedCase {
  /// With the estimates in place of the starting values. Its parameters may be numbered otherwise,
  /// so no formula of the first case is valid with them.
  Case input;
  Outcome outcome;
};

/// Fits the parameters that the case's [estimation] names, and writes /estimation. Collective.
[[nodiscard]] FittedCase fit_case(const Context& context, const FilterCase& settings,
                                  const Observations& data);

}  // namespace fisherflow
