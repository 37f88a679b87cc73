#include "grid/trial/refine.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/digest.hpp"
#include "fisherflow/core/errors.hpp"
#include "grid/planning/request.hpp"

namespace fisherflow {
namespace {

constexpr int most_trials = 20;

/// With fixed points, an L1 error estimate above this says that nothing is resolved.
constexpr double unresolved = 0.2;

/// The error that a cheap trial aims at.
constexpr double pilot_error = 1e-3;

/// By dimension: more points than this are worth a cheap trial first; and a trial of this many is
/// the most that is run on a forecast alone.
constexpr std::array<double, 3> cheap_points{3e3, 6e3, 1e5};
constexpr std::array<double, 3> pilot_points{2e4, 3e5, 5e5};

/// The same for a grid in two dimensions that must be factorised.
constexpr double factorised_pilot_points = 4e3;

/// The frames of a rank are kept while they take less than this many bytes, and a few arrays'
/// worth.
constexpr double frame_budget = 256e6;

/// Larger ones go to the checkpoint's disk, up to this many bytes if the result will not hold them.
constexpr double disk_budget = 16e9;

class Refiner {
 public:
  Refiner(SolveStage& stage, Planner& planner, const Progress& progress)
      : stage_(stage),
        problem_(stage.problem),
        progress_(progress),
        planner_(planner),
        fixed_(!stage.options.points.empty()),
        tolerance_(stage.share * working_tolerance(planner_, stage.options)) {}

  void run() {
    try {
      if (fixed_) {
        fit_box_to_points();
      } else {
        refine_to_tolerance();
      }
    } catch (const NumericalError& error) {
      stage_.failure = error.what();
    }
    std::vector<GridReport>& reports = stage_.trial.reports;
    const auto unsound = [&](const GridReport& report) {
      return !(report.error_estimate <= (fixed_ ? unresolved : tolerance_));
    };
    if (!reports.empty())
      reports.erase(std::find_if(reports.begin() + 1, reports.end(), unsound), reports.end());
    if (reports.size() == problem_.times.size()) stage_.failure.clear();
    if (!reports.empty()) complete_fields(job(), stage_.trial);
    stage_.seconds += stage_.trial.earlier_seconds;
  }

 private:
  void require_room(const GridPlan& plan) const {
    if (const std::string lack = shortage(stage_.comm, problem_, stage_.options, plan);
        !lack.empty()) {
      throw NumericalError(
          fmt::format("grid.tolerance = {:g} needs about {}", stage_.options.tolerance, lack));
    }
  }

  [[nodiscard]] Frames::Place place_for_frames() const {
    if (!stage_.options.will_replay && !keeps_density(problem_, stage_.options, stage_.plan))
      return Frames::Place::nowhere;
    const double bytes =
        14.0 * count_points(stage_.plan) * static_cast<double>(problem_.times.size());
    if (bytes < stage_.share * std::min(frame_budget * stage_.comm.size(),
                                        0.1 * stage_.options.memory.value_or(INFINITY))) {
      return Frames::Place::memory;
    }
    const bool fits = keeps_density(problem_, stage_.options, stage_.plan) || bytes < disk_budget;
    return fits && stage_.checkpoint.is_active() ? Frames::Place::disk : Frames::Place::nowhere;
  }

  /// A plan that differs in its last bits is another trial.
  [[nodiscard]] Checkpoint trial_checkpoint() const {
    if (!stage_.checkpoint.is_active()) return {};
    std::string bytes = pack_bytes(stage_.trials);
    for (const AxisPlan& axis : stage_.plan) {
      bytes += pack_bytes(axis.knots, axis.points, axis.damped);
    }
    return stage_.checkpoint.within(digest(bytes));
  }

  [[nodiscard]] TrialJob job() {
    settings_ = stage_.settings;
    settings_.on_progress = [this, title = "grid of " + shape_text(stage_.plan)](double fraction) {
      progress_(title, fraction);
    };
    return {stage_.comm, problem_, stage_.plan, settings_, stage_.frames, trial_checkpoint()};
  }

