#include "grid/trial/refine.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/digest.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "grid/planning/planner.hpp"

namespace fisherflow {
namespace {

constexpr int most_trials = 20;

/// With fixed points, an L1 error estimate above this says that nothing is resolved.
constexpr double unresolved = 0.2;

/// Rounding alone leaves about this much.
constexpr double least_tolerance = 1e-12;

/// By dimension: more points than this are worth a cheap trial first; and a trial of this many is
/// the most that is run on a forecast alone.
constexpr std::array<double, 3> cheap_points{3e3, 6e3, 1e5};
constexpr std::array<double, 3> pilot_points{2e4, 3e5, 5e5};

/// The frames of a rank are kept while they take less than this many bytes, and a few arrays'
/// worth.
constexpr double frame_budget = 256e6;

/// Larger ones go to the checkpoint's disk, up to this many bytes if the result will not hold them.
constexpr double disk_budget = 16e9;

constexpr double largest_default_density = 1024.0 * 1024.0 * 1024.0;

/// From a point, a state that noise never reaches keeps a single value, and so has no density.
void check_noise_reaches(const Model& model) {
  if (model.initial.kind != InitialLaw::Kind::point) return;
  std::uint64_t reached = 0;
  for (std::size_t round = 0; round < model.dimension(); ++round) {
    for (std::size_t i = 0; i < model.dimension(); ++i) {
      if (!model.diffusion[i][i].is_zero() || (model.drift[i].node().variables & reached) != 0)
        reached |= 1ULL << i;
    }
  }
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    if ((reached >> i & 1U) != 0) continue;
    throw InputError(
        fmt::format("initial.point: no noise ever reaches {}, so it has no density; give it "
                    "an initial variance, or make it a formula in t",
                    model.state[i]));
  }
}

void check_request(const Problem& problem, const GridOptions& options) {
  const std::size_t d = problem.model.dimension();
  if (d > max_grid_dimension) {
    throw InputError(fmt::format("model.state: a grid has at most {} dimensions, not {}",
                                 max_grid_dimension, d));
  }
  if (!options.points.empty() && options.points.size() != d) {
    throw InputError(fmt::format("grid.points: needs one number for each of the {} states", d));
  }
  if (options.tolerance < least_tolerance) {
    throw InputError(fmt::format("grid.tolerance: rounding leaves more than {}; the least is {}",
                                 options.tolerance, least_tolerance));
  }
  check_noise_reaches(problem.model);
  if (problem.model.depends_on_time()) refuse_poles(problem.model, problem.times.back());
  if (options.modes > 0 && std::isfinite(problem.times.back())) {
    throw InputError("grid.modes: modes belong to the long run, so set time.end = inf");
  }
}

GridPlan with_points(GridPlan plan, const Model& model, const std::vector<std::size_t>& points) {
  for (std::size_t i = 0; i < points.size(); ++i) {
    plan[i].points = points[i];
    if (points[i] < plan[i].least_checked_points()) {
      throw InputError(fmt::format("grid.points: {} needs at least {} points, not {}",
                                   model.state[i], plan[i].least_checked_points(), points[i]));
    }
  }
  return plan;
}

/// With fixed points, the box is made for the accuracy that they can give.
double working_tolerance(const Planner& planner, const GridOptions& options) {
  if (options.points.empty()) return options.tolerance;
  double points = 1.0;
  for (const std::size_t count : options.points) points *= static_cast<double>(count);
  return planner.tolerance_for(points);
}

/// Most of the memory of every machine in use. Collective.
double memory_at_hand(const Communicator& comm) {
  MPI_Comm shared = MPI_COMM_NULL;
  MPI_Comm_split_type(comm.raw(), MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
  const int neighbours = Communicator(shared).size();
  MPI_Comm_free(&shared);
  const double bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGE_SIZE));
  return -comm.max(-0.75 * bytes / neighbours) * comm.size();
}

class Refiner {
 public:
  Refiner(Refinement& result, const Progress& progress)
      : result_(result),
        problem_(result.problem),
        progress_(progress),
        planner_(problem_),
        fixed_(!result.options.points.empty()),
        tolerance_(working_tolerance(planner_, result.options)) {}

  void run() {
    try {
      if (fixed_) {
        fit_box_to_points();
      } else {
        refine_to_tolerance();
      }
    } catch (const NumericalError& error) {
      result_.failure = error.what();
    }
    std::vector<GridReport>& reports = result_.trial.reports;
    const auto unsound = [&](const GridReport& report) {
      return !(report.error_estimate <= (fixed_ ? unresolved : tolerance_));
    };
    if (!reports.empty())
      reports.erase(std::find_if(reports.begin() + 1, reports.end(), unsound), reports.end());
    if (reports.size() == problem_.times.size()) result_.failure.clear();
    if (!reports.empty()) complete_fields(job(), result_.trial);
    result_.seconds += result_.trial.earlier_seconds;
  }

