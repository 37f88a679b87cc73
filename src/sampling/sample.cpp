#include "fisherflow/sampling/sample.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "fisherflow/core/bytes.hpp"
#include "fisherflow/core/digest.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/core/task_pool.hpp"
#include "sampling/bias.hpp"
#include "sampling/simulation.hpp"
#include "sampling/unseen.hpp"

namespace fisherflow {
namespace {

/// Paths are summed in tasks of this many, and tasks in order, so that no sum depends on the ranks.
constexpr std::size_t task_paths = 1024;

/// A split step costs about three plain ones, which would divide the bias by nine. It is tried
/// where the bias is so many times its limit.
constexpr double splitting_gain = 9.0;
constexpr double splitting_excess = 50.0;

/// Shortens the steps until they are good enough, and runs all paths with them.
class Sampler {
 public:
  Sampler(const Communicator& comm, const Problem& problem, const SampleOptions& options,
          const Progress& progress, Checkpoint checkpoint)
      : comm_(comm),
        problem_(problem),
        options_(options),
        progress_(progress),
        checkpoint_(std::move(checkpoint)),
        simulation_(problem, options.seed, options.step) {}

  SampleResult run() {
    std::optional<Tally> tally;
    while (!tally) {
      respect_step_limit();
      tally = attempt();
    }
    SampleResult result{.failure = failure_, .steps = simulation_.schedule().steps()};
    for (std::size_t time = 0; time < simulation_.times(); ++time) {
      result.reports.push_back(report(*tally, time));
    }
    return result;
  }

  /// What earlier runs spent on the work that this one has taken over.
  [[nodiscard]] double earlier_seconds() const { return earlier_seconds_; }

 private:
  /// The sums of all paths; or nothing, after a change to the schedule. The long steps run beside
  /// the short ones only until the bias is settled.
  std::optional<Tally> attempt() {
    Tally tally = simulation_.empty_tally();
    tally.lost = simulation_.find_centres();
    bool compare = simulation_.schedule().cuts > 1;
    while (!tally.lost && tally.paths < options_.paths) {
      const std::size_t goal = compare ? std::max(2 * tally.paths, 2 * task_paths) : options_.paths;
      extend(tally, std::min(goal, options_.paths), compare);
      if (tally.lost || !compare) continue;
      const BiasVerdict verdict = judge_bias(simulation_, tally, options_.paths);
      if (verdict.excess > 0.0) {
        reduce_bias(verdict);
        return std::nullopt;
      }
      // Few paths can miss the rare events in which the two steps differ.
      compare = !verdict.settled || 16 * tally.paths < options_.paths;
    }
    if (!tally.lost) return tally;
    unsplit_.reset();
    recover(*tally.lost);
    return std::nullopt;
  }

  /// Tells one call of `extend` from all that would give another tally.
  [[nodiscard]] std::string stage_name(std::size_t goal, bool compare) const {
    std::string bytes = pack_bytes(stages_, goal, compare, simulation_.schedule().cuts);
    for (const Segment& segment : simulation_.schedule().segments) {
      bytes += pack_bytes(segment.end, segment.steps);
    }
    if (simulation_.schedule().splits) bytes += "split";
    return digest(bytes);
  }

  /// Adds paths up to number `goal`, and takes over what earlier runs have done of that.
  void extend(Tally& tally, std::size_t goal, bool compare) {
    ++stages_;
    const Checkpoint stage = checkpoint_.within(stage_name(goal, compare));
    const Stopwatch watch;
    double earlier = 0.0;
    const auto state = [&] { return pack_bytes(earlier + watch.seconds(), tally.to_bytes()); };
    const auto restore = [&](const char* name) {
      const std::optional<std::string> saved = stage.find(name);
      if (!saved) return false;
      std::string sums;
      unpack_bytes(*saved, earlier, sums);
      earlier_seconds_ += earlier;
      tally = simulation_.empty_tally();
      tally.add(sums);
      return true;
    };
    if (restore("whole")) return;
    restore("so far");
    add_paths(tally, goal, compare, [&] { stage.offer(comm_, "so far", state); });
    if (comm_.rank() == 0) stage.keep("whole", state());
  }

  /// Works in waves, which bound the memory and the wait for a checkpoint.
  void add_paths(Tally& tally, std::size_t goal, bool compare,
                 const std::function<void()>& after_wave) {
    const auto ranks = static_cast<std::size_t>(comm_.size());
    const std::size_t steps = simulation_.schedule().steps();
    const std::size_t tasks_each = std::clamp<std::size_t>(16384 / (steps + 1), 1, 32);
    const std::string stage = fmt::format("paths of {} steps", steps);
    while (tally.paths < goal && !tally.lost) {
      progress_(stage, static_cast<double>(tally.paths) / static_cast<double>(options_.paths));
      const std::size_t begin = tally.paths;
      const std::size_t tasks = std::min(ranks * tasks_each, (goal - begin - 1) / task_paths + 1);
      const auto task = [&](std::size_t number) {
        const std::size_t first = begin + number * task_paths;
        return simulation_.run(first, std::min(task_paths, goal - first), compare).to_bytes();
      };
      for (const std::string& bytes : share_tasks(comm_, std::vector(tasks, 1.0), task))
        tally.add(bytes);
      after_wave();
    }
  }

