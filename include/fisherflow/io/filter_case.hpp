#pragma once

#include <filesystem>
#include <vector>

#include "fisherflow/filter/method.hpp"
#include "fisherflow/io/case.hpp"
#include "fisherflow/model/observation.hpp"

namespace fisherflow {

/// A case's [observation] and [filter].
struct FilterCase {
  ObservationSpec observation{};
  std::vector<FilterMethod> methods{};  ///< One for each member and each number of particles.
  FilterOutputs outputs{};
  std::filesystem::path file{};  ///< Of the observations; empty if the case names none.
};

/// Reads no data file.
/// @throws InputError with the file, the line, the key and the cause.
[[nodiscard]] FilterCase read_filter_case(const Case& input);

}  // namespace fisherflow
