#include "grid/trial/trial.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "grid/mesh/cardinal.hpp"
#include "grid/mesh/compare.hpp"
#include "grid/exit.hpp"
#include "grid/operator/stencil.hpp"
#include "grid/trial/trial_bytes.hpp"

namespace fisherflow {
namespace {

/// Orders are taken well below the design's, so that an estimate errs on the high side.
double highest_order(const Layout& layout, const Model& model) {
  if (!jump_surfaces(model).empty()) return 1.5;
  int walled = 0;
  for (std::size_t i = 0; i < layout.dimension(); ++i)
    walled += layout.axis(i).has(is_wall) ? 1 : 0;
  return walled > 1 ? 3.0 : walled == 1 ? 4.0 : 5.5;  // Corners are often singular.
}

/// Once nearly all mass is absorbed, the survivors' moments are known only if both grids agree.
void judge_survivors(GridReport& fine, const GridReport& coarse) {
  Summary& summary = fine.summary;
  if (summary.mass > 100.0 * fine.error_estimate) return;
  if (std::abs(summary.mass - coarse.summary.mass) < 1e-3 * summary.mass &&
      fine.negative_mass < 1e-3 * summary.mass) {
    return;
  }
  std::ranges::fill(summary.moments.mean, std::nan(""));
  std::ranges::fill(summary.moments.covariance.values(), std::nan(""));
}

class TrialRun {
 public:
  explicit TrialRun(const TrialJob& job)
      : problem_(job.problem),
        settings_(job.settings),
        frames_(job.frames),
        checkpoint_(job.checkpoint),
        fine_(job.comm, problem_.model, job.plan, budget()),
        coarse_(job.comm, problem_.model, companion(job.plan), budget()),
        fine_gauge_(fine_, problem_),
        coarse_gauge_(coarse_, problem_),
        comparison_(fine_.layout(), coarse_.layout()),
        highest_order_(highest_order(fine_.layout(), problem_.model)),
        kinked_(!jump_surfaces(problem_.model).empty()) {
    const GridPlan& plan = job.plan;
    frames_.set_shares(problem_.model, fine_.layout(), coarse_.layout());
    ratio_ = std::pow(count_points(plan) / count_points(companion(plan)),
                      1.0 / static_cast<double>(plan.size()));
    survey_.roughness = survey_.fine_roughness = survey_.burden = zero_profiles(fine_.layout());
    survey_.tails.resize(plan.size());
    survey_.coarse_roughness = zero_profiles(coarse_.layout());
    for (std::size_t i = 0; i < plan.size(); ++i) survey_.axes.push_back(fine_.layout().axis(i));
  }

  Trial run() {
    trial_.mean_exit_time = std::nan("");
    if (!restore()) observe_start();
    try {
      for (std::size_t output = trial_.reports.size(); output < problem_.times.size(); ++output) {
        if (!goal_ && checkpoint_.is_due(fine_.layout().comm())) save();
        if (std::isinf(problem_.times[output])) {
          observe_limit(output);
        } else {
          travel(problem_.times[output]);
          observe(output, 0.0);
        }
        if (survey_.leak > 0.5 && trial_.reports.back().summary.mass < 1e-3) break;
      }
      if (exit_time_is_cheap() && trial_.reports.size() == problem_.times.size()) {
        note_exit_time(find_exit(fine_, fine_gauge_), find_exit(coarse_, coarse_gauge_));
      }
    } catch (const NumericalError& error) {
      trial_.instability = error.what();
    }
    // Where mass has passed needs points too, but what was too fine there has faded by the outputs.
    for (const Profiles& look : looks_) {
      raise_to(survey_.roughness, look, std::min(1.0, roughest_ / (total(look) + 1e-300)));
    }
    trial_.survey = std::move(survey_);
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
                   roughest_, looks_, survey_, trial_.reports),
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
    unpack_bytes(*saved, frames, times, trial_.earlier_seconds, goal_, roughest_, looks_, survey_,
                 trial_.reports);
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
    if (goal == output_time) return;
    raise_to(survey_.burden, magnitude_profiles(fine_.layout(), fine_.masses()), 1.0);
    looks_.push_back(roughness(fine_.layout(), fine_.masses()));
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
    const Layout& layout = fine_.layout();
    Measurement start = fine_gauge_.measure(fine_.time());
    start.report.summary = initial_summary(problem_);
    std::ranges::fill(start.report.absorbed, 0.0);
    if (problem_.model.initial.kind != InitialLaw::Kind::point) {
      const Field exact = sampled_start(layout, problem_.model);
      start.report.error_estimate =
          layout.comm().sum(local_distance(layout, exact, fine_.masses()));
    }
    raise_to(survey_.burden, start.magnitudes, 1.0);
    trial_.reports.push_back(std::move(start.report));
    keep_frame(0, 1.0);
    looks_.push_back(roughness(layout, fine_.masses()));
  }

