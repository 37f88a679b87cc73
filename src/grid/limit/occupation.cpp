#include "grid/limit/occupation.hpp"

#include "fisherflow/core/errors.hpp"
#include "grid/limit/eigenproblem.hpp"
#include "grid/operator/rate_chain.hpp"

namespace fisherflow {

Field occupation(GridSolver& solver) {
  const Layout& layout = solver.layout();
  Field result = layout.make_field();
  layout.comm().agree([&] {
    if (!layout.workers()) return;
    if (layout.dimension() == 1) {
      result = RateChain(*solver.generator(), RateChain::Losses::kept).occupation(solver.masses());
      return;
    }
    const OwnedMat matrix = draining_operator(*solver.generator());
    KSP raw = nullptr;
    check(KSPCreate(layout.workers().value().raw(), &raw));
    const Owned<KSP, KSPDestroy> linear(raw);
    check(KSPSetOperators(raw, matrix.get(), matrix.get()));
    choose_linear_solver(raw, layout);
    check_options(KSPSetFromOptions(raw));
    const OwnedVec vector = make_vector(layout);
    copy(layout, solver.masses(), vector.get());
    check(VecScale(vector.get(), -1.0));
    check(KSPSolve(raw, vector.get(), vector.get()));
    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    check(KSPGetConvergedReason(raw, &reason));
    if (reason < 0) throw NumericalError("the linear solve for the exit time failed");
    copy(layout, vector.get(), result);
    layout.owned().for_each([&](const Index& node) {
      if (layout.is_sink(node)) result[layout.address()(node)] = 0.0;
    });
  });
  return result;
}

}  // namespace fisherflow
