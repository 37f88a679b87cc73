#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "fisherflow/grid/solver.hpp"
#include "fisherflow/model/problem.hpp"

// Plans for a caller that refines on integrals of its own, and not on the density's L1 error. The
// nodes are spread evenly in the normal scores of the marginals that an earlier grid has shown, so
// a sharp peak gets small cells and a long tail large ones.
namespace fisherflow {

/// One state's marginal at one time, as the normal score z = Phi^-1(P(Y < y)) at increasing values
/// y of its `Coordinate`. Tails that the grid does not resolve are continued as exponentials.
struct Outline {
  std::vector<double> places{};
  std::vector<double> scores{};

  /// How many scores below and above the median the caller's integrals feel the mass.
  std::array<double, 2> depth{};

  /// Set if they have kinks along this state: how far out, so that the cells stay small there.
  std::optional<std::array<double, 2>> probed{};

  /// The cells that it asks for are this many times the usual.
  double slack = 1.0;

  /// Both are linear between the places, and constant beyond them.
  [[nodiscard]] double score_at(double place) const;
  [[nodiscard]] double place_at(double score) const;
};

/// The outline of each state. Collective.
/// @throws NumericalError if no mass is left.
[[nodiscard]] std::vector<Outline> outlines_of(const GridSolver& solver);

/// How finely and how far one axis is laid.
struct AxisLevel {
  double cell = 0.5;    ///< In scores.
  double cut = 1e-6;    ///< The mass left out of the box, as a part of that beyond the depth.
  double extent = 1.0;  ///< Scales the distance from the mass to each far end.
};

/// An axis that suits the start and all the outlines of one state. It may have too few points.
[[nodiscard]] AxisPlan outlined_axis(const Model& model, std::size_t state,
                                     std::span<const Outline> outlines, const AxisLevel& level);

/// A small grid from the forecast alone, on which to find the first outlines.
/// @throws InputError if the problem is beyond the grid.
[[nodiscard]] GridPlan pilot_plan(const Problem& problem);

/// Bytes, over all ranks, that two solves on the plan take.
[[nodiscard]] double plan_memory(const Problem& problem, const GridPlan& plan);

}  // namespace fisherflow
