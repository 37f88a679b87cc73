#include <fmt/format.h>
#include <petscts.h>

#include <algorithm>
#include <cmath>
#include <exception>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "grid/operator/assembly.hpp"
#include "grid/time/stepper.hpp"

namespace fisherflow {
namespace {

class PetscStepper final : public TimeStepper {
 public:
  PetscStepper(Generator& generator, bool autonomous, const TimeBudget& budget)
      : generator_(generator),
        layout_(generator.layout()),
        autonomous_(autonomous),
        in_(layout_.make_field()),
        out_(layout_.make_field()),
        solution_(make_vector(layout_)) {
    TS ts = nullptr;
    check(TSCreate(layout_.workers().value().raw(), &ts));
    ts_.reset(ts);
    check(TSSetProblemType(ts, TS_LINEAR));
    check(TSSetType(ts, TSARKIMEX));  // Its implicit half alone: L-stable, of order 5.
    check(TSARKIMEXSetType(ts, TSARKIMEX5));
    check(TSSetExactFinalTime(ts, TS_EXACTFINALTIME_MATCHSTEP));
    check(TSSetMaxSteps(ts, most_steps));
    check(TSSetMaxStepRejections(ts, 100));
    check(TSSetErrorIfStepFails(ts, PETSC_FALSE));
    check(TSSetTimeStep(ts, std::min(1.0 / generator.radius(), 1e-3 * budget.horizon)));
    const double local_error = std::max(0.1 * budget.for_steps(), 1e-14);
    check(TSSetTolerances(ts, local_error / static_cast<double>(layout_.whole().size()), nullptr,
                          local_error, nullptr));
    KSP linear = nullptr;
    check(TSGetKSP(ts, &linear));
    choose_linear_solver(linear, layout_);
    check_options(TSSetFromOptions(ts));
    check(TSSetApplicationContext(ts, this));
    check(TSSetPostStep(ts, after_step));

    PetscBool is_explicit = PETSC_FALSE;
    check(PetscObjectTypeCompareAny(reinterpret_cast<PetscObject>(ts), &is_explicit, TSRK, TSEULER,
                                    TSSSP, ""));
    if (is_explicit == PETSC_TRUE) {
      check(TSSetRHSFunction(ts, nullptr, rate, this));
      return;
    }
    operator_ = assemble(generator_);
    Mat jacobian = nullptr;
    check(MatDuplicate(operator_.get(), MAT_COPY_VALUES, &jacobian));
    jacobian_.reset(jacobian);
    check(MatSetOption(jacobian, MAT_NEW_NONZERO_ALLOCATION_ERR, PETSC_FALSE));
    check(TSSetIFunction(ts, nullptr, residual, this));
    check(TSSetIJacobian(ts, jacobian, jacobian, residual_jacobian, this));
  }

  double advance(Field& masses, double from, double to,
                 const std::function<void(double)>& on_step) override {
    from_ = from;
    to_ = to;
    on_step_ = &on_step;
    copy(layout_, masses, solution_.get());
    // TS counts from the span's start, so that the first steps of a late span are not lost to
    // rounding.
    check(TSSetTime(ts_.get(), 0.0));
    check(TSSetMaxTime(ts_.get(), to - from));
    check(TSRestartStep(ts_.get()));
    const PetscErrorCode code = TSSolve(ts_.get(), solution_.get());
    if (fault_) std::rethrow_exception(fault_);
    check(code);
    TSConvergedReason reason = TS_CONVERGED_ITERATING;
    check(TSGetConvergedReason(ts_.get(), &reason));
    if (reason != TS_CONVERGED_TIME && reason != TS_CONVERGED_USER) {
      throw NumericalError(fmt::format("PETSc's time stepper stopped before t = {:.4g}: {}", to,
                                       TSConvergedReasons[reason]));
    }
    copy(layout_, solution_.get(), masses);
    if (std::exchange(is_paused_, false)) throw Stopped();
    return to;
  }

