#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fisherflow/core/errors.hpp"
#include "grid/operator/stencil.hpp"
#include "grid/time/chebyshev.hpp"
#include "grid/time/stepper.hpp"

namespace fisherflow {
namespace {

/// The applications of L that cost as much as an implicit run, with a margin for densities that
/// travel, which take many implicit steps. In 2-D a factorisation grows faster than the grid.
double implicit_cost(const Layout& layout) {
  const auto nodes = static_cast<double>(layout.whole().size());
  const std::array<double, 3> terms{2e5, 3e5 * std::sqrt(std::max(nodes / 5e3, 1.0)), 3e7};
  return terms.at(layout.dimension() - 1);
}

double distance(const Layout& layout, const Field& a, const Field& b) {
  return layout.workers().value().sum(local_distance(layout, a, b));
}

class ExponentialStepper final : public TimeStepper {
 public:
  ExponentialStepper(Generator& generator, const TimeBudget& budget)
      : layout_(generator.layout()), budget_(budget), exponential_(generator) {}

  double advance(Field& masses, double from, double to,
                 const std::function<void(double)>& on_step) override {
    for (double left = to - from; left > 0.0;) {
      // A step that changed less than it was allowed to err shows that later ones will too, since
      // the equation contracts L1 distances.
      if (at_rest_ && masses_are(masses)) return to;
      if (exponential_.predicted_terms(budget_.horizon, to - from) > implicit_cost(layout_)) {
        return to - left;
      }
      const double tau =
          exponential_.step(masses, left, 0.1 * budget_.share(1.0), [&] { on_step(from); });
      left -= tau;
      require_bounded(exponential_.norm_before(), to - left);
      at_rest_ = distance(layout_, masses, exponential_.before()) < budget_.share(tau);
      on_step(to - left);
    }
    return to;
  }

 private:
  /// Whether the masses are still those at rest: a filter changes them between calls.
  [[nodiscard]] bool masses_are(const Field& masses) const {
    return distance(layout_, masses, exponential_.before()) < budget_.error;
  }

  const Layout& layout_;
  TimeBudget budget_;
  ChebyshevExponential exponential_;
  bool at_rest_ = false;
};

/// The commutator-free Magnus method of order 4: two exponentials of combinations of L at the two
/// Gauss points. A whole step against two halves gives the error, and is extrapolated away.
///
/// The errors are summed and carried forward, roughly. What the equation has wiped out of them may
/// be made again, so a model that forgets quickly takes longer steps.
class MagnusStepper final : public TimeStepper {
 public:
  MagnusStepper(Generator& generator, const TimeBudget& budget)
      : generator_(generator),
        budget_(budget),
        exponential_(generator),
        whole_(generator.layout().make_field()),
        halves_(generator.layout().make_field()),
        errors_(generator.layout().make_field()) {}

  double advance(Field& masses, double from, double to,
                 const std::function<void(double)>& on_step) override {
    const Layout& layout = generator_.layout();
    for (double left = to - from; left > 0.0;) {
      const double t = to - left;
      const double h = left / std::max(1.0, std::ceil(left / step_));
      // An implicit run would assemble the operator again at every stage.
      if (exponential_.predicted_terms(budget_.horizon, to - from) > 30.0 * implicit_cost(layout) ||
          h < std::min(1e-9 * budget_.horizon, 0.5 * left)) {
        return t;
      }
      const auto on_terms = [&] { on_step(from); };
      whole_.assign(masses);
      magnus_step(whole_, t, h, on_terms);
      halves_.assign(masses);
      magnus_step(halves_, t, h / 2.0, on_terms);
      magnus_step(halves_, t + h / 2.0, h / 2.0, on_terms);
      const double allowed = std::max(
          budget_.for_steps() * (h / budget_.horizon + reusable * std::min(decay_rate_ * h, 0.5)),
          1e-14);
      const double error = distance(layout, whole_, halves_) / 15.0;
      const double next =
          h * std::clamp(0.85 * std::pow(allowed / (error + 1e-300), 0.25), 0.1, 4.0);
      step_ = error <= allowed && h == left ? std::max(next, step_) : next;
      if (!(error <= allowed)) continue;
      const double norm = exponential_.norm_before();
      carry_errors(h, on_terms);
      blend(layout.owned(), {layout.address(), whole_.data(), halves_.data()},
            {.shift = -1.0 / 15.0, .keep = 16.0 / 15.0});
      std::swap(masses, halves_);
      left -= h;
      require_bounded(norm, to - left);
      on_step(to - left);
    }
    return to;
  }

 private:
  /// The part of the budget that the errors may keep up as they decay. It is small, since in stiff
  /// steps the order drops, and the true error is then up to 15 times the estimate.
  static constexpr double reusable = 0.1;

  /// Moves the earlier errors over the step just taken, notes how fast they shrank, and adds its
  /// own.
  void carry_errors(double h, const std::function<void()>& on_terms) {
    constexpr double accuracy = 1e-3;
    const Layout& layout = generator_.layout();
    for (double left = h; left > 0.0;)
      left -= exponential_.step(errors_, left, accuracy / h, on_terms);
    const auto add = [&](const Field& field, double weight) {
      return blend(layout.owned(), {layout.address(), field.data(), errors_.data()},
                   {.shift = weight, .keep = 1.0});
    };
    const auto size = [&] { return layout.workers().value().sum(add(errors_, 0.0)); };
    decay_rate_ = error_size_ > 0.0 ? std::max(0.0, 1.0 - size() / error_size_) / h : 0.0;
    add(whole_, 1.0 / 15.0);
    add(halves_, -1.0 / 15.0);
    error_size_ = size();
    if (error_size_ > reusable * budget_.for_steps())
      decay_rate_ *= reusable * budget_.for_steps() / error_size_;
  }

  void magnus_step(Field& masses, double t, double h, const std::function<void()>& on_terms) {
    constexpr double offset = std::numbers::sqrt3 / 6.0;
    for (const double lean : {2.0 * offset, -2.0 * offset}) {
      generator_.set_time(std::array{Instant{t + (0.5 - offset) * h, 0.5 + lean},
                                     Instant{t + (0.5 + offset) * h, 0.5 - lean}});
      for (double left = h / 2.0; left > 0.0 && exponential_.norm_before() < 1e100;) {
        left -= exponential_.step(masses, left, 0.1 * budget_.share(1.0), on_terms);
      }
    }
  }

  Generator& generator_;
  TimeBudget budget_;
  ChebyshevExponential exponential_;
  Field whole_;
  Field halves_;
  Field errors_;
  double error_size_ = 0.0;
  double decay_rate_ = 0.0;
  double step_ = std::numeric_limits<double>::infinity();
};

}  // namespace

std::unique_ptr<TimeStepper> explicit_stepper(Generator& generator, bool autonomous,
                                              const TimeBudget& budget) {
  if (autonomous) return std::make_unique<ExponentialStepper>(generator, budget);
  return std::make_unique<MagnusStepper>(generator, budget);
}

void require_bounded(double norm, double t) {
  // A point start beside a wall has a norm of up to 30 on each axis.
  if (!(norm < 1e5)) throw NumericalError(fmt::format("the grid is unstable by t = {:.4g}", t));
}

}  // namespace fisherflow
