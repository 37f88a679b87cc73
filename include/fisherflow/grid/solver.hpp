#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "fisherflow/core/checkpoint.hpp"
#include "fisherflow/grid/generator.hpp"

namespace fisherflow {

class TimeStepper;

/// The L1 error that time stepping may add in all, and the length of time it must last for.
struct TimeBudget {
  double error = 1e-8;
  double horizon = 1.0;

  /// What methods that take steps may add, if that is more. Their errors are smooth, and so harm an
  /// integral of the density far less than a series that is cut short does.
  double step_error = 0.0;

  [[nodiscard]] double share(double duration) const { return error * duration / horizon; }
  [[nodiscard]] double for_steps() const { return step_error > error ? step_error : error; }
};

/// The Fokker-Planck equation of a model on one planned grid. All calls are collective.
class GridSolver {
 public:
  /// Starts from the model's initial law. The model must outlive the solver.
  GridSolver(const Communicator& comm, const Model& model, const GridPlan& plan, TimeBudget budget);
  GridSolver(const GridSolver&) = delete;
  GridSolver& operator=(const GridSolver&) = delete;
  ~GridSolver();

  /// @param on_step  is told each time reached on the way
  /// @throws NumericalError, on every rank, if the solution does not stay bounded.
  void advance_to(double t, const std::function<void(double)>& on_step = {});

  /// The same, but it pauses after a step if the checkpoint is due, and within one if the run must
  /// stop. The time and the masses are then those of the last whole step.
  /// @return false after a pause
  [[nodiscard]] bool advance_unless_due(double t, const Checkpoint& checkpoint,
                                        const std::function<void(double)>& on_step = {});

  /// Goes on from time `t` with the masses as they are, and forgets what earlier steps have learnt.
  void restart(double t, TimeBudget budget);

  [[nodiscard]] double time() const { return time_; }
  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }

  /// The node masses. With the time and the plan they are the whole state, whatever the ranks.
  [[nodiscard]] Field& masses() { return masses_; }
  [[nodiscard]] const Field& masses() const { return masses_; }

  /// Null on a rank that owns no nodes.
  [[nodiscard]] Generator* generator() const { return generator_.get(); }

  /// The masses' rate of change.
  [[nodiscard]] Field rate();

  /// The L1 norm of that rate.
  [[nodiscard]] double speed();

 private:
  void advance_smoothly(double t, const std::function<void(double)>& on_step);

  const Model& model_;
  Layout layout_;
  double time_;
  TimeBudget budget_;
  bool stepwise_;  ///< Whether the coefficients change in time, and only by jumps.
  Field masses_;
  std::unique_ptr<Generator> generator_;
  std::unique_ptr<TimeStepper> stepper_;
  bool is_explicit_ = true;  ///< Whether that is.
};

}  // namespace fisherflow
