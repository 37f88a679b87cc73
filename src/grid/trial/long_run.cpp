#include "grid/trial/long_run.hpp"

#include <algorithm>
#include <cmath>

#include "grid/limit/occupation.hpp"
#include "grid/mesh/cardinal.hpp"
#include "grid/trial/dead_ends.hpp"
#include "grid/trial/outside.hpp"

namespace fisherflow {
namespace {

Profiles scaled(Profiles profiles, double factor) {
  for (std::vector<double>& profile : profiles) {
    for (double& value : profile) value *= factor;
  }
  return profiles;
}

constexpr double forever = INFINITY;

/// What becomes of the initial law under absorption.
struct Exit {
  Field occupation;
  Field final_masses;
  Profiles time_spent{};  ///< The marginals of the occupation, as fractions of the mean time.
  double mean_time = 0.0;
  double lost = 0.0;  ///< The mass that leaves through far ends.
};

Exit find_exit(GridSolver& solver, Gauge& gauge) {
  const Layout& layout = solver.layout();
  solver.masses() = initial_masses(layout, solver.model(), 1e-10);
  Exit exit{occupation(solver), layout.make_field()};
  exit.final_masses.assign(solver.masses());
  if (Generator* generator = solver.generator()) {
    generator->apply(exit.occupation, exit.final_masses, {.keep = 1.0});
  }
  layout.owned().for_each([&](const Index& node) {
    if (!layout.is_sink(node)) exit.final_masses[layout.address()(node)] = 0.0;
  });
  const std::vector<double> absorbed = absorbed_by_side(layout, exit.final_masses);
  exit.lost = 1.0 - total(absorbed);
  solver.masses().assign(exit.occupation);
  const Measurement seen = gauge.measure(solver.time());
  exit.mean_time = seen.report.summary.mass;
  exit.time_spent = scaled(seen.magnitudes, 1.0 / exit.mean_time);
  return exit;
}

/// Paths that leave the box first, or come near its ends, have no known exit time.
double checked_time(const Exit& exit, const Exit& coarse, const Survey& survey, double tolerance) {
  const double error = std::abs(coarse.mean_time / exit.mean_time - 1.0) +
                       quantity_slack * std::abs(exit.lost) + survey.tails_of(exit.time_spent);
  return error < std::max(1e-4, 3.0 * quantity_slack * tolerance) ? exit.mean_time : std::nan("");
}

/// The part of the mass that leaves the box which is sure never to come back. It is known only for
/// one state.
double escaping_part(const GridSolver& solver) {
  const Layout& layout = solver.layout();
  if (layout.dimension() > 1 || !solver.model().killing.is_zero()) return 0.0;
  const bool has_invalid =
      solver.generator() != nullptr && !solver.generator()->invalid_nodes().empty();
  double back = layout.comm().max(has_invalid ? 1.0 : 0.0);
  if (!layout.axis(0).has(has_sink)) back = 1.0;
  for (const int side : {0, 1}) {
    if (layout.axis(0).end(side) == End::far)
      back = std::max(back, return_probability(solver.model(), layout.axis(0), side));
  }
  return layout.axis(0).end(0) == End::far || layout.axis(0).end(1) == End::far ? 1.0 - back : 0.0;
}

/// For one state, the stationary mass that the box leaves out.
double note_mass_outside(const GridSolver& solver, Survey& survey) {
  const Axis& axis = solver.layout().axis(0);
  const std::vector<double> masses = magnitude_profiles(solver.layout(), solver.masses())[0];
  const auto peak = static_cast<int>(std::ranges::max_element(masses) - masses.begin());
  double sum = 0.0;
  for (const int side : {0, 1}) {
    const double mass = std::min(
        1.0, masses[peak] / axis.weight(peak) * mass_outside(solver.model(), axis, side, peak));
    survey.tails[0].at(side) = std::max(survey.tails[0].at(side), mass / leak_share);
    sum += mass;
  }
  return sum;
}

/// With one state, a relative error at a node shifts mass between its two sides, however little
/// the node itself holds. So a barrier between two wells needs points too.
void note_barriers(GridSolver& solver, Survey& survey) {
  constexpr double weight = 0.2;  // Leaves a single well's roughness about as it is.
  const std::vector<double> masses = magnitude_profiles(solver.layout(), solver.masses())[0];
  const std::vector<double> rough = roughness(solver.layout(), solver.masses())[0];
  const double all = total(masses);
  double below = 0.0;
  for (std::size_t k = 0; k < masses.size(); below += masses[k++]) {
    const double relative = std::min(rough[k] / (masses[k] + 1e-300), 256.0);
    survey.roughness[0][k] =
        std::max(survey.roughness[0][k], weight * relative * below * (all - below - masses[k]));
  }
}

/// A rate that the grid cannot vouch for becomes NaN.
std::vector<Mode> judged_modes(std::vector<Mode> modes, const std::vector<Mode>& coarse,
                               const Layout& layout, Field& weight, const TrialSettings& settings,
                               Survey& survey) {
  const Profiles weights = magnitude_profiles(layout, weight);
  const Profiles magnitudes = scaled(weights, 1.0 / total(weights[0]));
  const Profiles rough = scaled(roughness(layout, weight), 1.0 / total(weights[0]));
  for (std::size_t k = 0; k < coarse.size(); ++k) {
    const Mode& mode = modes[k];
    const double error = (std::abs(mode.rate.real() - coarse[k].rate.real()) +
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

    shares = scaled(shares, 1.0 / total(shares[0]));
    // An end of the box shifts a rate by far more than the share that lies beyond it.
    if (error < 10.0 * survey.tails_of(shares)) survey.note_tails(shares, 1.0);
    if (!survey.note_quantity(error, shares, rough, magnitudes,
                              std::max(1e-3, 100.0 * settings.tolerance)))
      modes[k].rate = std::nan("");
  }
  return modes;
}

Finding inspect_stationary(GridPair& grids, Inspector& inspector, const TrialSettings& settings,
                           Trial& trial) {
  const double accuracy = std::max(3e-3 * settings.tolerance, 1e-13);
  // An iteration may miss a very slow exchange between wells. From different starts, the grids then
  // disagree.
  if (grids.problem.model.dimension() == max_grid_dimension)
    grids.fine.masses() = spread_masses(grids.fine.layout(), {0.48, 0.48, 0.48}, 9.0);
  const auto [coarse, coarse_modes] = settle_with_modes(grids.coarse, settings.modes, {accuracy});
  auto [fine, modes] = settle_with_modes(grids.fine, settings.modes, {accuracy, coarse.relaxation});
  const double coarse_leak = 3.0 * coarse.leak;
  const double leak = 3.0 * fine.leak;
  // Ripples leak too, and so do nodes where the model is not valid. But only the box leaks alike
  // from both grids.
  const bool is_of_box = leak < 2.5 * coarse_leak && coarse_leak < 2.5 * leak &&
                         std::ranges::any_of(inspector.survey().axes, [](const Axis& axis) {
                           return axis.end(0) == End::far || axis.end(1) == End::far;
                         });
  KnownErrors errors{.box = is_of_box ? leak : 0.0, .cells = is_of_box ? 0.0 : leak};
  if (grids.problem.model.dimension() == 1 && !grids.fine.layout().axis(0).is_periodic()) {
    errors.box += 2.0 * note_mass_outside(grids.fine, inspector.survey());
    note_barriers(grids.fine, inspector.survey());
  }
  Finding finding = inspector.inspect(forever, errors);
  trial.dead_end = describe_wandering(grids.fine);
  if (trial.dead_end.empty())
    trial.dead_end = describe_slowness(grids.fine, fine.relaxation, finding.report.error_estimate,
                                       settings.tolerance);
  if (settings.modes > 0) {
    trial.modes = judged_modes(std::move(modes), coarse_modes, grids.fine.layout(),
                               grids.fine.masses(), settings, inspector.survey());
  }
  return finding;
}

Finding inspect_exit(GridPair& grids, Inspector& inspector, const TrialSettings& settings,
                     Trial& trial) {
  Survey& survey = inspector.survey();
  Exit exit = find_exit(grids.fine, grids.fine_gauge);
  const Exit coarse = find_exit(grids.coarse, grids.coarse_gauge);
  grids.fine.masses().assign(exit.final_masses);
  grids.coarse.masses().assign(coarse.final_masses);
  const double part = escaping_part(grids.fine);
  const double escaped = part * exit.lost;
  grids.fine_gauge.expect_total(1.0 - escaped);
  grids.coarse_gauge.expect_total(1.0 - part * coarse.lost);
  raise_to(survey.burden, exit.time_spent, 1.0);
  if (escaped < settings.tolerance) {
    survey.note_tails(exit.time_spent, 1.0 / quantity_slack);
    // More points do nothing for a mean time that the box cuts short, or that is infinite.
    const double error = std::abs(coarse.mean_time / exit.mean_time - 1.0);
    if (error > survey.tails_of(exit.time_spent))
      survey.quantity_error = std::max(survey.quantity_error, error / quantity_slack);
  }
  Finding finding = inspector.inspect(forever);
  trial.dead_end = describe_slowness(grids.fine, 1.0 / std::abs(exit.mean_time),
                                     finding.report.error_estimate, settings.tolerance);
  if (escaped > settings.tolerance) finding.report.summary.mass = escaped;
  if (settings.modes > 0) {
    std::vector<Mode> modes = slowest_modes(grids.fine, settings.modes, exit.occupation);
    trial.modes = judged_modes(std::move(modes),
                               slowest_modes(grids.coarse, settings.modes, grids.coarse.masses()),
                               grids.fine.layout(), exit.occupation, settings, survey);
  }
  trial.mean_exit_time = escaped > settings.tolerance
                             ? forever
                             : checked_time(exit, coarse, survey, settings.tolerance);
  return finding;
}

}  // namespace

Finding inspect_limit(GridPair& grids, Inspector& inspector, const TrialSettings& settings,
                      Trial& trial) {
  return (grids.problem.model.absorbs() ? inspect_exit : inspect_stationary)(grids, inspector,
                                                                             settings, trial);
}

double cheap_exit_time(GridPair& grids, const Survey& survey, double tolerance) {
  const Layout& layout = grids.fine.layout();
  const Model& model = grids.problem.model;
  const bool is_small =
      layout.dimension() == 1 || (layout.dimension() == 2 && layout.whole().size() < 20'000);
  bool loses_mass = !model.killing.is_zero();
  for (const Axis& axis : survey.axes) loses_mass |= axis.has(has_sink);
  if (!loses_mass || model.depends_on_time() || !is_small ||
      !(survey.estimate + survey.leak < tolerance))
    return std::nan("");
  const Exit exit = find_exit(grids.fine, grids.fine_gauge);
  return checked_time(exit, find_exit(grids.coarse, grids.coarse_gauge), survey, tolerance);
}

}  // namespace fisherflow
