#pragma once

#include "fisherflow/finite/ascent.hpp"

namespace fisherflow {

[[nodiscard]] Ascent ascend_by_sampling(const AscentProblem& problem, const Progress& progress);

}  // namespace fisherflow
