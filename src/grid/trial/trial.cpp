#include "grid/trial/trial.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "grid/operator/stencil.hpp"
#include "grid/trial/long_run.hpp"
#include "grid/trial/trial_bytes.hpp"

namespace fisherflow {
namespace {

class TrialRun {
 public:
  explicit TrialRun(const TrialJob& job)
      : problem_(job.problem),
        settings_(job.settings),
        frames_(job.frames),
        checkpoint_(job.checkpoint),
        grids_(job.comm, problem_, job.plan, budget()),
        inspector_(grids_, settings_.tolerance, budget().error) {
    frames_.set_shares(problem_.model, fine_.layout(), coarse_.layout());
  }

  Trial run() {
    const Survey& survey = inspector_.survey();
    trial_.mean_exit_time = std::nan("");
    if (settings_.start) grids_.take_over(*settings_.start);
    if (!restore()) observe_start();
    try {
      for (std::size_t output = trial_.reports.size(); output < problem_.times.size(); ++output) {
        if (!goal_ && checkpoint_.is_due(fine_.layout().comm())) save();
        observe(output);
        if (survey.leak > 0.5 && trial_.reports.back().summary.mass < 1e-3) break;
      }
      if (trial_.reports.size() == problem_.times.size() && std::isfinite(problem_.times.back())) {
        trial_.mean_exit_time = cheap_exit_time(grids_, survey, settings_.tolerance);
      }
    } catch (const NumericalError& error) {
      trial_.instability = error.what();
    }
    trial_.survey = inspector_.finish();
    trial_.seconds = seconds();
    return std::move(trial_);
  }

 private:
  [[nodiscard]] double horizon() const {
    const double last = *std::ranges::find_if(problem_.times.rbegin(), problem_.times.rend(),
                                              [](double t) { return std::isfinite(t); });
    return last > problem_.model.start ? last - problem_.model.start : 1.0;
  }

  [[nodiscard]] TimeBudget budget() const { return {0.05 * settings_.tolerance, horizon()}; }

  [[nodiscard]] double seconds() const { return trial_.earlier_seconds + watch_.seconds(); }

  [[nodiscard]] static std::vector<double> packed_masses(const GridSolver& solver) {
    std::vector<double> masses(solver.layout().owned().size());
    solver.layout().pack(solver.masses(), masses);
    return masses;
  }

  /// @throws Stopped afterwards, if the run is to stop.
  void save() {
    const Communicator& comm = fine_.layout().comm();
    const std::vector<double> fine = packed_masses(fine_);
    const std::vector<double> coarse = packed_masses(coarse_);
    checkpoint_.save(
        comm, trial_state_name,
        pack_bytes(frames_.save(), std::array{fine_.time(), coarse_.time()}, seconds(), goal_,
                   inspector_, trial_.reports),
        std::array{filled(grid_share("fine", problem_.model, fine_.layout()), fine),
                   filled(grid_share("coarse", problem_.model, coarse_.layout()), coarse)});
    trial_.has_saved = true;
    checkpoint_.stop_if_asked(comm);
  }

  bool restore() {
    const std::optional<std::string> saved = checkpoint_.find(trial_state_name);
    if (!saved) return false;
    std::string frames;
    std::array<double, 2> times{};
    unpack_bytes(*saved, frames, times, trial_.earlier_seconds, goal_, inspector_, trial_.reports);
    frames_.restore(frames);
    for (GridSolver* solver : {&fine_, &coarse_}) {
      const Layout& layout = solver->layout();
      const Block share = grid_share(solver == &fine_ ? "fine" : "coarse", problem_.model, layout);
      layout.unpack(checkpoint_.load(layout.comm(), trial_state_name, share), solver->masses());
      solver->restart(times.at(solver == &fine_ ? 0 : 1), budget());
    }
    trial_.has_saved = true;
    return true;
  }

  /// Moves both grids to `goal`, and looks at the density there unless that is the next output.
  void stride(double goal, double output_time) {
    goal_ = goal;
    const auto show = [&](double now) {
      if (settings_.on_progress) settings_.on_progress((now - problem_.model.start) / horizon());
    };
    while (!coarse_.advance_unless_due(goal, checkpoint_)) save();
    while (!fine_.advance_unless_due(goal, checkpoint_, show)) save();
    goal_.reset();
    if (goal != output_time) inspector_.glance();
  }

  /// Looks at the density each time that drift may have moved it by its own width.
  void travel(double to) {
    const Model& model = problem_.model;
    if (goal_) stride(*goal_, to);
    if (fine_.time() == to) return;
    if (!settings_.watch_transit || std::ranges::all_of(model.drift, &Expr::is_zero))
      return stride(to, to);
    for (const double stop : time_spans(model, fine_.time(), to)) {
      while (fine_.time() < stop) {
        const double left = stop - fine_.time();
        const double pause = std::max(2.0 / fine_.speed(), 5e-4 * horizon());
        stride(pause < 0.7 * left ? fine_.time() + pause : stop, to);
      }
    }
  }

  void keep_frame(std::size_t output, double error_factor) const {
    if (!settings_.on_frame && !frames_.are_wanted()) return;
    MassFrame frame{packed_masses(fine_), packed_masses(coarse_), error_factor};
    if (settings_.on_frame) settings_.on_frame(output, frame);
    frames_.add(output, std::move(frame));
  }

  void observe_start() {
    trial_.reports.push_back(inspector_.start());
    keep_frame(0, 1.0);
  }

  void observe(std::size_t output) {
    const double t = problem_.times[output];
    if (std::isfinite(t)) travel(t);
    Finding finding = std::isfinite(t) ? inspector_.inspect(t)
                                       : inspect_limit(grids_, inspector_, settings_, trial_);
    trial_.reports.push_back(std::move(finding.report));
    keep_frame(output, finding.error_factor);
  }

  const Problem& problem_;
  const TrialSettings& settings_;
  Frames& frames_;
  const Checkpoint& checkpoint_;
  Stopwatch watch_;
  GridPair grids_;
  GridSolver& fine_ = grids_.fine;
  GridSolver& coarse_ = grids_.coarse;
  Inspector inspector_;
  std::optional<double> goal_;  ///< Of the stride that is under way.
  Trial trial_;
};

}  // namespace

Trial run_trial(const TrialJob& job) {
  const FlushDenormals flush;
  return TrialRun(job).run();
}

}  // namespace fisherflow
