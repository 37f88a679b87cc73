// Each trial solves on a grid, and again on one companion for each axis, which has larger cells and
// a shorter box on that axis alone. The changes in the prices estimate their errors, whether those
// come from the cells or from the box, and tell which axis to refine.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "finance/band.hpp"
#include "finance/rewriting/ceiling.hpp"
#include "finance/verdict.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/grid/outline.hpp"
#include "fisherflow/grid/solve.hpp"
#include "fisherflow/grid/stranded_mass.hpp"

namespace fisherflow {
namespace {

constexpr int most_trials = 12;

/// The first trial's L1 error of steps in time, over the tolerance; and its ceiling on the variance
/// over a whole life. Each later trial is twice as strict in both. The steps' errors are smooth and
/// mostly extrapolated away, so a volatility shows under a hundredth of them.
constexpr double first_step_error = 30.0;

constexpr double first_ceiling = 400.0;

/// Refinement expects errors to fall as this power of the cell, and shrinks one by a factor between
/// these two at a time.
constexpr double expected_order = 6.0;
constexpr double boldest_shrink = 0.6;
constexpr double mildest_shrink = 0.9;

/// The relative error that the forward may have on a grid that has not been checked.
constexpr double unchecked_forward = 0.05;

/// A mass that such a grid may put in the wrong place.
constexpr double unchecked_mass = 1e-3;

/// By dimension: the most points that thin tails may ask for, and the most of all.
constexpr std::array<double, 3> tail_points{2e3, 6e4, 4e5};
constexpr std::array<double, 3> most_points{1e5, 1e6, 2e7};

/// A volatility that is less sure than this is not reported, unless the tolerance allows it.
constexpr double useless_error = 1e-3;
constexpr double unresolved_error = 0.05;  ///< The same, with fixed points.

/// What one solve shows.
struct Pass {
  std::vector<GridLaw> laws{};
  std::vector<Smile> smiles{};
  std::vector<std::vector<Outline>> outlines{};  ///< By state, then time.
  StrandedMass stranded{};
};

class BandRefiner {
 public:
  BandRefiner(const PricingTask& task, Band& band)
      : task_(task),
        band_(band),
        expiries_(band.expiries(task.market)),
        model_(task.asset.model),
        problem_{model_, {model_.start}},
        tolerance_(task.options.tolerance) {
    for (const Expiry& expiry : expiries_) problem_.times.push_back(expiry.time);
    // First cells, in normal scores, at which a plain smile about meets the tolerance. Prices are
    // smoother in the other states than in the asset's.
    const double cell = 0.3 * std::pow(tolerance_ / 1e-5, 1.0 / 8.0);
    levels_.assign(model_.dimension(), {.cell = (model_.dimension() < 3 ? 1.1 : 1.5) * cell,
                                        .cut = std::min(0.1 * tolerance_, 1e-4)});
    levels_[task.asset.leading_state].cell = cell;
  }

  void run(Prices& prices) {
    std::string failure;
    try {
      survey();
      refine();
    } catch (const NumericalError& error) {
      failure = fmt::format("up to t = {:.6g}, {}", expiries_.back().time, error.what());
    }
    if (!verdicts_.empty()) report(prices, failure);
    if (prices.failure.empty()) prices.failure = failure;
  }

 private:
  [[nodiscard]] bool is_fixed() const { return !task_.options.points.empty(); }

  /// Two cheap solves find where the mass goes.
  void survey() {
    band_.budget = {1e-7, expiries_.back().life, 1e-3};
    band_.ceiling = first_ceiling / expiries_.back().life;
    GridPlan plan = pilot_plan(problem_);
    for (const AxisPlan& axis : plan) damped_.push_back(axis.damped);
    // A shear turns noise into drift.
    if (task_.is_sheared) damped_[task_.asset.leading_state] = true;
    const Pass pilot = solve_steadily(plan);
    outlines_ = pilot.outlines;
    for (std::size_t i = 0; i < plan.size(); ++i)
      plan[i] = lay(i, {.cell = 1.3 * levels_[i].cell, .cut = levels_[i].cut}, true);
    const Pass pass = solve_steadily(plan);
    reject_stranded(pass, pilot, unchecked_mass);
    outlines_ = pass.outlines;
    for (std::size_t e = 0; e < expiries_.size(); ++e)
      check_forward(e, pass.smiles[e], unchecked_forward);
  }

