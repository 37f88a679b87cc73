#pragma once

#include <functional>
#include <memory>

#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// Moves node masses through a span of time in which the coefficients are smooth. Collective over
/// the layout's workers.
class TimeStepper {
 public:
  virtual ~TimeStepper() = default;

  /// @param on_step  is told the time of the masses after each step, and `from` during a long
  ///                 one. If it throws Stopped, the masses are those of the last whole step.
  /// @return the time reached: `to`, or less once the next method below would be cheaper
  /// @throws NumericalError if the masses do not stay bounded.
  virtual double advance(Field& masses, double from, double to,
                         const std::function<void(double)>& on_step) = 0;
};

/// Chebyshev exponentials, inside Magnus steps of order 4 if the coefficients depend on time.
[[nodiscard]] std::unique_ptr<TimeStepper> explicit_stepper(Generator& generator, bool autonomous,
                                                            const TimeBudget& budget);

/// Exponentials from the LU factors of the operator, which must not depend on time.
[[nodiscard]] std::unique_ptr<TimeStepper> rational_stepper(Generator& generator,
                                                            const TimeBudget& budget);

/// PETSc's TS with the assembled operator. It honours PETSc's options.
[[nodiscard]] std::unique_ptr<TimeStepper> implicit_stepper(Generator& generator, bool autonomous,
                                                            const TimeBudget& budget);

/// @throws NumericalError unless `norm`, the masses' L1 norm, is near a probability's.
void require_bounded(double norm, double t);

}  // namespace fisherflow