 private:
  /// Empty if the plan fits.
  [[nodiscard]] std::string shortage(const GridPlan& plan) const {
    const double needed = memory_needed(problem_, plan);
    const std::string size = fmt::format("{} points and {:.3g} GB", shape_text(plan), needed / 1e9);
    const double most_points = result_.options.most_points;
    if (count_points(plan) > most_points)
      return fmt::format("{}; the limit is {:g} points", size, most_points);
    if (needed < 1e8 && !result_.options.memory) return "";
    const double memory =
        result_.options.memory ? *result_.options.memory : memory_at_hand(result_.comm);
    return needed <= memory ? "" : fmt::format("{}, and {:.3g} GB may be used", size, memory / 1e9);
  }

  void require_room(const GridPlan& plan) const {
    if (const std::string lack = shortage(plan); !lack.empty()) {
      throw NumericalError(fmt::format("grid.tolerance = {:g} needs about {}", tolerance_, lack));
    }
  }

  [[nodiscard]] Frames::Place place_for_frames() const {
    if (!result_.options.will_replay && !result_.keeps_density()) return Frames::Place::nowhere;
    const double bytes =
        14.0 * count_points(result_.plan) * static_cast<double>(problem_.times.size());
    if (bytes < std::min(frame_budget * result_.comm.size(),
                         0.1 * result_.options.memory.value_or(INFINITY))) {
      return Frames::Place::memory;
    }
    const bool fits = result_.keeps_density() || bytes < disk_budget;
    return fits && result_.checkpoint.is_active() ? Frames::Place::disk : Frames::Place::nowhere;
  }

  /// A plan that differs in its last bits is another trial.
  [[nodiscard]] Checkpoint trial_checkpoint() const {
    if (!result_.checkpoint.is_active()) return {};
    std::string bytes = pack_bytes(result_.trials);
    for (const AxisPlan& axis : result_.plan) {
      bytes += pack_bytes(axis.knots, axis.points, axis.damped);
    }
    return result_.checkpoint.within(digest(bytes));
  }

  [[nodiscard]] TrialJob job() {
    settings_ = result_.settings;
    settings_.on_progress = [this, stage = "grid of " + shape_text(result_.plan)](double fraction) {
      progress_(stage, fraction);
    };
    return {result_.comm, problem_, result_.plan, settings_, result_.frames, trial_checkpoint()};
  }

  const Survey& attempt(GridPlan plan) {
    result_.seconds += result_.trial.earlier_seconds;
    result_.plan = std::move(plan);
    result_.settings = {tolerance_, result_.options.modes, !fixed_ || result_.trials > 0};
    ++result_.trials;
    result_.frames.discard();
    result_.frames = Frames(result_.comm, trial_checkpoint(), place_for_frames());
    result_.trial = run_or_restore_trial(job());
    return result_.trial.survey;
  }

  [[nodiscard]] double worst_error() const {
    const std::vector<GridReport>& reports = result_.trial.reports;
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
    return std::ranges::all_of(result_.plan, &AxisPlan::damped);
  }

  /// The next plan after a trial that blew up.
  [[nodiscard]] GridPlan steadied() {
    if (++blow_ups_ > 3 || (fixed_ && is_damped())) {
      throw NumericalError(
          fmt::format("on {} points, {}", shape_text(result_.plan), result_.trial.instability));
    }
    return is_damped() ? rescaled(result_.plan, 2.0) : damped(result_.plan);
  }

  void fit_box_to_points() {
    const std::vector<std::size_t>& points = result_.options.points;
    GridPlan plan = with_points(planner_.forecast(tolerance_), problem_.model, points);
    if (const std::string lack = shortage(plan); !lack.empty())
      throw InputError("grid.points: asks for " + lack);
    int reshapes = 0;
    while (result_.trials < most_trials) {
      const Survey& survey = attempt(plan);
      if (!result_.trial.instability.empty()) {
        plan = steadied();
        continue;
      }
      const double accuracy = std::max(tolerance_, 5.0 * (survey.estimate - survey.leak));
      // An error far above the forecast's says that the points are in the wrong places.
      const bool misshapen = survey.estimate > std::min(100.0 * tolerance_, 0.1) && reshapes < 2;
      if (!misshapen && !planner_.box_is_too_small(survey, accuracy)) break;
      if (!result_.settings.watch_transit) continue;
      reshapes += misshapen ? 1 : 0;
      plan = planner_.revise(plan, survey, std::min(accuracy / 5.0, 1e-3),
                             std::min(survey.estimate + 1e-14, 1e-2));
      for (std::size_t i = 0; i < plan.size(); ++i)
        plan[i].points = std::max(points[i], plan[i].least_checked_points());
    }
    if (!(worst_error() <= unresolved)) {
      throw NumericalError(fmt::format(
          "grid.points: {} points do not resolve the density: the L1 error is about {:.2g}",
          shape_text(result_.plan), worst_error()));
    }
  }