  void refine() {
    for (int trial = 1;; ++trial) {
      const double worst = attempt(trial);
      if (worst <= 1.0 || (is_fixed() && trial == 2)) return;
      if (trial == most_trials) {
        throw NumericalError(
            fmt::format("{} grids have not met grid.tolerance = {:g}; the last had {} points",
                        trial, tolerance_, shape(band_.plan)));
      }
      // Near the goal the shape stays, so that smaller cells are sure to help.
      if (trial < 4 || worst > 30.0) outlines_ = fine_.outlines;
      if (!is_fixed()) raise_levels();
    }
  }

  /// @return the largest ratio of an error to what is allowed
  double attempt(int trial) {
    GridPlan plan;
    for (std::size_t i = 0; i < levels_.size(); ++i) plan.push_back(fit_level(i));
    require_room(plan);
    follows_tails_ &=
        count_points(plan) < tail_points.at(plan.size() - 1) && trial < most_trials - 3;
    const double life = expiries_.back().life;
    band_.budget = {series_error(), life, std::ldexp(first_step_error * tolerance_, 1 - trial)};
    band_.ceiling = std::ldexp(first_ceiling / life, trial - 1);
    Pass fine = solve_steadily(plan);
    std::vector<Pass> companions;
    for (std::size_t i = 0; i < plan.size(); ++i) {
      GridPlan coarse = plan;
      coarse[i] = lay(
          i, {companion_cell * levels_[i].cell, companion_cut * levels_[i].cut, companion_extent},
          false);
      companions.push_back(solve_steadily(coarse, false));
    }
    reject_stranded(fine, companions[task_.asset.leading_state], tolerance_);
    band_.plan = plan;
    fine_ = std::move(fine);
    return judge(companions);
  }

  /// @throws InputError if over `least` of the mass has reached a place where a formula is
  /// undefined.
  void reject_stranded(const Pass& pass, const Pass& other, double least) const {
    if (pass.stranded.mass > least && pass.stranded.agrees_with(other.stranded))
      model_.reject_coefficients_at(pass.stranded.time, pass.stranded.point);
  }

  /// A series that is cut short errs most in the tails, so it must be good to the least price.
  [[nodiscard]] double series_error() const {
    return std::max(1e-15, 0.1 * tolerance_ * least_vega_);
  }

  [[nodiscard]] AxisPlan lay(std::size_t state, const AxisLevel& level, bool checked) const {
    AxisPlan axis = outlined_axis(model_, state, outlines_[state], level);
    axis.points =
        std::max(axis.points, checked ? axis.least_checked_points() : axis.least_points());
    axis.damped = damped_[state];
    return axis;
  }

  /// Lays an axis, and makes its level say what cell it got.
  AxisPlan fit_level(std::size_t state) {
    AxisLevel& level = levels_[state];
    AxisPlan axis = lay(state, level, true);
    if (is_fixed()) axis.points = task_.options.points[state];
    if (axis.points < axis.least_checked_points()) {
      throw InputError(fmt::format("grid.points: {} needs at least {} points, not {}",
                                   model_.state[state], axis.least_checked_points(), axis.points));
    }
    const std::size_t wanted = outlined_axis(model_, state, outlines_[state], level).points;
    level.cell *= static_cast<double>(wanted) / static_cast<double>(axis.points);
    return axis;
  }

  static std::string shape(const GridPlan& plan) {
    std::vector<std::size_t> points;
    for (const AxisPlan& axis : plan) points.push_back(axis.points);
    return fmt::format("{}", fmt::join(points, " x "));
  }

  void require_room(const GridPlan& plan) const {
    const double bytes = plan_memory(problem_, plan);
    const bool fits = bytes <= task_.options.memory.value_or(INFINITY);
    if (fits && (is_fixed() || count_points(plan) <= most_points.at(plan.size() - 1))) return;
    throw NumericalError(fmt::format("grid.tolerance = {:g} needs {} points and {:.3g} GB, or more",
                                     tolerance_, shape(plan), bytes / 1e9));
  }

