#include "grid/limit/matrix_free.hpp"

#include <algorithm>

namespace fisherflow {
namespace {

/// On the longest axis. Most solves take one or two, and a stall costs less than what follows it.
constexpr PetscInt steps_per_point = 20;

void precondition(const UpwindFactors& factors, std::size_t size, Vec in, Vec out) {
  const double* right = nullptr;
  double* result = nullptr;
  check(VecGetArrayRead(in, &right));
  check(VecGetArray(out, &result));
  factors.solve({right, size}, {result, size});
  check(VecRestoreArray(out, &result));
  check(VecRestoreArrayRead(in, &right));
}

}  // namespace

ShellOperator::ShellOperator(const Layout& layout, Product product) : product_(std::move(product)) {
  const auto count = static_cast<PetscInt>(layout.owned().size());
  Mat raw = nullptr;
  check(MatCreateShell(layout.workers().value().raw(), count, count, PETSC_DETERMINE,
                       PETSC_DETERMINE, this, &raw));
  matrix_.reset(raw);
  check(MatShellSetOperation(raw, MATOP_MULT, reinterpret_cast<void (*)()>(multiply)));
}

void ShellOperator::check_use(PetscErrorCode code) const {
  if (fault_) std::rethrow_exception(fault_);
  check(code);
}

PetscErrorCode ShellOperator::multiply(Mat matrix, Vec in, Vec out) {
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

KrylovSolver::KrylovSolver(Generator& generator, double decay, Vec pin)
    : generator_(generator),
      drains_(draining_nodes(generator)),
      from_(generator.layout().make_field()),
      to_(generator.layout().make_field()),
      factors_(generator, decay),
      pinned_(generator.layout(),
              [this, decay, pin](Vec in, Vec out) {
                apply(in, out);
                if (decay == 0.0) return;
                double sum = 0.0;
                check(VecSum(in, &sum));
                check(VecAXPY(out, -decay * sum, pin));
              }),
      preconditioner_(generator.layout(),
                      [this](Vec in, Vec out) {
                        precondition(factors_, generator_.layout().owned().size(), in, out);
                      }),
      steps_left_(steps_per_point * std::ranges::max(generator.layout().whole().upper)) {
  KSP raw = nullptr;
  PC preconditioner = nullptr;
  check(KSPCreate(generator.layout().workers().value().raw(), &raw));
  linear_.reset(raw);
  check(KSPSetOperators(raw, pinned_.matrix(), preconditioner_.matrix()));
  check(KSPSetType(raw, KSPBCGS));
  check(KSPSetPCSide(raw, PC_RIGHT));
  check(KSPGetPC(raw, &preconditioner));
  check(PCSetType(preconditioner, PCMAT));
}

void KrylovSolver::take(const Field& masses, Vec out) {
  const Layout& layout = generator_.layout();
  copy(layout, masses, out);
  double* values = nullptr;
  check(VecGetArray(out, &values));
  for (const Index& node : drains_) values[layout.owned().place(node)] = 0.0;
  check(VecRestoreArray(out, &values));
}

void KrylovSolver::apply(Vec in, Vec out) {
  copy(generator_.layout(), in, from_);
  generator_.apply(from_, to_);
  take(to_, out);
}

bool KrylovSolver::solve(Vec right, double reduction, Vec result) {
  if (steps_left_ <= 0) return false;
  check(KSPSetTolerances(linear_.get(), reduction, 0.0, INFINITY, steps_left_));
  pinned_.check_use(KSPSolve(linear_.get(), right, result));
  PetscInt steps = 0;
  KSPConvergedReason reason = KSP_CONVERGED_ITERATING;
  check(KSPGetIterationNumber(linear_.get(), &steps));
  check(KSPGetConvergedReason(linear_.get(), &reason));
  steps_left_ -= steps;
  return reason > 0;
}

}  // namespace fisherflow
