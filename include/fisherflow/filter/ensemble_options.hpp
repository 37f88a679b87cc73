#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace fisherflow {

inline constexpr std::size_t max_data_per_path = 2'000'000;

struct EnsembleOptions {
  std::size_t paths = 1000;
  std::uint64_t first_path = 0;  ///< A path depends only on the seed and its number.
  std::uint64_t seed = 1;
  double interval = 0.0;         ///< Between data.
  std::optional<double> step{};  ///< Fixes the simulation's longest step.

  std::vector<double> levels{0.5, 0.9, 0.99};  ///< Of the central intervals; increasing.
  double lost_distance = 0.3;                  ///< The Hellinger distance at which a path is lost.
};

}  // namespace fisherflow