  const Survey& attempt(GridPlan plan) {
    stage_.seconds += stage_.trial.earlier_seconds;
    stage_.plan = std::move(plan);
    stage_.settings = {tolerance_, stage_.options.modes, !fixed_ || stage_.trials > 0,
                       stage_.settings.start};
    ++stage_.trials;
    stage_.frames.discard();
    stage_.frames = Frames(stage_.comm, trial_checkpoint(), place_for_frames());
    stage_.trial = run_or_restore_trial(job());
    return stage_.trial.survey;
  }

  [[nodiscard]] double worst_error() const {
    const std::vector<GridReport>& reports = stage_.trial.reports;
    double worst = reports.size() == problem_.times.size() ? 0.0 : INFINITY;
    for (std::size_t k = 1; k < reports.size(); ++k) {
      if (!(reports[k].error_estimate <= worst)) worst = reports[k].error_estimate;
    }
    return worst;
  }

  static GridPlan damped(GridPlan plan) {
    for (AxisPlan& axis : plan) axis.damped = true;
    return plan;
  }

  [[nodiscard]] bool is_damped() const {
    return std::ranges::all_of(stage_.plan, &AxisPlan::damped);
  }

  /// The next plan after a trial that blew up.
  [[nodiscard]] GridPlan steadied() {
    if (++blow_ups_ > 3 || (fixed_ && is_damped())) {
      throw NumericalError(
          fmt::format("on {} points, {}", shape_text(stage_.plan), stage_.trial.instability));
    }
    return is_damped() ? rescaled(stage_.plan, 2.0) : damped(stage_.plan);
  }

  void fit_box_to_points() {
    const std::vector<std::size_t>& points = stage_.options.points;
    GridPlan plan = with_points(planner_.forecast(tolerance_), problem_.model, points);
    if (const std::string lack = shortage(stage_.comm, problem_, stage_.options, plan);
        !lack.empty())
      throw InputError("grid.points: asks for " + lack);
    int reshapes = 0;
    while (stage_.trials < most_trials) {
      const Survey& survey = attempt(plan);
      if (!stage_.trial.instability.empty()) {
        plan = steadied();
        continue;
      }
      const double accuracy = std::max(tolerance_, 5.0 * (survey.estimate - survey.leak));
      // An error far above the forecast's says that the points are in the wrong places.
      const bool misshapen = survey.estimate > std::min(100.0 * tolerance_, 0.1) && reshapes < 2;
      if (!misshapen && !planner_.box_is_too_small(survey, accuracy)) break;
      if (!stage_.settings.watch_transit) continue;
      reshapes += misshapen ? 1 : 0;
      plan = planner_.revise(plan, survey, std::min(accuracy / 5.0, 1e-3),
                             std::min(survey.estimate + 1e-14, 1e-2));
      for (std::size_t i = 0; i < plan.size(); ++i)
        plan[i].points = std::max(points[i], plan[i].least_checked_points());
    }
    if (!(worst_error() <= unresolved)) {
      throw NumericalError(fmt::format(
          "grid.points: {} points do not resolve the density: the L1 error is about {:.2g}",
          shape_text(stage_.plan), worst_error()));
    }
  }

  /// The first grid: the forecast's or, if that is costly, a cheap one of the same shape.
  [[nodiscard]] GridPlan opening_plan() const {
    const std::size_t d = problem_.model.dimension();
    // Eigenfunctions grow toward the tails, and so need the box of a tighter tolerance.
    const double tighter = stage_.options.modes > 0 ? 1e-3 : 1.0;
    GridPlan plan = rescaled(planner_.forecast(tighter * tolerance_), std::pow(tighter, 0.125));
    if (count_points(plan) <= cheap_points.at(d - 1)) return plan;
    const double most = d == 2 && std::isinf(problem_.times.back()) ? factorised_pilot_points
                                                                    : pilot_points.at(d - 1);
    return rescaled(plan,
                    std::min({1.0, std::pow(tolerance_ / pilot_error, 0.125),
                              std::pow(most / count_points(plan), 1.0 / static_cast<double>(d))}));
  }