 private:
  static constexpr PetscInt most_steps = 200'000;

  /// No exception may enter PETSc.
  template <class Work>
  static PetscErrorCode guarded(void* context, Work work) {
    auto& self = *static_cast<PetscStepper*>(context);
    try {
      work(self);
      return static_cast<PetscErrorCode>(0);
    } catch (...) {
      self.fault_ = std::current_exception();
      return PETSC_ERR_USER;
    }
  }

  /// A coefficient may jump at either end of the span, so it is read just inside.
  void set_time(double elapsed) {
    const double margin = 1e-9 * (to_ - from_);
    const double t = std::clamp(from_ + elapsed, from_ + margin, to_ - margin);
    if (autonomous_ || t == time_) return;
    generator_.set_time(t);
    time_ = t;
    operator_.reset();
  }

  static PetscErrorCode rate(TS /*ts*/, double t, Vec masses, Vec result, void* context) {
    return guarded(context, [&](PetscStepper& self) {
      self.set_time(t);
      copy(self.layout_, masses, self.in_);
      self.generator_.apply(self.in_, self.out_);
      copy(self.layout_, self.out_, result);
    });
  }

  static PetscErrorCode residual(TS ts, double t, Vec masses, Vec change, Vec result,
                                 void* context) {
    const PetscErrorCode code = rate(ts, t, masses, result, context);
    return code != 0 ? code : VecAYPX(result, -1.0, change);
  }

  /// Leaves the matrix alone while it is unchanged, and so keeps its factors.
  static PetscErrorCode residual_jacobian(TS /*ts*/, double t, Vec /*masses*/, Vec /*change*/,
                                          double shift, Mat /*action*/, Mat matrix, void* context) {
    return guarded(context, [&](PetscStepper& self) {
      self.set_time(t);
      if (self.operator_ && shift == self.shift_) return;
      if (!self.operator_) self.operator_ = assemble(self.generator_);
      self.shift_ = shift;
      check(MatCopy(self.operator_.get(), matrix,
                    self.autonomous_ ? SAME_NONZERO_PATTERN : DIFFERENT_NONZERO_PATTERN));
      check(MatScale(matrix, -1.0));
      check(MatShift(matrix, shift));
    });
  }

  static PetscErrorCode after_step(TS ts) {
    void* context = nullptr;
    if (const PetscErrorCode code = TSGetApplicationContext(ts, static_cast<void*>(&context))) {
      return code;
    }
    return guarded(context, [&](PetscStepper& self) {
      double elapsed = 0.0;
      double norm = 0.0;
      check(TSGetTime(ts, &elapsed));
      check(VecNorm(self.solution_.get(), NORM_1, &norm));
      const bool is_last = elapsed >= (1.0 - 1e-12) * (self.to_ - self.from_);
      const double now = is_last ? self.to_ : self.from_ + elapsed;
      require_bounded(norm, now);
      try {
        (*self.on_step_)(now);
      } catch (const Stopped&) {
        self.is_paused_ = true;
        check(TSSetConvergedReason(ts, TS_CONVERGED_USER));
      }
    });
  }

  Generator& generator_;
  const Layout& layout_;
  bool autonomous_;
  Field in_;
  Field out_;
  OwnedVec solution_;
  OwnedMat operator_;
  OwnedMat jacobian_;
  Owned<TS, TSDestroy> ts_;
  double from_ = 0.0;
  double to_ = 0.0;
  double time_ = std::nan("");
  double shift_ = 0.0;
  const std::function<void(double)>* on_step_ = nullptr;
  bool is_paused_ = false;
  std::exception_ptr fault_;
};

}  // namespace

std::unique_ptr<TimeStepper> implicit_stepper(Generator& generator, bool autonomous,
                                              const TimeBudget& budget) {
  return std::make_unique<PetscStepper>(generator, autonomous, budget);
}

}  // namespace fisherflow
