#pragma once

#include <array>

#include "fisherflow/grid/solver.hpp"

// The stationary density of a model that does not depend on time. All calls are collective.
namespace fisherflow {

struct LimitRequest {
  double accuracy = 1e-10;  ///< In L1, where the masses are found by iteration.
  double relaxation = 0.0;  ///< As a coarser grid has found it, which saves time in 3-D.
};

struct Limit {
  /// The rate at which mass leaks from the box, over the slowest rate of relaxation. This is about
  /// the error that the box causes, and it is near 1 if there is no unique limit. With one state
  /// the box lets no mass out, and this is zero.
  double leak = 0.0;
  double relaxation = 0.0;  ///< That slowest rate, roughly; zero if it is not known.
};

/// A smooth bump of no set mass. Its `centre` is in fractions of the box, which is `widths` of its
/// standard deviations across.
[[nodiscard]] Field spread_masses(const Layout& layout, const std::array<double, 3>& centre,
                                  double widths);

/// Replaces the solver's masses by the stationary ones.
[[nodiscard]] Limit settle(GridSolver& solver, const LimitRequest& request = {});

}  // namespace fisherflow
