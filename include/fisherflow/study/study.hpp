#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fisherflow/core/communicator.hpp"
#include "fisherflow/core/progress.hpp"
#include "fisherflow/core/record.hpp"
#include "fisherflow/grid/solve.hpp"
#include "fisherflow/projection/project.hpp"
#include "fisherflow/study/options.hpp"
#include "fisherflow/study/score.hpp"

namespace fisherflow {

struct StudyMember {
  Record record;  ///< The group /projection/MEMBER.
  Projection projection;
  std::vector<Score> scores{};  ///< One for each of the problem's times.
};

/// The truth, the projections, and the error of each. All but `grid` is the same on every rank.
struct Study {
  StudyOptions options;  ///< The grid's tolerance is that which it was finally asked to meet.

  // The truth is one of these two.
  std::optional<GridSolution> grid{};
  std::optional<SampleResult> paths{};

  std::vector<StudyMember> members{};
  double compute_seconds = 0.0;  ///< Of the whole study, with the grids that were discarded.

  /// At each time that the truth reached.
  [[nodiscard]] std::vector<Summary> truths() const;

  /// The members' groups.
  [[nodiscard]] std::vector<Record> records() const;

  /// Empty if the truth and every member reached the end; otherwise each one's cause.
  [[nodiscard]] std::string failure() const;
};

/// Projects on each member, and scores each against a grid or paths. Unless the points
/// are fixed, the grid is tightened while its own error hides a member's and a finer one is
/// affordable. Collective. A numerical failure does not throw, and spares all that it can.
/// @throws InputError, on every rank.
[[nodiscard]] Study conduct_study(const Communicator& comm, const Problem& problem,
                                  const StudyOptions& options,
                                  std::span<const FamilyOptions> members,
                                  const Progress& progress = ignore_progress,
                                  const Checkpoint& checkpoint = {});

/// The dataset of /study, and the field of a score, that hold an error on request.
[[nodiscard]] std::pair<std::string, double Score::*> field_of(StudyError error);

/// The group /study.
[[nodiscard]] Record study_record(const Problem& problem, const Study& study);

}  // namespace fisherflow
