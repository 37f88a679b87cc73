#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "fisherflow/grid/plan.hpp"
#include "fisherflow/model/line_search.hpp"
#include "grid/planning/scout.hpp"
#include "grid/planning/survey.hpp"

namespace fisherflow {

/// Chooses grids: the first from a forecast, and each later one from what the last has shown.
class Planner {
 public:
  explicit Planner(const Problem& problem);
  Planner(const Problem& problem, Sightings forecast);

  /// A grid that would meet `tolerance` if the forecast were right.
  [[nodiscard]] GridPlan forecast(double tolerance) const;

  /// The tolerance for which `forecast` gives this many points in all.
  [[nodiscard]] double tolerance_for(double points) const;

  /// Whether the box cuts off more than `tolerance` allows, on a side where widening still helps.
  [[nodiscard]] bool box_is_too_small(Survey survey, double tolerance) const;

  /// Widens or trims the box to `tolerance`, and spaces the points for an error of `aim`.
  /// @throws NumericalError if mass leaves however wide the box is made.
  [[nodiscard]] GridPlan revise(const GridPlan& plan, const Survey& survey, double tolerance,
                                double aim);

 private:
  /// The last widening of one side.
  struct Widening {
    int count = 0;
    double reach = 0.0;   ///< From the bulk of the mass to the end, before it.
    double excess = 0.0;  ///< What was cut off, over what is allowed.
    bool futile = false;  ///< A moment's tail does not fall off.
  };

  /// Along one state's coordinate: where the forecast puts the mass at any time; and at the start
  /// or in the limit, which no barrier can cut off.
  struct Extent {
    std::array<double, 2> box{INFINITY, -INFINITY};
    std::array<double, 2> start = box;
  };

  [[nodiscard]] Extent extent(std::size_t state, double cell, double leak) const;
  [[nodiscard]] double confined_end(const std::vector<Extent>& extents, std::size_t state, int side,
                                    double fall) const;

  /// Whether a state's coefficients depend on nothing else.
  [[nodiscard]] bool moves_alone(std::size_t state) const;

  /// The place from `from` to `to` where the drift along `line` has lowered the equilibrium density
  /// by the factor `fall`; `to` if there is none.
  [[nodiscard]] double confined(const Line& line, double from, double to, double fall) const;

  [[nodiscard]] double excess(const Survey& survey, std::size_t state, int side,
                              double tolerance) const;
  [[nodiscard]] double new_end(const Survey& survey, std::size_t state, int side, double tolerance);
  void check_progress(const Survey& survey, double tolerance);

  const Problem& problem_;
  Sightings sightings_;
  std::vector<std::array<Widening, 2>> widenings_;
  double last_leak_history_ = 0.0;
  int stalls_ = 0;
  int revisions_ = 0;
};

}  // namespace fisherflow