  /// Damps a grid that blows up.
  Pass solve_steadily(GridPlan& plan, bool outlined = true) {
    try {
      return solve(plan, outlined);
    } catch (const NumericalError&) {
      if (std::ranges::all_of(plan, &AxisPlan::damped)) throw;
    }
    damped_.assign(plan.size(), true);
    for (AxisPlan& axis : plan) axis.damped = true;
    return solve(plan, outlined);
  }

  /// A companion is not `outlined`, and is cruder in time and in its ceiling too.
  Pass solve(const GridPlan& plan, bool outlined) {
    TimeBudget budget = band_.budget;
    if (!outlined) budget.step_error *= 4.0;
    const Model model =
        under_ceiling(task_.asset, (outlined ? 1.0 : 0.5) * band_.ceiling, budget.horizon);
    GridSolver solver(task_.comm, model, plan, budget);
    if (const StrandedMass start = stranded_mass(solver); start.mass > 0.5)
      model_.reject_coefficients_at(start.time, start.point);
    const std::string stage = "prices on " + shape(plan);
    const auto advance = [&](double t) {
      solver.advance_to(t, [&](double now) {
        task_.progress(stage, (now - model_.start) / band_.budget.horizon);
      });
    };
    Pass pass;
    pass.outlines.resize(plan.size());
    const auto keep = [&](std::vector<Outline> outlines) {
      for (std::size_t i = 0; i < plan.size(); ++i)
        pass.outlines[i].push_back(std::move(outlines[i]));
    };
    if (outlined) {
      // The box must also hold the way to the first maturity, though no detail of it matters.
      advance(model_.start + expiries_[0].life / 4.0);
      std::vector<Outline> early = outlines_of(solver);
      for (Outline& outline : early) outline.slack = 3.0;
      keep(std::move(early));
      least_vega_ = 1.0;
    }
    for (const Expiry& expiry : expiries_) {
      advance(expiry.time);
      const GridLaw& law = pass.laws.emplace_back(solver, task_.asset);
      const Smile& smile = pass.smiles.emplace_back(task_.market, task_.asset, expiry, law);
      if (outlined) keep(aimed(outlines_of(solver), law, smile, expiry));
    }
    pass.stranded = stranded_mass(solver);
    return pass;
  }

  /// Tells the outlines how far the strikes reach.
  std::vector<Outline> aimed(std::vector<Outline> outlines, const GridLaw& law, const Smile& smile,
                             const Expiry& expiry) {
    Outline& leading = outlines[task_.asset.leading_state];
    std::array reach{1.0, 1.0};
    for (std::size_t k = 0; k < expiry.quotes.size(); ++k) {
      const double score = leading.score_at(law.locate(smile.option(k).strike).first);
      double& side = reach.at(score < 0.0 ? 0 : 1);
      side = std::max(side, std::min(std::abs(score), depth_of(smile, k, follows_tails_)));
    }
    const double deepest = std::ranges::max(reach);
    least_vega_ =
        std::min(least_vega_, 0.4 * std::sqrt(expiry.life) * std::exp(-deepest * deepest / 2.0));
    // Mass that leaves by any other side is lost to every price.
    const double least = std::min(deepest, 3.0);
    for (Outline& outline : outlines) outline.depth = {least, least};
    leading.depth = {std::max(reach[0], least), std::max(reach[1], least)};
    leading.probed = reach;
    return outlines;
  }

