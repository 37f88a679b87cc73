#include "fisherflow/grid/solver.hpp"

#include <utility>

#include "fisherflow/model/time_spans.hpp"
#include "grid/mesh/cardinal.hpp"
#include "grid/mesh/profiles.hpp"
#include "grid/operator/assembly.hpp"
#include "grid/time/stepper.hpp"

namespace fisherflow {

GridSolver::GridSolver(const Communicator& comm, const Model& model, const GridPlan& plan,
                       TimeBudget budget)
    : model_(model),
      layout_(comm, model, plan),
      time_(model.start),
      budget_(budget),
      stepwise_(is_stepwise(model)),
      masses_(initial_masses(layout_, model, 5.0 * budget.error)) {
  if (layout_.workers()) generator_ = std::make_unique<Generator>(layout_, model, plan);
}

GridSolver::~GridSolver() = default;

void GridSolver::advance_to(double t, const std::function<void(double)>& on_step) {
  static_cast<void>(advance_unless_due(t, {}, on_step));
}

bool GridSolver::advance_unless_due(double t, const Checkpoint& checkpoint,
                                    const std::function<void(double)>& on_step) {
  if (t <= time_) return true;
  double reached = time_;
  const auto watch = [&](double now) {
    if (now <= reached) return checkpoint.stop_if_asked(layout_.workers().value());
    reached = now;
    if (on_step) on_step(now);
    if (checkpoint.is_due(layout_.workers().value())) throw Stopped();
  };
  try {
    // The workers fail or pause together, and `agree` tells the others.
    layout_.comm().agree([&] {
      if (!generator_) return;
      for (const double stop : (stepwise_ ? spans_between_breaks : time_spans)(model_, time_, t)) {
        advance_smoothly(stop, watch);
        reached = stop;
      }
    });
  } catch (const Stopped&) {
    if (!checkpoint.is_active()) throw;
    time_ = layout_.comm().max(reached);
    return false;
  }
  time_ = t;
  return true;
}

void GridSolver::restart(double t, TimeBudget budget) {
  time_ = t;
  budget_ = budget;
  stepper_.reset();
}

void GridSolver::advance_smoothly(double t, const std::function<void(double)>& on_step) {
  const bool autonomous = stepwise_ || !model_.depends_on_time();
  if (stepwise_) {
    generator_->set_time(0.5 * (time_ + t));
    stepper_.reset();
  }
  if (!stepper_) {
    is_explicit_ = !has_option("-ts_type");
    stepper_ =
        (is_explicit_ ? explicit_stepper : implicit_stepper)(*generator_, autonomous, budget_);
  }
  while ((time_ = stepper_->advance(masses_, time_, t, on_step)) != t) {
    stepper_ = std::exchange(is_explicit_, false) && autonomous && layout_.dimension() == 2
                   ? rational_stepper(*generator_, budget_)
                   : implicit_stepper(*generator_, autonomous, budget_);
  }
}

double GridSolver::speed() { return total(magnitude_profiles(layout_, rate()).front()); }

Field GridSolver::rate() {
  Field rate = layout_.make_field();
  if (!generator_) return rate;
  if (model_.depends_on_time()) generator_->set_time(time_);
  generator_->apply(masses_, rate);
  return rate;
}

}  // namespace fisherflow
