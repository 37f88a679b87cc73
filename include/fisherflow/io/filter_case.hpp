#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/filter/method.hpp"
#include "fisherflow/io/case.hpp"
#include "fisherflow/model/observation.hpp"

namespace fisherflow {

/// A case's [observation] and [filter].
struct FilterCase {
  ObservationSpec observation{};
  std::vector<FilterMethod> methods{};  ///< One for each member and each number of particles.

  std::vector<double> levels{};  ///< Of the quantiles; increasing.
  bool smooth = false;
  std::size_t density_points = 0;  ///< On each axis; 0 if the density is not asked for.
};

/// Reads no data file.
/// @throws InputError with the file, the line, the key and the cause.
[[nodiscard]] FilterCase read_filter_case(const Case& input);

}  // namespace fisherflow
