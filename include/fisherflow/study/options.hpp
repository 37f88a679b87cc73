#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "fisherflow/grid/solve.hpp"
#include "fisherflow/sampling/sample.hpp"

namespace fisherflow {

/// What stands for the truth.
enum class StudyReference { grid, sample };

/// The errors that a study measures only on request. They need a grid.
enum class StudyError { total_variation, alpha, hyvarinen, fisher_rao, moments };

/// As a case file names them, in that order.
inline constexpr std::array<std::string_view, 5> study_error_names{
    "total_variation", "alpha", "hyvarinen", "fisher_rao", "moments"};

struct StudyOptions {
  GridOptions grid{};
  SampleOptions sample{};

  /// If unset: the grid, unless none fits.
  std::optional<StudyReference> reference{};

  std::vector<StudyError> errors{};
  double alpha = 0.5;  ///< Of the alpha-divergence; between -1 and 1.
};

}  // namespace fisherflow
