#pragma once

#include <span>

#include "fisherflow/filter/method.hpp"
#include "fisherflow/io/case.hpp"
#include "fisherflow/model/free_parameters.hpp"

namespace fisherflow {

struct EstimationCase {
  FreeParameters free;
  FilterMethod method;
};

/// @param methods  those of [filter], of which one is chosen
/// @throws InputError with the file, the line, the key and the cause.
[[nodiscard]] EstimationCase read_estimation_case(const Case& input,
                                                  std::span<const FilterMethod> methods);

}  // namespace fisherflow