  /// @param box_error  what is known, beside the leak, of the error that the box causes
  void observe(std::size_t output, double box_error) {
    const double t = problem_.times[output];
    Measurement fine = fine_gauge_.measure(t);
    const Measurement coarse = coarse_gauge_.measure(t);
    const Profiles rough = roughness(fine_.layout(), fine_.masses());
    const Profiles coarse_rough = roughness(coarse_.layout(), coarse_.masses());
    const double gain = total(coarse_rough) / (total(rough) + 1e-300);
    const double order = gain > 0.0 ? std::clamp(std::log(gain) / std::log(ratio_), 1.0, 8.0) : 8.0;
    const double factor =
        1.0 / (std::pow(ratio_, std::clamp(0.75 * order, 1.0, highest_order_)) - 1.0);

    double change = comparison_.distance(fine_.masses(), coarse_.masses());
    for (std::size_t k = 0; k < fine.report.absorbed.size(); ++k) {
      change += std::abs(fine.report.absorbed[k] - coarse.report.absorbed[k]);
    }
    // At a kink the error varies erratically with the grid, so two grids may agree by chance.
    const double estimate = std::max(factor * change, kinked_ ? total(rough) / 200.0 : 0.0);
    if (!(estimate <= survey_.estimate)) survey_.estimate = estimate;
    roughest_ = std::max(roughest_, total(rough));
    raise_to(survey_.coarse_roughness, coarse_rough, 1.0);
    raise_to(survey_.fine_roughness, rough, 1.0);
    raise_to(survey_.roughness, rough, 1.0);
    raise_to(survey_.burden, fine.magnitudes, 1.0);
    // Ripples leak too, but far less from the finer grid.
    const bool real = coarse.leak > 0.0 && fine.leak > 0.25 * coarse.leak;
    note_leak(
        t, box_error +
               (real || fine.leak > (estimate < 1e-2 ? 0.03 : 1.0) * estimate ? fine.leak : 0.0));
    fine.report.error_estimate = estimate + std::abs(fine.leak) + box_error + budget().error;
    reject_invalid_nodes(estimate);
    judge_quantities(fine, coarse, rough, factor);
    if (problem_.model.absorbs()) judge_survivors(fine.report, coarse.report);
    trial_.reports.push_back(std::move(fine.report));
    keep_frame(output, factor);
  }

  void note_leak(double t, double leak) {
    if (survey_.leak <= settings_.tolerance) survey_.leak_time = t;
    survey_.leak = std::max(survey_.leak, leak);
    survey_.leak_history += leak;
  }

  /// A variance or an expectation that the grid cannot vouch for becomes NaN.
  void judge_quantities(Measurement& fine, const Measurement& coarse, const Profiles& rough,
                        double factor) {
    const std::size_t d = survey_.axes.size();
    Summary& summary = fine.report.summary;
    const double worthless = std::max(1e-3, 3.0 * quantity_slack * fine.report.error_estimate);
    for (std::size_t q = 0; q < fine.quantities.size(); ++q) {
      const Quantity& quantity = fine.quantities[q];
      if (quantity.scale == 0.0) continue;
      const double error =
          factor * std::abs(quantity.value - coarse.quantities[q].value) / quantity.scale;
      const double tails = survey_.tails_of(quantity.shares);
      // Mend the larger fault first: ripples look like a tail, and a tail that is cut like an
      // error.
      if (error > tails)
        survey_.quantity_error = std::max(survey_.quantity_error, error / quantity_slack);
      if (error < 10.0 * tails) survey_.note_tails(quantity.shares, 1.0 / quantity_slack);
      raise_to(survey_.burden, quantity.shares, 1.0 / quantity_slack);
      if (tails < worthless) survey_.emphasise(rough, quantity.shares, fine.magnitudes);
      if (error + tails <= worthless) continue;
      if (q >= d) summary.expectations[q - d] = std::nan("");
      for (std::size_t j = 0; j < d && q < d; ++j) {
        summary.moments.covariance(q, j) = summary.moments.covariance(j, q) = std::nan("");
      }
      if (q < d && survey_.mean_is_in_doubt(fine.magnitudes[q], q, worthless))
        summary.moments.mean[q] = std::nan("");
    }
  }

