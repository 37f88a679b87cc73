#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/io/case.hpp"

namespace fisherflow {

inline constexpr std::size_t max_sweep_points = 100'000;

/// The sets of parameters for which a case is run.
struct Sweep {
  std::vector<std::string> names;
  Matrix values;  ///< A row for each name, and a column for each point.
  std::string combine;
  std::size_t ranks_per_point = 1;  ///< At least.

  [[nodiscard]] std::size_t points() const { return values.columns(); }

  /// The overrides that turn the case into that of one point, with no sweep.
  [[nodiscard]] std::vector<std::string> overrides(std::size_t point) const;

  /// As in "sigma = 0.5, a = 2".
  [[nodiscard]] std::string describe(std::size_t point) const;
};

/// Empty if the case has no sweep.
/// @throws InputError with the place of the value to blame.
[[nodiscard]] std::optional<Sweep> read_sweep(const Case& input);

}  // namespace fisherflow
