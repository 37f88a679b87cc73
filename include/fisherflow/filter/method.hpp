#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "fisherflow/family/options.hpp"

namespace fisherflow {

inline constexpr std::size_t max_filter_dimension = 4;  ///< Of the projection filter.
inline constexpr std::size_t max_grid_filter_dimension = 3;

enum class FilterKind { projection, grid, particle, ekf, ukf };

/// How the projection filter moves its density between data.
enum class PredictorKind {
  automatic,  ///< Whichever costs less.
  cvode,      ///< Integrates the projected equation.
  moments     ///< Moves the nodes and matches their moments.
};

/// Which filters may answer in place of a member that misses its tolerance.
enum class Substitutes { none, members, any };

/// The accuracy to which `filter_series` checks a projection filter, as docs/filter.md defines it.
struct FilterCheck {
  double tolerance = std::numeric_limits<double>::infinity();  ///< Infinite for no check.
  Substitutes substitutes = Substitutes::none;
  bool is_binding = false;  ///< Whether a miss is a failure, and not only flagged.
};

/// One filter and its settings. Each kind reads only its own.
struct FilterMethod {
  FilterKind kind = FilterKind::projection;

  FamilyOptions family{};
  PredictorKind predictor = PredictorKind::automatic;
  double step_tolerance = 0.0;  ///< Of the substeps of moment matching; 0 for that of the degree.

  double tolerance = 1e-6;  ///< Of the grid: the L1 error that one step may add.

  std::size_t particles = 1000;
  std::uint64_t seed = 1;

  FilterCheck check{};
};

/// What is wanted of a filter beside moments, expectations and the likelihood.
struct FilterOutputs {
  std::vector<double> levels{};  ///< Of the quantiles; increasing.
  bool smooth = false;
  std::size_t density_points = 0;  ///< On each axis; 0 if the density is not asked for.
};

/// As the case file spells it.
[[nodiscard]] std::string predictor_name(PredictorKind predictor);

/// As in "tamed_8", "grid", "particle_1000", "ekf" and "ukf".
[[nodiscard]] std::string method_name(const FilterMethod& method);

}  // namespace fisherflow