  /// Where steps are far too long, the cause is often the drift alone, as under an oscillation with
  /// little noise. Split steps are then tried, and kept if they remove most of the bias.
  void reduce_bias(const BiasVerdict& verdict) {
    Schedule& schedule = simulation_.schedule();
    const std::optional<BiasVerdict> unsplit = std::exchange(unsplit_, std::nullopt);
    if (unsplit && verdict.excess > unsplit->excess / splitting_gain) {
      schedule.splits = false;
      shorten_steps(*unsplit);
    } else if (schedule.may_split && !schedule.splits && verdict.excess > splitting_excess) {
      schedule.splits = true;
      unsplit_ = verdict;
    } else {
      shorten_steps(verdict);
    }
  }

  /// Shortens the longest steps before the last biased output, since they are the likeliest cause
  /// and the cheapest to shorten; or all of those steps, if that did not help the last time.
  void shorten_steps(const BiasVerdict& verdict) {
    const double least = simulation_.schedule().cuts == 2 ? 1.3 : 2.0;
    const double most = simulation_.schedule().splits ? 2.0 : 4.0;
    const double factor = std::clamp(1.2 * std::sqrt(verdict.excess), least, most);
    const bool stalled = verdict.excess > 0.8 * std::exchange(last_excess_, verdict.excess);
    std::vector<Segment>& segments = simulation_.schedule().segments;
    const std::span suspects(segments.begin(), std::ranges::upper_bound(segments, verdict.last_time,
                                                                        {}, &Segment::output));
    double longest = 0.0;
    for (const Segment& segment : suspects) longest = std::max(longest, segment.long_step());
    for (Segment& segment : suspects) {
      refine(segment, stalled ? factor : std::max(1.0, factor * segment.long_step() / longest));
    }
    if (simulation_.schedule().steps() > max_steps_per_path) give_up_on_steps(verdict.first_time);
  }

  /// A path is lost to steps that are too long, or to the equation itself.
  void recover(const LostPath& lost) {
    if (const std::optional<double> time = simulation_.explosion_time(lost)) {
      const auto output = std::ranges::lower_bound(problem_.times, *time) - problem_.times.begin();
      stop_before(static_cast<std::size_t>(output),
                  fmt::format("the SDE explodes: path {} leaves every bound near t = {:.4g}",
                              lost.path, *time));
      return;
    }
    std::vector<Segment>& segments = simulation_.schedule().segments;
    const Segment blamed = segments[lost.segment];
    // Later segments that are just like it would each lose a path in their turn.
    for (Segment& later : std::span(segments).subspan(lost.segment + 1)) {
      if (later.long_step() < 4.0 * blamed.long_step()) {
        refine(later, std::max(1.0, 2.0 * later.long_step() / blamed.long_step()));
      }
    }
    // The instability may have begun earlier, so steps may only triple from each segment to the one
    // before it.
    double longest = blamed.long_step() / 3.0;
    for (std::size_t s = lost.segment + 1; s-- > 0; longest *= 3.0) {
      refine(segments[s], std::max(1.0, segments[s].long_step() / longest));
    }
  }

  void respect_step_limit() {
    std::size_t steps = 0;
    for (const Segment& segment : simulation_.schedule().segments) {
      steps += segment.steps * simulation_.schedule().cuts;
      if (steps > max_steps_per_path) {
        give_up_on_steps(segment.output);
        return;
      }
    }
  }

  void give_up_on_steps(std::size_t output) {
    stop_before(output,
                fmt::format("paths would need over {} steps each to reach t = {:.6g} without "
                            "bias; the SDE is too stiff there, or close to exploding",
                            max_steps_per_path, problem_.times[output]));
  }

  /// Keeps the output times before `output`.
  void stop_before(std::size_t output, std::string cause) {
    std::erase_if(simulation_.schedule().segments,
                  [output](const Segment& segment) { return segment.output >= output; });
    failure_ = std::move(cause);
  }

