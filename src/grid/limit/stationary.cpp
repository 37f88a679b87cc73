#include "grid/limit/stationary.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "fisherflow/core/errors.hpp"
#include "grid/limit/eigenproblem.hpp"
#include "grid/limit/matrix_free.hpp"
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

Limit settle_by_factors(GridSolver& solver) {
  const OwnedMat matrix = draining_operator(*solver.generator());
  const OwnedEps eps = make_eigensolver(solver.layout());
  // The first mode converges at once if the box leaks little, and the second need not.
  const auto order = solve_eigenproblem(eps.get(), matrix.get(), *solver.generator(), 2, 1e-2);
  take_masses(solver, eps.get(), order[0]);
  double leak = 0.0;
  double relaxation = 0.0;
  check(EPSGetEigenvalue(eps.get(), order[0], &leak, nullptr));
  check(EPSGetEigenvalue(eps.get(), order[1], &relaxation, nullptr));
  // A ripple that grows comes first, and then the second mode is the stationary one.
  return {.leak = std::abs(leak / relaxation),
          .relaxation = std::max(std::abs(leak), std::abs(relaxation))};
}

/// About the time that the slowest mode takes, if the density fills the box and has one well.
double filling_time(const Generator& generator) {
  const double points = std::ranges::max(generator.layout().whole().upper);
  return points * points / (4.0 * generator.radius());
}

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
  const double tau = filling_time(generator);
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

double l1_norm(Vec vector) {
  double norm = 0.0;
  check(VecNorm(vector, NORM_1, &norm));
  return norm;
}

/// Finds the stationary masses p by solves with L. That takes far fewer products than propagation.
class Corrector {
 public:
  explicit Corrector(GridSolver& solver)
      : solver_(solver),
        masses_(make_vector(solver.layout())),
        residual_(make_vector(solver.layout())),
        correction_(make_vector(solver.layout())),
        linear_(*solver.generator(), 1.0 / filling_time(*solver.generator()), masses_.get()) {
    take(solver.masses(), masses_.get());
  }

  /// The least size of an eigenvalue but the first, roughly, by inverse iteration.
  /// @return zero if that stalls
  double find_relaxation() {
    constexpr int rounds = 4;
    constexpr double reduction = 1e-3;
    // The difference of two lopsided laws has no mass, and a share of every slow mode.
    take(spread_masses(solver_.layout(), {0.56, 0.58, 0.53}, 14.0), residual_.get());
    take(spread_masses(solver_.layout(), {0.43, 0.47, 0.45}, 8.0), correction_.get());
    check(VecAXPY(residual_.get(), -1.0, correction_.get()));
    double rate = 0.0;
    for (int round = 0; round < rounds; ++round) {
      if (!linear_.solve(residual_.get(), reduction, correction_.get())) return 0.0;
      rate = l1_norm(residual_.get()) / l1_norm(correction_.get());
      std::swap(residual_, correction_);
    }
    return rate;
  }

  /// Corrects p until the residual, L p - sum(L p) p, shows an error below `accuracy`.
  /// @return nothing if it stalls; the solver's masses are then unchanged
  std::optional<Limit> settle(double accuracy, double relaxation) {
    constexpr int most_rounds = 8;
    for (int round = 0; round < most_rounds && relaxation > 0.0; ++round) {
      double leak = 0.0;
      linear_.apply(masses_.get(), residual_.get());
      check(VecSum(residual_.get(), &leak));
      check(VecAXPY(residual_.get(), -leak, masses_.get()));
      const double size = l1_norm(residual_.get());
      const double error = size / relaxation;
      // A box that leaks has that error anyway.
      if (error <= std::max(accuracy, 0.05 * std::abs(leak) / relaxation)) {
        copy(solver_.layout(), masses_.get(), solver_.masses());
        return Limit{.leak = std::abs(leak) / relaxation + error, .relaxation = relaxation};
      }
      // A correction leaves an error of about its own size times the leak, however exact it is.
      const double reduction = std::clamp(0.3 * accuracy / error, 1e-4, 0.1);
      if (!std::isfinite(error) || !linear_.solve(residual_.get(), reduction, correction_.get()))
        break;
      relaxation = std::min(relaxation, size / l1_norm(correction_.get()));
      check(VecAXPY(masses_.get(), -1.0, correction_.get()));
      scale_to_unit_mass(masses_.get());
    }
    return {};
  }

 private:
  void take(const Field& masses, Vec law) {
    linear_.take(masses, law);
    scale_to_unit_mass(law);
  }

  GridSolver& solver_;
  OwnedVec masses_;
  OwnedVec residual_;
  OwnedVec correction_;
  KrylovSolver linear_;
};

std::optional<Limit> settle_by_correction(GridSolver& solver, double accuracy, double relaxation) {
  Corrector corrector(solver);
  const bool is_known = relaxation > 0.0 && std::isfinite(relaxation);
  return corrector.settle(accuracy, is_known ? relaxation : corrector.find_relaxation());
}

Limit settle_masses(GridSolver& solver, double accuracy, double relaxation) {
  const Layout& layout = solver.layout();
  Generator& generator = *solver.generator();
  if (layout.dimension() == 1 && generator.invalid_nodes().empty()) {
    solver.masses() = RateChain(generator, RateChain::Losses::ignored).stationary();
    return {};
  }
  if (suits_factorisation(layout)) return settle_by_factors(solver);
  if (const auto limit = settle_by_correction(solver, accuracy, relaxation)) return *limit;
  return settle_by_propagation(solver, accuracy);
}

}  // namespace

Field spread_masses(const Layout& layout, const std::array<double, 3>& centre, double widths) {
  Field masses = layout.make_field();
  layout.owned().for_each([&](const Index& node) {
    double exponent = 0.0;
    for (int slot = 0; slot < 3; ++slot) {
      const double z =
          widths * ((node[slot] + 0.5) / layout.whole().extent(slot) - centre.at(slot));
      exponent -= z * z / 2.0;
    }
    masses[layout.address()(node)] = std::exp(exponent);
  });
  return masses;
}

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
