#pragma once

#include <vector>

#include "fisherflow/filter/ensemble_options.hpp"
#include "fisherflow/io/case.hpp"

namespace fisherflow {

struct EnsembleCase {
  EnsembleOptions options;
  std::vector<double> true_parameters;  ///< `Case::parameters`, with [ensemble.truth] applied.
};

/// @throws InputError with the file, the line, the key and the cause.
[[nodiscard]] EnsembleCase read_ensemble_case(const Case& input);

}  // namespace fisherflow
