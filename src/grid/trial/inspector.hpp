#pragma once

#include <tuple>
#include <vector>

#include "grid/mesh/compare.hpp"
#include "grid/planning/survey.hpp"
#include "grid/trial/grid_pair.hpp"

namespace fisherflow {

struct Finding {
  GridReport report;
  double error_factor = 1.0;  ///< The fine grid's error over its distance from the coarse one.
};

/// L1 errors that the difference of two grids does not show, by their cause.
struct KnownErrors {
  double box = 0.0;
  double cells = 0.0;
};

/// Estimates the errors of a pair of grids from their difference, and surveys where those arise.
/// All but the accessor are collective.
class Inspector {
 public:
  /// @param time_error  what the time stepping may add
  Inspector(GridPair& grids, double tolerance, double time_error);

  [[nodiscard]] Survey& survey() { return survey_; }

  [[nodiscard]] GridReport start();

  /// Notes where the mass is, between two outputs.
  void glance();

  /// @throws InputError if mass has reached a place where a coefficient is not valid.
  [[nodiscard]] Finding inspect(double t, const KnownErrors& known = {});

  /// The whole survey. It ends the inspector's use.
  [[nodiscard]] Survey finish();

  /// What a checkpoint keeps.
  friend auto members_of(Inspector& self) {
    return std::tie(self.roughest_, self.glances_, self.survey_);
  }

 private:
  void note_leak(double t, double leak);
  void judge_quantities(Measurement& fine, const Measurement& coarse, const Profiles& rough,
                        double factor);
  void reject_invalid_nodes(double estimate) const;

  const Problem& problem_;
  GridPair& grids_;
  GridSolver& fine_;
  GridSolver& coarse_;
  Comparison comparison_;
  double tolerance_;
  double time_error_;
  double highest_order_;
  bool kinked_;
  double ratio_;  ///< Of the coarse grid's cells to the fine one's.
  double roughest_ = 0.0;
  std::vector<Profiles> glances_;  ///< The roughness at the start and between the outputs.
  Survey survey_;
};

}  // namespace fisherflow
