#pragma once

#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/grid/solve.hpp"
#include "fisherflow/projection/project.hpp"
#include "fisherflow/study/score.hpp"

namespace fisherflow {

struct StudyMember {
  Record record;  ///< The group /projection/MEMBER.
  Projection projection;
  std::vector<Score> scores{};  ///< One for each of the problem's times.
};

/// The truth, the projections, and the error of each. All but `truth` is the same on every rank.
struct Study {
  GridSolution truth;
  double tolerance = 0.0;  ///< That `truth` was asked to meet: the user's, or a tighter one.
  std::vector<StudyMember> members{};
  double compute_seconds = 0.0;  ///< Of the whole study, with the grids that were discarded.

  /// Empty if the grid and every member reached the end; otherwise each one's cause.
  [[nodiscard]] std::string failure() const;
};

/// Solves on a grid, projects on each member, and scores each against the grid. Unless the points
/// are fixed, the grid is tightened while its own error hides a member's and a finer one is
/// affordable. Collective. A numerical failure does not throw, and spares all that it can.
/// @throws InputError, on every rank.
[[nodiscard]] Study conduct_study(const Communicator& comm, const Problem& problem,
                                  const GridOptions& grid, std::span<const FamilyOptions> members,
                                  const Progress& progress = ignore_progress);

/// The group /study.
[[nodiscard]] Record study_record(const Problem& problem, const Study& study);

}  // namespace fisherflow