  double judge(const std::vector<Pass>& companions) {
    verdicts_.clear();
    discount_errors_.clear();
    excess_.assign(companions.size(), 0.0);
    double worst = 0.0;
    for (std::size_t e = 0; e < expiries_.size(); ++e) {
      std::vector<Smile> coarse;
      for (const Pass& companion : companions) coarse.push_back(companion.smiles[e]);
      const SmileCheck check{fine_.laws[e], fine_.smiles[e], coarse, tolerance_, follows_tails_};
      // To blame the user's drift takes a wide margin.
      check_forward(e, check.smile, 10.0 * check.forward_change() + tolerance_);
      discount_errors_.push_back(3.0 * check.discount_change());
      for (std::size_t k = 0; k < expiries_[e].quotes.size(); ++k) {
        const Verdict& verdict = verdicts_.emplace_back(check.verdict(k));
        if (std::isnan(verdict.error())) {
          verdicts_.clear();
          throw NumericalError("the prices are not finite");
        }
        worst = std::max(worst, verdict.error() / verdict.allowed);
        for (std::size_t i = 0; i < excess_.size(); ++i)
          excess_[i] = std::max(excess_[i], verdict.errors.at(i) / verdict.allowed);
      }
    }
    return worst;
  }

  void check_forward(std::size_t e, const Smile& smile, double error) const {
    if (task_.asset.is_fair) return;
    if (std::abs(smile.forward_gap()) > allowed_gap(expiries_[e]) + error)
      reject_forward(task_.market, task_.asset, expiries_[e], smile.forward(), smile.forward_gap());
  }

  void raise_levels() {
    const double aim = 0.8 / static_cast<double>(levels_.size());
    for (std::size_t i = 0; i < levels_.size(); ++i) {
      if (excess_[i] < 0.02 * aim && !has_eased_) levels_[i].cell *= 1.3;
      // An axis that is far too coarse spoils what the others show.
      if (excess_[i] <= aim || excess_[i] < 1e-2 * std::ranges::max(excess_)) continue;
      const double factor = std::clamp(std::pow(aim / excess_[i], 1.0 / expected_order),
                                       boldest_shrink, mildest_shrink);
      levels_[i].cell *= factor;
      levels_[i].cut = std::max(levels_[i].cut * std::pow(factor, 8), 1e-14);
    }
    has_eased_ = true;
  }

  /// Without what is too unsure to be of use.
  [[nodiscard]] QuotePrice vouched(const Verdict& verdict) const {
    const double useless = is_fixed() ? unresolved_error : std::max(useless_error, tolerance_);
    if (verdict.error() > verdict.allowed * useless / tolerance_) return {};
    QuotePrice price = verdict.price;
    price.error = verdict.error() / verdict.vega;
    if (!(price.error <= useless)) price.implied_vol = price.error = not_given;
    return price;
  }

  void report(Prices& prices, std::string& failure) {
    band_.by_put.clear();
    auto verdict = verdicts_.begin();
    for (std::size_t e = 0; e < expiries_.size(); ++e) {
      for (const std::size_t q : expiries_[e].quotes) {
        band_.by_put.push_back(static_cast<char>(verdict->by_put));
        prices.quotes[q] = vouched(*verdict++);
        if (std::isnan(prices.quotes[q].call) && failure.empty())
          failure =
              fmt::format("grid.points: {} points do not resolve the prices", shape(band_.plan));
      }
      const Smile& smile = fine_.smiles[e];
      if (task_.is_final) prices.expiries[band_.first + e] = smile.tabulate(fine_.laws[e]);
      if (failure.empty())
        failure =
            discount_mismatch(task_.market, expiries_[e], smile.discount(), discount_errors_[e]);
    }
    prices.size = std::max(prices.size, static_cast<std::size_t>(count_points(band_.plan)));
  }

  const PricingTask& task_;
  Band& band_;
  std::span<const Expiry> expiries_;
  const Model& model_;
  Problem problem_;
  double tolerance_;

  std::vector<AxisLevel> levels_;
  std::vector<bool> damped_;
  std::vector<std::vector<Outline>> outlines_;
  double least_vega_ = 1.0;  ///< Relative to the forward.
  bool has_eased_ = false;   ///< An axis that is finer than it need be is eased once.
  bool follows_tails_ = task_.is_final;

  // Of the last trial.
  Pass fine_;
  std::vector<Verdict> verdicts_;
  std::vector<double> excess_;  ///< By axis, the largest error over what is allowed.
  std::vector<double> discount_errors_;
};

}  // namespace

void refine_band(const PricingTask& task, Band& band, Prices& prices) {
  BandRefiner(task, band).run(prices);
}

}  // namespace fisherflow
