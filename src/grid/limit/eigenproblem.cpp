#include "grid/limit/eigenproblem.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// Returns the indices of the eigenvalues found, which are at least `count`.
std::vector<PetscInt> solve_slowest_first(EPS eps, std::size_t count) {
  check(EPSSolve(eps));
  PetscInt found = 0;
  check(EPSGetConverged(eps, &found));
  if (static_cast<std::size_t>(found) < count) {
    throw NumericalError("SLEPc did not find the generator's slowest modes");
  }
  std::vector<PetscInt> order(found);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](PetscInt k) {
    double real = 0.0;
    check(EPSGetEigenvalue(eps, k, &real, nullptr));
    return real;
  });
  return order;
}

}  // namespace

std::vector<PetscInt> solve_eigenproblem(EPS eps, Mat matrix, const Generator& generator,
                                         std::size_t count, double tolerance) {
  constexpr PetscInt most_restarts = 200;
  // Those nearest zero need not be the slowest when some are complex, so find more.
  const auto wanted = static_cast<PetscInt>(count <= 2 ? count : 2 * count + 2);
  check(EPSSetOperators(eps, matrix, nullptr));
  check(EPSSetProblemType(eps, EPS_NHEP));
  if (suits_factorisation(generator.layout())) {
    ST transform = nullptr;
    KSP linear = nullptr;
    check(EPSGetST(eps, &transform));
    check(STSetType(transform, STSINVERT));
    check(STGetKSP(transform, &linear));
    choose_linear_solver(linear, generator.layout());
    // Just clear of the eigenvalue zero, as rounding sees it. That mode then swamps the others,
    // and costs them digits, so keep further off if they are many.
    check(EPSSetTarget(eps, (count <= 2 ? 1e-12 : 1e-7) * generator.radius()));
    check(EPSSetWhichEigenpairs(eps, EPS_TARGET_MAGNITUDE));
    check(EPSSetDimensions(eps, wanted, 2 * wanted + 6, PETSC_DEFAULT));
    check(EPSSetTolerances(eps, tolerance, most_restarts));
  } else {
    check(EPSSetWhichEigenpairs(eps, EPS_LARGEST_REAL));
    check(EPSSetConvergenceTest(eps, EPS_CONV_ABS));
    check(EPSSetDimensions(eps, static_cast<PetscInt>(count), 2 * wanted + 20, PETSC_DEFAULT));
    check(EPSSetTolerances(eps, 0.01 * tolerance * generator.radius(), 5000));
  }
  check_options(EPSSetFromOptions(eps));
  if (!suits_factorisation(generator.layout()) || count <= 2)
    return solve_slowest_first(eps, count);
  // The extra modes converge last, and serve only to show that they are not among the slowest.
  constexpr double rough_tolerance = 1e-4;
  check(EPSGetTolerances(eps, &tolerance, nullptr));
  check(EPSSetTolerances(eps, std::max(tolerance, rough_tolerance), most_restarts));
  std::vector<PetscInt> order = solve_slowest_first(eps, count);
  double worst = 0.0;
  for (PetscInt k = std::ranges::max(std::span(order).first(count)); k >= 0; --k) {
    double error = 0.0;
    check(EPSGetErrorEstimate(eps, k, &error));
    worst = std::max(worst, error);
  }
  if (worst <= tolerance) return order;
  check(EPSSetTolerances(eps, tolerance, most_restarts));
  return solve_slowest_first(eps, count);
}

OwnedEps make_eigensolver(const Layout& layout) {
  EPS raw = nullptr;
  check(EPSCreate(layout.workers().value().raw(), &raw));
  return OwnedEps(raw);
}

OwnedMat draining_operator(Generator& generator) {
  return assemble(generator, -generator.radius());
}

void scale_to_unit_mass(Vec masses) {
  double sum = 0.0;
  check(VecSum(masses, &sum));
  check(VecScale(masses, 1.0 / sum));
}

}  // namespace fisherflow
