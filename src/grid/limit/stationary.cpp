#include "grid/limit/stationary.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <exception>
#include <functional>
#include <optional>

#include "fisherflow/core/errors.hpp"
#include "grid/limit/eigenproblem.hpp"
#include "grid/operator/rate_chain.hpp"
#include "grid/time/chebyshev.hpp"

namespace fisherflow {
namespace {

/// Makes the eigenvector `index` the solver's masses, with sum 1.
void take_masses(GridSolver& solver, EPS eps, PetscInt index) {
  const OwnedVec masses = make_vector(solver.layout());
  check(EPSGetEigenvector(eps, index, masses.get(), nullptr));
  scale_to_unit_mass(masses.get());
  copy(solver.layout(), masses.get(), solver.masses());
}

double settle_by_factors(GridSolver& solver) {
  const OwnedMat matrix = draining_operator(*solver.generator());
  const OwnedEps eps = make_eigensolver(solver.layout());
  // The first mode converges at once if the box leaks little, and the second need not.
  const auto order = solve_eigenproblem(eps.get(), matrix.get(), *solver.generator(), 2, 1e-2);
  take_masses(solver, eps.get(), order[0]);
  double leak = 0.0;
  double relaxation = 0.0;
  check(EPSGetEigenvalue(eps.get(), order[0], &leak, nullptr));
  check(EPSGetEigenvalue(eps.get(), order[1], &relaxation, nullptr));
  return std::abs(leak / relaxation);
}

/// A PETSc operator without a matrix.
class ShellOperator {
 public:
  ShellOperator(const Layout& layout, std::function<void(Vec, Vec)> product)
      : product_(std::move(product)) {
    const auto count = static_cast<PetscInt>(layout.owned().size());
    Mat raw = nullptr;
    check(MatCreateShell(layout.workers().value().raw(), count, count, PETSC_DETERMINE,
                         PETSC_DETERMINE, this, &raw));
    matrix_.reset(raw);
    check(MatShellSetOperation(raw, MATOP_MULT, reinterpret_cast<void (*)()>(multiply)));
  }

  [[nodiscard]] Mat matrix() const { return matrix_.get(); }

  /// Checks a call that used it. No exception may enter PETSc, so one from a product waits for
  /// this.
  void check_use(PetscErrorCode code) const {
    if (fault_) std::rethrow_exception(fault_);
    check(code);
  }

 private:
  static PetscErrorCode multiply(Mat matrix, Vec in, Vec out) {
    ShellOperator* self = nullptr;
    if (const PetscErrorCode code = MatShellGetContext(matrix, static_cast<void*>(&self)))
      return code;
    try {
      self->product_(in, out);
      return static_cast<PetscErrorCode>(0);
    } catch (...) {
      self->fault_ = std::current_exception();
      return PETSC_ERR_USER;
    }
  }