  /// @param stalls  how many trials in a row have not lowered the error
  [[nodiscard]] GridPlan revised(const Survey& survey, int stalls) {
    // While the box or the shape is in doubt, stay with cheap grids.
    const bool in_doubt = survey.leak > pilot_error || survey.estimate > 3e-2;
    double aim =
        in_doubt ? std::max(0.4 * tolerance_, pilot_error) : 0.4 * tolerance_ / (1.0 + stalls);
    // A rough grid overstates its error, so one long leap would ask for far too many points.
    if (problem_.model.dimension() > 1 && !in_doubt && survey.estimate > 3e-3) {
      aim = aim < 1e-6 ? 3e-5 : std::min(4.0 * aim, std::max(aim, 0.1 * survey.estimate));
    }
    GridPlan plan = planner_.revise(stage_.plan, survey, tolerance_, aim);
    if (in_doubt || stalls > 0) plan = damped(plan);
    // Then the roughness does not show where the error arises.
    if (stalls > 0 && count_points(plan) < 1.1 * count_points(stage_.plan))
      plan = rescaled(plan, 1.2);
    return plan;
  }

  void refine_to_tolerance() {
    GridPlan plan = opening_plan();
    int extra_trials = 0;
    int stalls = 0;
    double best = INFINITY;
    while (stage_.trials < most_trials) {
      require_room(plan);
      const Survey& survey = attempt(plan);
      if (!stage_.trial.instability.empty()) {
        plan = steadied();
        continue;
      }
      const bool small_box = planner_.box_is_too_small(survey, tolerance_);
      if (worst_error() <= tolerance_ && !small_box &&
          (survey.quantity_error <= tolerance_ || ++extra_trials > 3))
        return;
      if (worst_error() > tolerance_ && !stage_.trial.dead_end.empty())
        throw NumericalError(stage_.trial.dead_end);
      const bool has_stalled =
          survey.estimate > std::max(0.7 * best, 0.7 * tolerance_) && worst_error() > tolerance_;
      stalls = has_stalled && (!small_box || best < 1e-7) ? stalls + 1 : 0;
      best = small_box && survey.estimate > 1e-7 ? INFINITY : std::min(best, survey.estimate);
      // Near rounding level, more points only add to the error.
      const bool nearly_met = survey.estimate <= tolerance_;
      if (stalls >= (nearly_met || survey.estimate >= 1e-7 ? 4 : survey.estimate < 1e-9 ? 1 : 2))
        break;
      plan = revised(survey, stalls);
    }
    throw NumericalError(
        fmt::format("the grid does not resolve the density to grid.tolerance = {:g}: on {} points, "
                    "the last of {} grids, the L1 error is still about {:.2g}",
                    stage_.options.tolerance, shape_text(stage_.plan), stage_.trials,
                    worst_error() / stage_.share));
  }

  SolveStage& stage_;
  const Problem& problem_;
  const Progress& progress_;
  Planner& planner_;
  TrialSettings settings_;  ///< Those of the stage, with the progress.
  bool fixed_;
  double tolerance_;
  int blow_ups_ = 0;
};

}  // namespace

GridPlan SolveStage::plan_at(double t) const {
  GridPlan moved = plan;
  for (std::size_t i = 0; i < moved.size(); ++i) {
    for (double& knot : moved[i].knots) knot += shift(i, t);
  }
  return moved;
}

std::vector<double> SolveStage::last_masses() const {
  std::vector<double> masses;
  for_each_frame([&](std::size_t output, const MassFrame& frame) {
    if (output + 1 == trial.reports.size()) masses = frame.fine;
  });
  return masses;
}

void SolveStage::for_each_frame(
    const std::function<void(std::size_t, const MassFrame&)>& visit) const {
  const std::size_t count = trial.reports.size();
  if (frames.size() >= count) {
    for (std::size_t output = 0; output < count; ++output) {
      frames.show(output, [&](const MassFrame& frame) { visit(output, frame); });
    }
    return;
  }
  TrialSettings again = settings;
  again.on_frame = [&](std::size_t output, const MassFrame& frame) {
    if (output < count) visit(output, frame);
  };
  Frames none(comm, {}, Frames::Place::nowhere);
  static_cast<void>(run_trial({comm, problem, plan, again, none}));
}

void refine(SolveStage& stage, Planner& planner, const Progress& progress) {
  Refiner(stage, planner, progress).run();
}

}  // namespace fisherflow
