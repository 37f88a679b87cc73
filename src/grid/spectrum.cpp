#include "grid/spectrum.hpp"

#include <slepceps.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "grid/operator/assembly.hpp"

namespace fisherflow {
namespace {

using OwnedEps = Owned<EPS, EPSDestroy>;

/// Finds at least `count` eigenvalues of `matrix` near zero. Returns their indices, slowest first.
std::vector<PetscInt> solve_eigenproblem(EPS eps, Mat matrix, const Generator& generator,
                                         std::size_t count) {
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
    check(EPSSetDimensions(eps, wanted, PETSC_DEFAULT, PETSC_DEFAULT));
    check(EPSSetTolerances(eps, 1e-12, 200));
  } else {
    check(EPSSetWhichEigenpairs(eps, EPS_LARGEST_REAL));
    check(EPSSetConvergenceTest(eps, EPS_CONV_ABS));
    check(EPSSetDimensions(eps, static_cast<PetscInt>(count), 2 * wanted + 20, PETSC_DEFAULT));
    check(EPSSetTolerances(eps, 1e-12 * generator.radius(), 5000));
  }
  check(EPSSetFromOptions(eps));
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

OwnedEps make_eigensolver(const Layout& layout) {
  EPS raw = nullptr;
  check(EPSCreate(layout.workers().value().raw(), &raw));
  return OwnedEps(raw);
}

/// The sinks' own eigenvalues, zero in the true operator, are moved out of the way.
OwnedMat draining_operator(Generator& generator) {
  return assemble(generator, -generator.radius());
}

std::vector<double> values_of(const Layout& layout, Vec vector) {
  Field field = layout.make_field();
  copy(layout, vector, field);
  std::vector<double> values(layout.owned().size());
  layout.pack(field, values);
  return values;
}

/// Scales a mode to mean square 1, and turns it so that it correlates positively with a ramp.
void normalise(Mode& mode, const Layout& layout, const Field& weight) {
  std::array<double, 4> sums{};
  layout.owned().for_each([&](const Index& node) {
    const std::size_t k = layout.owned().place(node);
    const double w = std::abs(weight[layout.address()(node)]);
    const double ramp = std::exp((1.0 * node[0] + 1.3 * node[1] + 1.7 * node[2]) /
                                 std::ranges::max(layout.whole().upper));
    sums[0] += w;
    sums[1] += w * (mode.real[k] * mode.real[k] + mode.imaginary[k] * mode.imaginary[k]);
    sums[2] += w * ramp * mode.real[k];
    sums[3] += w * ramp * mode.imaginary[k];
  });
  layout.workers().value().sum_in_place(sums);
  const std::complex<double> factor =
      std::polar(std::sqrt(sums[0] / sums[1]), -std::atan2(sums[3], sums[2]));
  for (std::size_t k = 0; k < mode.real.size(); ++k) {
    const std::complex<double> value = factor * std::complex(mode.real[k], mode.imaginary[k]);
    mode.real[k] = value.real();
    mode.imaginary[k] = mode.rate.imag() == 0.0 ? 0.0 : value.imag();
  }
}

}  // namespace

std::vector<Mode> slowest_modes(GridSolver& solver, std::size_t count, const Field& weight) {
  const Layout& layout = solver.layout();
  const std::size_t skipped = solver.model().absorbs() ? 0 : 1;
  std::vector<Mode> modes(count);
  layout.comm().agree([&] {
    if (!layout.workers()) return;
    const OwnedMat backward = draining_operator(*solver.generator());
    Mat matrix = backward.get();
    check(MatTranspose(matrix, MAT_INPLACE_MATRIX, &matrix));
    const OwnedEps eps = make_eigensolver(layout);
    const auto order = solve_eigenproblem(eps.get(), matrix, *solver.generator(), count + skipped);
    const OwnedVec real = make_vector(layout);
    const OwnedVec imaginary = make_vector(layout);
    for (std::size_t k = 0; k < count; ++k) {
      double growth = 0.0;
      double frequency = 0.0;
      check(EPSGetEigenpair(eps.get(), order[k + skipped], &growth, &frequency, real.get(),
                            imaginary.get()));
      modes[k] = {
          {-growth, -frequency}, values_of(layout, real.get()), values_of(layout, imaginary.get())};
      normalise(modes[k], layout, weight);
    }
  });
  for (Mode& mode : modes) MPI_Bcast(&mode.rate, 2, MPI_DOUBLE, 0, layout.comm().raw());
  return modes;
}

double settle(GridSolver& solver) {
  const Layout& layout = solver.layout();
  double ratio = 0.0;
  layout.comm().agree([&] {
    if (!layout.workers()) return;
    const OwnedMat matrix = draining_operator(*solver.generator());
    const OwnedEps eps = make_eigensolver(layout);
    const auto order = solve_eigenproblem(eps.get(), matrix.get(), *solver.generator(), 2);
    const OwnedVec masses = make_vector(layout);
    double leak = 0.0;
    double relaxation = 0.0;
    double sum = 0.0;
    check(EPSGetEigenpair(eps.get(), order[0], &leak, nullptr, masses.get(), nullptr));
    check(EPSGetEigenvalue(eps.get(), order[1], &relaxation, nullptr));
    check(VecSum(masses.get(), &sum));
    check(VecScale(masses.get(), 1.0 / sum));
    copy(layout, masses.get(), solver.masses());
    ratio = std::min(1.0, std::abs(leak / relaxation));
  });
  return layout.comm().max(ratio);
}

Field occupation(GridSolver& solver) {
  const Layout& layout = solver.layout();
  Field result = layout.make_field();
  layout.comm().agree([&] {
    if (!layout.workers()) return;
    const OwnedMat matrix = draining_operator(*solver.generator());
    KSP raw = nullptr;
    check(KSPCreate(layout.workers().value().raw(), &raw));
    const Owned<KSP, KSPDestroy> linear(raw);
    check(KSPSetOperators(raw, matrix.get(), matrix.get()));
    choose_linear_solver(raw, layout);
    check(KSPSetFromOptions(raw));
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
