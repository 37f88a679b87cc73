#pragma once

#include "fisherflow/io/case.hpp"
#include "fisherflow/study/options.hpp"

namespace fisherflow {

/// The table [study], with the case's grid and paths.
/// @throws InputError with the place of the value to blame.
[[nodiscard]] StudyOptions read_study_options(const Case& input);

}  // namespace fisherflow
