#pragma once

#include "fisherflow/core/record.hpp"
#include "fisherflow/model/problem.hpp"

namespace fisherflow {

/// Adds to a record of `project` its density on an even mesh at a few times, so that a reader can
/// draw it without knowing the family: `sketch_time`, `sketch_axes` and `sketch_density`.
void add_sketch(const Problem& problem, Record& member);

}  // namespace fisherflow
