#pragma once

#include <vector>

#include "grid/trial/measure.hpp"

namespace fisherflow {

/// The masses with which one stage of a solve ends, and the next starts.
struct Handover {
  GridPlan plan;
  std::vector<double> masses;  ///< Row-major, on this rank's nodes.
  double total = 1.0;          ///< Over all ranks.
};

/// A plan's grid and its coarser companion. The problem must outlive them. Collective.
struct GridPair {
  GridPair(const Communicator& comm, const Problem& solved, const GridPlan& plan,
           TimeBudget budget);

  /// Replaces the masses of both.
  void take_over(const Handover& start);

  const Problem& problem;
  GridSolver fine;
  GridSolver coarse;
  Gauge fine_gauge;
  Gauge coarse_gauge;
};

}  // namespace fisherflow
