#include "grid/spectrum.hpp"

#include <slepceps.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <functional>
#include <numeric>
#include <optional>
#include <span>

#include "fisherflow/core/errors.hpp"
#include "grid/operator/assembly.hpp"
#include "grid/operator/rate_chain.hpp"
#include "grid/time/chebyshev.hpp"

namespace fisherflow {
namespace {

using OwnedEps = Owned<EPS, EPSDestroy>;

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

/// Finds at least `count` eigenvalues of `matrix` near zero. Returns their indices, slowest first.
std::vector<PetscInt> solve_eigenproblem(EPS eps, Mat matrix, const Generator& generator,
                                         std::size_t count, double tolerance = 1e-10) {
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

void scale_to_unit_mass(Vec masses) {
  double sum = 0.0;
  check(VecSum(masses, &sum));
  check(VecScale(masses, 1.0 / sum));
}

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

/// The backward generator's slowest eigenpairs. Only the workers may make one.
class BackwardSpectrum {
 public:
  BackwardSpectrum(GridSolver& solver, std::size_t count)
      : solver_(solver),
        skipped_(solver.model().absorbs() ? 0 : 1),
        matrix_(draining_operator(*solver.generator())),
        eps_(make_eigensolver(solver.layout())) {
    Mat matrix = matrix_.get();
    check(MatTranspose(matrix, MAT_INPLACE_MATRIX, &matrix));
    order_ = solve_eigenproblem(eps_.get(), matrix, *solver.generator(), count + skipped_);
  }

  [[nodiscard]] Mode mode(std::size_t k, const Field& weight) const {
    const Layout& layout = solver_.layout();
    const OwnedVec real = make_vector(layout);
    const OwnedVec imaginary = make_vector(layout);
    double growth = 0.0;
    double frequency = 0.0;
    check(EPSGetEigenpair(eps_.get(), order_[k + skipped_], &growth, &frequency, real.get(),
                          imaginary.get()));
    Mode found{
        {-growth, -frequency}, values_of(layout, real.get()), values_of(layout, imaginary.get())};
    normalise(found, layout, weight);
    return found;
  }

  /// As `settle_by_factors`, but by inverse iteration with the factors that gave the modes, unless
  /// a rate is so near their shift that this would be slow.
  [[nodiscard]] double settle() const {
    constexpr double slowest_contraction = 0.03;
    constexpr double rounding = 1e-16;
    ST transform = nullptr;
    KSP linear = nullptr;
    double shift = 0.0;
    check(EPSGetST(eps_.get(), &transform));
    check(STGetKSP(transform, &linear));
    check(STGetShift(transform, &shift));
    const std::complex<double> leak = nearest(0);
    const std::complex<double> relaxation = nearest(1);
    const double contraction = std::abs((leak - shift) / (relaxation - shift));
    if (!(contraction < slowest_contraction)) return settle_by_factors(solver_);
    OwnedVec masses = make_vector(solver_.layout());
    OwnedVec next = make_vector(solver_.layout());
    check(VecSet(masses.get(), 1.0));
    for (double error = 1.0; error > rounding;) {
      check(KSPSolveTranspose(linear, masses.get(), next.get()));
      std::swap(masses, next);
      scale_to_unit_mass(masses.get());
      error *= contraction;
    }
    copy(solver_.layout(), masses.get(), solver_.masses());
    return std::abs(leak.real() / relaxation.real());
  }

 private:
  /// Eigenvalues by their distance from the shift.
  [[nodiscard]] std::complex<double> nearest(PetscInt k) const {
    double real = 0.0;
    double imaginary = 0.0;
    check(EPSGetEigenvalue(eps_.get(), k, &real, &imaginary));
    return {real, imaginary};
  }

  GridSolver& solver_;
  std::size_t skipped_;  ///< The constant function.
  OwnedMat matrix_;
  OwnedEps eps_;
  std::vector<PetscInt> order_;
};

/// @param before  is called on the workers once the spectrum is known, and may change `weight`
std::vector<Mode> gather_modes(GridSolver& solver, std::size_t count, const Field& weight,
                               const std::function<void(const BackwardSpectrum&)>& before) {
  const Layout& layout = solver.layout();
  std::vector<Mode> modes(count);
  layout.comm().agree([&] {
    if (!layout.workers()) return;
    const BackwardSpectrum spectrum(solver, count);
    if (before) before(spectrum);
    for (std::size_t k = 0; k < count; ++k) modes[k] = spectrum.mode(k, weight);
  });
  for (Mode& mode : modes) MPI_Bcast(&mode.rate, 2, MPI_DOUBLE, 0, layout.comm().raw());
  return modes;
}

}  // namespace

std::vector<Mode> slowest_modes(GridSolver& solver, std::size_t count, const Field& weight) {
  return gather_modes(solver, count, weight, {});
}

Limit settle(GridSolver& solver, const LimitRequest& request) {
  const Layout& layout = solver.layout();
  Limit limit;
  if (request.modes > 0 && layout.dimension() == 2) {
    limit.modes =
        gather_modes(solver, request.modes, solver.masses(),
                     [&](const BackwardSpectrum& spectrum) { limit.leak = spectrum.settle(); });
  } else {
    layout.comm().agree([&] {
      if (layout.workers()) limit = settle_masses(solver, request.accuracy, request.relaxation);
    });
    if (request.modes > 0) limit.modes = slowest_modes(solver, request.modes, solver.masses());
  }
  limit.leak = layout.comm().max(std::min(1.0, limit.leak));
  limit.relaxation = layout.comm().max(limit.relaxation);
  return limit;
}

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