  void refine_to_tolerance() {
    const std::size_t d = problem_.model.dimension();
    double aim = tolerance_;
    GridPlan plan = planner_.forecast(aim);
    if (count_points(plan) > cheap_points.at(d - 1)) {
      aim = std::max(tolerance_, 1e-3);
      plan = rescaled(plan, std::min(std::pow(tolerance_ / aim, 0.125),
                                     std::pow(pilot_points.at(d - 1) / count_points(plan),
                                              1.0 / static_cast<double>(d))));
    }
    int extra_trials = 0;
    int stalls = 0;
    double best = INFINITY;
    while (result_.trials < most_trials) {
      require_room(plan);
      const Survey& survey = attempt(plan);
      if (!result_.trial.instability.empty()) {
        plan = steadied();
        continue;
      }
      const bool small_box = planner_.box_is_too_small(survey, tolerance_);
      if (worst_error() <= tolerance_ && !small_box &&
          (survey.quantity_error <= tolerance_ || ++extra_trials > 3))
        return;
      stalls = survey.estimate > std::max(0.7 * best, tolerance_) && (!small_box || best < 1e-7)
                   ? stalls + 1
                   : 0;
      best = small_box && survey.estimate > 1e-7 ? INFINITY : std::min(best, survey.estimate);
      // Near rounding level, more points only add to the error.
      if (stalls >= (survey.estimate < 1e-9 ? 1 : survey.estimate < 1e-7 ? 2 : 4)) break;
      // While the box or the shape is in doubt, stay with cheap grids.
      const bool in_doubt = survey.leak > 1e-3 || survey.estimate > 3e-2;
      aim = in_doubt ? std::max(0.4 * tolerance_, 1e-3) : 0.4 * tolerance_ / (1.0 + stalls);
      plan = planner_.revise(plan, survey, tolerance_, aim);
      if (in_doubt || stalls > 0) plan = damped(plan);
    }
    throw NumericalError(
        fmt::format("the grid does not resolve the density to grid.tolerance = {:g}: on {} points, "
                    "the last of {} "
                    "grids, the L1 error is still about {:.2g}",
                    tolerance_, shape_text(result_.plan), result_.trials, worst_error()));
  }

  Refinement& result_;
  const Problem& problem_;
  const Progress& progress_;
  Planner planner_;
  TrialSettings settings_;  ///< Those of the result, with the progress.
  bool fixed_;
  double tolerance_;
  int blow_ups_ = 0;
};

}  // namespace

bool Refinement::keeps_density() const {
  const auto times = static_cast<double>(problem.times.size());
  return options.keep_density.value_or(sizeof(double) * count_points(plan) * times <
                                       largest_default_density);
}

void Refinement::for_each_frame(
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

Refinement refine(const Communicator& comm, const Problem& problem, const GridOptions& options,
                  const Progress& progress, const Checkpoint& checkpoint) {
  check_request(problem, options);
  const Stopwatch watch;
  Refinement result{comm, problem, options, checkpoint};
  Refiner(result, progress).run();
  result.seconds += watch.seconds();
  return result;
}

GridPlan first_plan(const Problem& problem, const GridOptions& options) {
  check_request(problem, options);
  const Planner planner(problem);
  return with_points(planner.forecast(working_tolerance(planner, options)), problem.model,
                     options.points);
}

double memory_needed(const Problem& problem, const GridPlan& plan) {
  const Model& model = problem.model;
  // The masses and three more for the series; then each coefficient, as if it varied everywhere.
  double arrays = model.depends_on_time() ? 7.0 : 5.0;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    arrays += plan[i].damped ? 3.5 : 2.0;
    for (std::size_t j = 0; j < i; ++j) arrays += model.diffusion[i][j].is_zero() ? 0.0 : 1.5;
  }
  // An assembled operator and its factors or Krylov vectors.
  if (std::isinf(problem.times.back())) arrays += 250.0;
  double nodes = 0.0;
  for (const GridPlan& grid : {plan, companion(plan)}) {
    double padded = 1.0;
    for (const AxisPlan& axis : grid)
      padded *= static_cast<double>(axis.points) + 2.0 * Layout::padding;
    nodes += padded;
  }
  return sizeof(double) * arrays * nodes;
}

std::string shape_text(const GridPlan& plan) {
  std::string text;
  for (const AxisPlan& axis : plan)
    text += (text.empty() ? "" : " x ") + std::to_string(axis.points);
  return text;
}

}  // namespace fisherflow