  void reject_invalid_nodes(double estimate) {
    const Layout& layout = fine_.layout();
    std::array<double, 2> held{};
    std::pair<Index, double> worst{};
    double most = 0.0;
    for (const GridSolver* solver : {&fine_, &coarse_}) {
      if (solver->generator() == nullptr) continue;
      for (const auto& invalid : solver->generator()->invalid_nodes()) {
        const double mass = solver->masses()[solver->layout().address()(invalid.first)];
        held.at(solver == &fine_ ? 0 : 1) += mass;
        if (solver != &fine_ || mass <= most) continue;
        most = mass;
        worst = invalid;
      }
    }
    layout.comm().sum_in_place(held);
    const bool real = held[0] > 3.0 * estimate || std::abs(held[0] - held[1]) < 0.3 * held[0];
    if (held[0] < 0.25 * settings_.tolerance || !real) return;
    const double most_anywhere = layout.comm().max(most);
    layout.comm().agree([&] {
      if (most < most_anywhere) return;
      const Index& node = worst.first;
      const Matrix point = layout.points({node, {node[0] + 1, node[1] + 1, node[2] + 1}});
      problem_.model.reject_coefficients_at(worst.second, point.values());
    });
  }

  void observe_limit(std::size_t output) {
    if (!problem_.model.absorbs()) {
      settle(coarse_);
      observe(output, 3.0 * settle(fine_));
      if (settings_.modes > 0) find_modes(fine_.masses());
      return;
    }
    const Exit exit = find_exit(fine_, fine_gauge_);
    const Exit coarse = find_exit(coarse_, coarse_gauge_);
    fine_.masses().assign(exit.final_masses);
    coarse_.masses().assign(coarse.final_masses);
    raise_to(survey_.burden, exit.time_spent, 1.0);
    survey_.note_tails(exit.time_spent, 1.0 / quantity_slack);
    survey_.quantity_error = std::max(
        survey_.quantity_error, std::abs(coarse.mean_time / exit.mean_time - 1.0) / quantity_slack);
    observe(output, 0.0);
    if (settings_.modes > 0) find_modes(exit.occupation);
    note_exit_time(exit, coarse);
  }

  /// It takes a factorisation, so with a finite end it is sought only on small grids.
  [[nodiscard]] bool exit_time_is_cheap() const {
    const Layout& layout = fine_.layout();
    return problem_.model.absorbs() && !problem_.model.depends_on_time() &&
           std::isfinite(problem_.times.back()) &&
           (layout.dimension() == 1 ||
            (layout.dimension() == 2 && layout.whole().size() < 20'000)) &&
           survey_.estimate + survey_.leak < settings_.tolerance;
  }

  /// Paths that leave the box first have no known exit time.
  void note_exit_time(const Exit& exit, const Exit& coarse) {
    const double error =
        std::abs(coarse.mean_time / exit.mean_time - 1.0) + quantity_slack * std::abs(exit.lost);
    if (error < std::max(1e-4, 3.0 * quantity_slack * settings_.tolerance))
      trial_.mean_exit_time = exit.mean_time;
  }

  void find_modes(const Field& weight) {
    const Layout& layout = fine_.layout();
    trial_.modes = slowest_modes(fine_, settings_.modes, weight);
    const std::vector<Mode> coarse = slowest_modes(coarse_, settings_.modes, coarse_.masses());
    for (std::size_t k = 0; k < coarse.size(); ++k) {
      const Mode& mode = trial_.modes[k];
      const double error =
          (std::abs(mode.rate.real() - coarse[k].rate.real()) +
           std::abs(std::abs(mode.rate.imag()) - std::abs(coarse[k].rate.imag()))) /
          std::abs(mode.rate);
      Profiles shares = zero_profiles(layout);
      layout.owned().for_each([&](const Index& node) {
        const std::size_t at = layout.owned().place(node);
        const double share = std::abs(weight[layout.address()(node)]) *
                             std::norm(std::complex(mode.real[at], mode.imaginary[at]));
        for (std::size_t i = 0; i < shares.size(); ++i) shares[i][node[layout.slot(i)]] += share;
      });
      sum_profiles(layout, shares);
      raise_to(survey_.burden, shares, 1.0);
      survey_.quantity_error = std::max(survey_.quantity_error, error / quantity_slack);
      survey_.note_tails(shares, 1.0);
      if (error + survey_.tails_of(shares) > std::max(1e-3, 100.0 * settings_.tolerance))
        trial_.modes[k].rate = std::nan("");
    }
  }

  const Problem& problem_;
  const TrialSettings& settings_;
  Frames& frames_;
  const Checkpoint& checkpoint_;
  Stopwatch watch_;
  GridSolver fine_;
  GridSolver coarse_;
  Gauge fine_gauge_;
  Gauge coarse_gauge_;
  Comparison comparison_;
  double highest_order_;
  bool kinked_;
  double ratio_ = 1.0;
  double roughest_ = 0.0;
  std::optional<double> goal_;   ///< Of the stride that is under way.
  std::vector<Profiles> looks_;  ///< The roughness at the start and between the outputs.
  Survey survey_;
  Trial trial_;
};

}  // namespace

GridPlan companion(const GridPlan& plan) { return rescaled(plan, 0.75); }

Trial run_trial(const TrialJob& job) {
  const FlushDenormals flush;
  return TrialRun(job).run();
}

}  // namespace fisherflow
