#include "grid/limit/occupation.hpp"

#include "fisherflow/core/errors.hpp"
#include "grid/limit/eigenproblem.hpp"
#include "grid/limit/matrix_free.hpp"
#include "grid/operator/rate_chain.hpp"

namespace fisherflow {
namespace {

// Both solve L result = right.

/// @return false if it stalls
bool solve_without_matrix(Generator& generator, Vec right, Vec result) {
  constexpr int most_rounds = 4;
  constexpr double accuracy = 1e-10;  // In L1, of masses whose sum is 1.
  constexpr double rounding = 1e-15;
  const OwnedVec residual = make_vector(generator.layout());
  const OwnedVec correction = make_vector(generator.layout());
  KrylovSolver linear(generator);
  check(VecSet(result, 0.0));
  for (int round = 0;; ++round) {
    double error = 0.0;
    double size = 0.0;
    linear.apply(result, residual.get());
    check(VecAYPX(residual.get(), -1.0, right));
    check(VecNorm(residual.get(), NORM_1, &error));
    check(VecNorm(result, NORM_1, &size));
    const double limit = accuracy + rounding * generator.radius() * size;
    if (error <= limit) return true;
    if (round == most_rounds ||
        !linear.solve(residual.get(), 0.1 * limit / error, correction.get()))
      return false;
    check(VecAXPY(result, 1.0, correction.get()));
  }
}

void solve_with_matrix(Generator& generator, Vec right, Vec result) {
  const OwnedMat matrix = draining_operator(generator);
  KSP raw = nullptr;
  check(KSPCreate(generator.layout().workers().value().raw(), &raw));
  const Owned<KSP, KSPDestroy> linear(raw);
  check(KSPSetOperators(raw, matrix.get(), matrix.get()));
  choose_linear_solver(raw, generator.layout());
  check_options(KSPSetFromOptions(raw));
  check(KSPSolve(raw, right, result));
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  check(KSPGetConvergedReason(raw, &reason));
  if (reason < 0) throw NumericalError("the linear solve for the exit time failed");
}

}  // namespace

Field occupation(GridSolver& solver) {
  const Layout& layout = solver.layout();
  Field result = layout.make_field();
  layout.comm().agree([&] {
    if (!layout.workers()) return;
    Generator& generator = *solver.generator();
    if (layout.dimension() == 1) {
      result = RateChain(generator, RateChain::Losses::kept).occupation(solver.masses());
      return;
    }
    const auto drain = [&, nodes = draining_nodes(generator)] {
      for (const Index& node : nodes) result[layout.address()(node)] = 0.0;
    };
    const OwnedVec right = make_vector(layout);
    const OwnedVec solution = make_vector(layout);
    result.assign(solver.masses());
    drain();
    copy(layout, result, right.get());
    check(VecScale(right.get(), -1.0));
    const bool needs_matrix =
        suits_factorisation(layout) || has_option("-pc_type") || has_option("-ksp_type");
    if (needs_matrix || !solve_without_matrix(generator, right.get(), solution.get()))
      solve_with_matrix(generator, right.get(), solution.get());
    copy(layout, solution.get(), result);
    drain();
  });
  return result;
}

}  // namespace fisherflow