  [[nodiscard]] SampleReport report(const Tally& tally, std::size_t time) const {
    const Outputs& outputs = simulation_.outputs();
    const auto count = static_cast<double>(tally.paths);
    std::vector<double> values = simulation_.estimate(tally, time);
    std::vector<double> errors = simulation_.error_factors(tally, time);
    const std::vector<double> start = simulation_.estimate(tally, 0);
    const double mass = values[Outputs::mass];
    for (std::size_t k = 0; k < errors.size(); ++k) {
      if (std::isnan(values[k])) errors[k] = std::numeric_limits<double>::quiet_NaN();
      if (!std::isfinite(errors[k])) {
        values[k] = std::numeric_limits<double>::quiet_NaN();
        continue;
      }
      errors[k] *= tally.terms.deviation(time, k, count) / std::sqrt(count);
      if (outputs.is_moment(k)) errors[k] /= mass;
      // Paths may agree far better than their steps are checked.
      if (errors[k] > 0.0)
        errors[k] = std::max(errors[k], negligible_bias_share * std::abs(values[k] - start[k]));
      // An event that no path has met, or that all have, is as unsure as if one had differed.
      if (errors[k] == 0.0 && time > 0 && outputs.is_probability(k)) errors[k] = 1.0 / count;
    }
    SampleReport found{outputs.unpack(problem_.times[time], values),
                       outputs.unpack(problem_.times[time], errors)};
    doubt_unreached_payoffs(found, time, count);
    return found;
  }

  /// Gives an expectation on which all paths agree the error that one other path would make.
  void doubt_unreached_payoffs(SampleReport& found, std::size_t time, double paths) const {
    const Summary& summary = found.estimate.summary;
    for (std::size_t e = 0; e < summary.expectations.size(); ++e) {
      double& error = found.standard_error.summary.expectations[e];
      const Expr& formula = problem_.expectations[e].formula.expr;
      if (error > 0.0 || !formula.depends_on_variables()) continue;
      error = unseen_size(formula, summary.time, summary.expectations[e],
                          simulation_.rough_moments(time), problem_.model.domain) /
              paths;
    }
  }

  const Communicator& comm_;
  const Problem& problem_;
  const SampleOptions& options_;
  const Progress& progress_;
  Checkpoint checkpoint_;
  Simulation simulation_;
  std::size_t stages_ = 0;
  double earlier_seconds_ = 0.0;
  double last_excess_ = std::numeric_limits<double>::infinity();
  std::optional<BiasVerdict>
      unsplit_;  ///< The verdict before split steps, while they are on trial.
  std::string failure_;
};

/// The same model, up to a time by which every path has left if the mass goes on falling at its
/// last rate. Nothing if that time is far beyond the end.
std::optional<Problem> until_all_leave(const Problem& problem, const SampleResult& result,
                                       std::size_t paths) {
  constexpr double most_horizons = 20.0;
  if (problem.model.depends_on_time() || !result.failure.empty()) return std::nullopt;
  const Summary& last = result.reports.back().estimate.summary;
  const Summary& earlier = result.reports[(result.reports.size() - 1) / 2].estimate.summary;
  const double rate = std::log(earlier.mass / last.mass) / (last.time - earlier.time);
  const double more = std::log(1e4 * static_cast<double>(paths) * last.mass) / rate;
  if (!(more > 0.0 && more < most_horizons * (last.time - problem.model.start)))
    return std::nullopt;
  return Problem{problem.model, {problem.model.start, last.time + more}};
}

void find_exit_time(const Communicator& comm, const Problem& problem, const SampleOptions& options,
                    const Progress& progress, const Checkpoint& checkpoint, SampleResult& result) {
  SampleReport last = result.reports.back();
  if (last.estimate.summary.mass > 0.0) {
    const std::optional<Problem> longer = until_all_leave(problem, result, options.paths);
    if (longer) {
      Sampler sampler(comm, *longer, options, progress, checkpoint);
      last = sampler.run().reports.back();
      result.compute_seconds += sampler.earlier_seconds();
    }
  }
  if (last.estimate.summary.mass > 0.0) return;
  result.mean_exit_time = last.estimate.time_inside;
  result.mean_exit_time_error = last.standard_error.time_inside;
}

void check(const Problem& problem, const SampleOptions& options) {
  const double horizon = problem.times.back() - problem.model.start;
  if (std::isinf(horizon)) {
    throw InputError("time.end: paths need a finite end; \"solve\" finds the stationary density");
  }
  if (options.paths < min_paths || options.paths > max_paths) {
    throw InputError(fmt::format("sample.paths: {} is not between {} and {}", options.paths,
                                 min_paths, max_paths));
  }
  if (options.step && !(*options.step * max_steps_per_path >= horizon)) {
    throw InputError(fmt::format("sample.step: {:g} is too short; a path may take {} steps",
                                 *options.step, max_steps_per_path));
  }
}

}  // namespace

SampleResult sample_paths(const Communicator& comm, const Problem& problem,
                          const SampleOptions& options, const Progress& progress,
                          const Checkpoint& checkpoint) {
  check(problem, options);
  const Stopwatch stopwatch;
  Sampler sampler(comm, problem, options, progress, checkpoint.within("outputs"));
  SampleResult result = sampler.run();
  result.compute_seconds = sampler.earlier_seconds();
  if (problem.model.absorbs()) {
    find_exit_time(comm, problem, options, progress, checkpoint.within("exit time"), result);
  }
  result.compute_seconds += comm.max(stopwatch.seconds());
  return result;
}

}  // namespace fisherflow