  std::function<void(Vec, Vec)> product_;
  OwnedMat matrix_;
  std::exception_ptr fault_;
};

/// The sizes of Arnoldi's two largest eigenvalues so far, and the first one's residual.
struct LeadingPair {
  std::array<double, 2> sizes{};
  double residual = 0.0;
};

PetscErrorCode note_leading_pair(EPS /*eps*/, PetscInt /*restarts*/, PetscInt /*converged*/,
                                 double* real, double* imaginary, double* residuals, PetscInt count,
                                 void* pair) {
  *static_cast<LeadingPair*>(pair) = {
      {std::hypot(real[0], imaginary[0]), count > 1 ? std::hypot(real[1], imaginary[1]) : 0.0},
      residuals[0]};
  return static_cast<PetscErrorCode>(0);
}

/// Arnoldi's method on exp(tau L), whose largest modes are the slowest, and stand far apart from
/// the rest. The second need not converge: only its rough rate is wanted.
Limit settle_by_propagation(GridSolver& solver, double accuracy) {
  constexpr PetscInt basis = 10;
  constexpr PetscInt most_restarts = 500;
  const Layout& layout = solver.layout();
  Generator& generator = *solver.generator();
  // About the time that the slowest mode takes, if the density fills the box.
  const double points = std::ranges::max(layout.whole().upper);
  const double tau = points * points / (4.0 * generator.radius());
  ChebyshevExponential exponential(generator);
  Field masses = layout.make_field();
  ShellOperator propagator(layout, [&](Vec in, Vec out) {
    copy(layout, in, masses);
    for (double left = tau; left > 0.0;)
      left -= exponential.step(masses, left, accuracy / tau, [] {});
    for (const auto& invalid : generator.invalid_nodes())
      masses[layout.address()(invalid.first)] = 0.0;
    copy(layout, masses, out);
  });
  const OwnedEps eps = make_eigensolver(solver.layout());
  LeadingPair pair;
  check(EPSSetOperators(eps.get(), propagator.matrix(), nullptr));
  check(EPSSetProblemType(eps.get(), EPS_NHEP));
  check(EPSSetDimensions(eps.get(), 1, basis, PETSC_DEFAULT));
  check(EPSSetTolerances(eps.get(), accuracy, most_restarts));
  const OwnedVec start = make_vector(solver.layout());
  copy(solver.layout(), solver.masses(), start.get());
  Vec first = start.get();
  check(EPSSetInitialSpace(eps.get(), 1, &first));
  check(EPSMonitorSet(eps.get(), note_leading_pair, &pair, nullptr));
  check_options(EPSSetFromOptions(eps.get()));
  propagator.check_use(EPSSolve(eps.get()));
  PetscInt found = 0;
  check(EPSGetConverged(eps.get(), &found));
  if (found == 0) throw NumericalError("SLEPc did not find the stationary density");
  take_masses(solver, eps.get(), 0);
  const double decay = std::abs(std::log(pair.sizes[1]));
  return {.leak = (std::abs(std::log(pair.sizes[0])) + pair.residual) / decay,
          .relaxation = decay / tau};
}

/// Corrects masses p, of sum 1, by BiCGStab(l) on
///
///     L d - relaxation p sum(d) = -(L p - sum(L p) p),
///
/// until the right side shows an error below `accuracy`. That takes far fewer products than
/// propagation, but it needs the rate of relaxation, and may stall under a strong drift.
/// @return nothing if it stalls; the solver's masses are then unchanged
std::optional<Limit> settle_by_correction(GridSolver& solver, double accuracy, double relaxation) {
  constexpr int most_rounds = 5;
  constexpr PetscInt products_per_point = 20;  // On the longest axis. A stall then costs little.
  const Layout& layout = solver.layout();
  Generator& generator = *solver.generator();
  if (layout.workers().value().max(generator.invalid_nodes().empty() ? 0.0 : 1.0) > 0.0) return {};
  const OwnedVec masses = make_vector(layout);
  const OwnedVec residual = make_vector(layout);
  const OwnedVec correction = make_vector(layout);
  Field from = layout.make_field();
  Field to = layout.make_field();
  const auto apply = [&](Vec in, Vec out) {
    copy(layout, in, from);
    generator.apply(from, to);
    copy(layout, to, out);
  };
  ShellOperator pinned(layout, [&](Vec in, Vec out) {
    double sum = 0.0;
    check(VecSum(in, &sum));
    apply(in, out);
    check(VecAXPY(out, -relaxation * sum, masses.get()));
  });
  KSP raw = nullptr;
  PC preconditioner = nullptr;
  check(KSPCreate(layout.workers().value().raw(), &raw));
  const Owned<KSP, KSPDestroy> linear(raw);
  check(KSPSetOperators(raw, pinned.matrix(), pinned.matrix()));
  check(KSPSetType(raw, KSPBCGSL));
  check(KSPGetPC(raw, &preconditioner));
  check(PCSetType(preconditioner, PCNONE));

  copy(layout, solver.masses(), masses.get());
  PetscInt steps_left = products_per_point / 2 * std::ranges::max(layout.whole().upper);
  for (int round = 0; round < most_rounds; ++round) {
    double leak = 0.0;
    double error = 0.0;
    scale_to_unit_mass(masses.get());
    apply(masses.get(), residual.get());
    check(VecSum(residual.get(), &leak));
    check(VecAXPY(residual.get(), -leak, masses.get()));
    check(VecNorm(residual.get(), NORM_1, &error));
    error /= relaxation;
    if (error <= accuracy) {
      copy(layout, masses.get(), solver.masses());
      return Limit{.leak = std::abs(leak) / relaxation + error, .relaxation = relaxation};
    }
    if (!std::isfinite(error) || steps_left <= 0) break;
    // A correction leaves an error of about its own size times the leak, however exact it is.
    const double reduction = std::clamp(0.3 * accuracy / error, 1e-4, 0.1);
    check(KSPSetTolerances(raw, reduction, 0.0, PETSC_DEFAULT, steps_left));
    pinned.check_use(KSPSolve(raw, residual.get(), correction.get()));
    PetscInt steps = 0;
    check(KSPGetIterationNumber(raw, &steps));
    steps_left -= steps;
    KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
    check(KSPGetConvergedReason(raw, &reason));
    if (reason < 0) break;
    check(VecAXPY(masses.get(), -1.0, correction.get()));
  }
  return {};
}

Limit settle_masses(GridSolver& solver, double accuracy, double relaxation) {
  const Layout& layout = solver.layout();
  Generator& generator = *solver.generator();
  if (layout.dimension() == 1 && generator.invalid_nodes().empty()) {
    solver.masses() = RateChain(generator, RateChain::Losses::ignored).stationary();
    return {};
  }
  if (suits_factorisation(layout)) return {.leak = settle_by_factors(solver)};
  if (relaxation > 0.0 && std::isfinite(relaxation)) {
    if (const auto limit = settle_by_correction(solver, accuracy, relaxation)) return *limit;
  }
  return settle_by_propagation(solver, accuracy);
}

}  // namespace

Limit settle(GridSolver& solver, const LimitRequest& request) {
  const Layout& layout = solver.layout();
  Limit limit;
  layout.comm().agree([&] {
    if (layout.workers()) limit = settle_masses(solver, request.accuracy, request.relaxation);
  });
  return {.leak = layout.comm().max(std::min(1.0, limit.leak)),
          .relaxation = layout.comm().max(limit.relaxation)};
}

}  // namespace fisherflow
