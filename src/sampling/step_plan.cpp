#include "fisherflow/sampling/step_plan.hpp"

#include <algorithm>
#include <cmath>

#include "sampling/arrays.hpp"
#include "sampling/schedule.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t pilot_paths = 64;
constexpr double tolerance = 0.01;

/// At a wall, or under a stiff drift, single paths converge far more slowly than their law does.
constexpr int most_halvings = 5;

/// Paths that try each segment with its steps and with their halves, on the same Brownian motion.
class Pilots {
 public:
  Pilots(const Model& model, const StartSampler& start, Stepper& stepper)
      : domain_(model.domain),
        stepper_(stepper),
        paths_(start.draw(0, 0, pilot_paths)),
        normals_(paths_.stream(0, Purpose::brownian), pilot_paths) {}

  /// Halves the segment's steps until they are short enough, and moves on to its end.
  void settle(Segment& segment) {
    for (int halvings = 0;; ++halvings) {
      Paths coarse = paths_;
      Paths fine = paths_;
      cross(segment, coarse, fine);
      if (halvings == most_halvings || agree(coarse, fine)) {
        paths_ = std::move(fine);
        return;
      }
      refine(segment, 2.0);
    }
  }

 private:
  void cross(const Segment& segment, Paths& coarse, Paths& fine) {
    Matrix half(stepper_.channels(), pilot_paths);
    for (std::size_t index = 0; index < segment.steps; ++index) {
      Matrix whole(half.rows(), half.columns());
      for (const std::size_t part : {2 * index, 2 * index + 1}) {
        const Step step = segment.step(part, 2, number_++);
        draw_increments(normals_, step.length, half);
        stepper_.advance(step, half, fine);
        add_scaled(whole.values(), 1.0, half.values());
      }
      stepper_.advance(segment.step(index, 1, number_), whole, coarse);
    }
  }

  /// Paths that the short steps lose too have no say.
  [[nodiscard]] bool agree(const Paths& coarse, const Paths& fine) const {
    for (std::size_t i = 0; i < domain_.size(); ++i) {
      double error = 0.0;
      double movement = 0.0;
      for (std::size_t k = 0; k < pilot_paths; ++k) {
        if (!std::isfinite(fine.state(i, k))) continue;
        error += std::abs(shortest_difference(domain_[i], coarse.state(i, k) - fine.state(i, k)));
        movement +=
            std::abs(shortest_difference(domain_[i], fine.state(i, k) - paths_.state(i, k)));
      }
      if (!(error <= tolerance * movement)) return false;
    }
    return true;
  }

  std::vector<Range> domain_;
  Stepper& stepper_;
  Paths paths_;
  NormalStreams normals_;
  std::size_t number_ = 0;
};

}  // namespace

StepPlan plan_steps(const Model& model, std::span<const double> times, std::optional<double> step) {
  Problem problem{.model = model, .times = {model.start}};
  for (const double time : times) {
    if (time > problem.times.back()) problem.times.push_back(time);
  }
  const StartSampler start(model);
  Stepper stepper(model);
  Schedule schedule = plan_schedule(problem, start, stepper, step);
  Pilots pilots(model, start, stepper);

  StepPlan plan;
  auto segment = schedule.segments.begin();
  for (const double time : times) {
    for (; segment != schedule.segments.end() && segment->end <= time; ++segment) {
      if (!step) pilots.settle(*segment);
      for (std::size_t index = 0; index < segment->steps; ++index) {
        plan.steps.push_back(segment->step(index, 1, plan.steps.size()));
      }
    }
    plan.ends.push_back(plan.steps.size());
  }
  return plan;
}

}  // namespace fisherflow
