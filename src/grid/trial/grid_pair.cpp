#include "grid/trial/grid_pair.hpp"

#include "grid/mesh/transfer.hpp"
#include "grid/planning/request.hpp"

namespace fisherflow {

GridPair::GridPair(const Communicator& comm, const Problem& solved, const GridPlan& plan,
                   TimeBudget budget)
    : problem(solved),
      fine(comm, problem.model, plan, budget),
      coarse(comm, problem.model, companion(plan), budget),
      fine_gauge(fine, problem),
      coarse_gauge(coarse, problem) {}

void GridPair::take_over(const Handover& start) {
  const Layout before(fine.layout().comm(), problem.model, start.plan);
  Field masses = before.make_field();
  before.unpack(start.masses, masses);
  for (GridSolver* solver : {&fine, &coarse}) {
    solver->layout().unpack(Transfer(before, solver->layout())(masses), solver->masses());
  }
  fine_gauge.expect_total(start.total);
  coarse_gauge.expect_total(start.total);
}

}  // namespace fisherflow
