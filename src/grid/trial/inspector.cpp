#include "grid/trial/inspector.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/grid/stranded_mass.hpp"
#include "grid/mesh/cardinal.hpp"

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

}  // namespace

Inspector::Inspector(GridPair& grids, double tolerance, double time_error)
    : problem_(grids.problem),
      grids_(grids),
      fine_(grids.fine),
      coarse_(grids.coarse),
      comparison_(fine_.layout(), coarse_.layout()),
      tolerance_(tolerance),
      time_error_(time_error),
      highest_order_(highest_order(fine_.layout(), problem_.model)),
      kinked_(!jump_surfaces(problem_.model).empty()),
      ratio_(std::pow(static_cast<double>(fine_.layout().whole().size()) /
                          static_cast<double>(coarse_.layout().whole().size()),
                      1.0 / static_cast<double>(problem_.model.dimension()))) {
  const Layout& layout = fine_.layout();
  survey_.roughness = survey_.fine_roughness = survey_.burden = zero_profiles(layout);
  survey_.tails.resize(layout.dimension());
  survey_.coarse_roughness = zero_profiles(coarse_.layout());
  for (std::size_t i = 0; i < layout.dimension(); ++i) survey_.axes.push_back(layout.axis(i));
}

void Inspector::glance() {
  raise_to(survey_.burden, magnitude_profiles(fine_.layout(), fine_.masses()), 1.0);
  glances_.push_back(roughness(fine_.layout(), fine_.masses()));
}

Survey Inspector::finish() {
  // Where mass has passed needs points too, but what was too fine there has faded by the outputs.
  for (const Profiles& rough : glances_) {
    raise_to(survey_.roughness, rough, std::min(1.0, roughest_ / (total(rough) + 1e-300)));
  }
  return std::move(survey_);
}

GridReport Inspector::start() {
  const Layout& layout = fine_.layout();
  Measurement start = grids_.fine_gauge.measure(fine_.time());
  start.report.summary = initial_summary(problem_);
  std::ranges::fill(start.report.absorbed, 0.0);
  if (problem_.model.initial.kind != InitialLaw::Kind::point) {
    const Field exact = sampled_start(layout, problem_.model);
    start.report.error_estimate = layout.comm().sum(local_distance(layout, exact, fine_.masses()));
  }
  raise_to(survey_.burden, start.magnitudes, 1.0);
  glances_.push_back(roughness(layout, fine_.masses()));
  return std::move(start.report);
}

Finding Inspector::inspect(double t, const KnownErrors& known) {
  Measurement fine = grids_.fine_gauge.measure(t);
  const Measurement coarse = grids_.coarse_gauge.measure(t);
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
  const double estimate =
      known.cells + std::max(factor * change, kinked_ ? total(rough) / 200.0 : 0.0);
  if (!(estimate <= survey_.estimate)) survey_.estimate = estimate;
  roughest_ = std::max(roughest_, total(rough));
  raise_to(survey_.coarse_roughness, coarse_rough, 1.0);
  raise_to(survey_.fine_roughness, rough, 1.0);
  raise_to(survey_.roughness, rough, 1.0);
  raise_to(survey_.burden, fine.magnitudes, 1.0);
  // Ripples leak too, but far less from the finer grid.
  const bool real = coarse.leak > 0.0 && fine.leak > 0.25 * coarse.leak;
  note_leak(t,
            known.box +
                (real || fine.leak > (estimate < 1e-2 ? 0.03 : 1.0) * estimate ? fine.leak : 0.0));
  fine.report.error_estimate = estimate + std::abs(fine.leak) + known.box + time_error_;
  reject_invalid_nodes(estimate);
  judge_quantities(fine, coarse, rough, factor);
  if (problem_.model.absorbs()) judge_survivors(fine.report, coarse.report);
  return {std::move(fine.report), factor};
}

void Inspector::note_leak(double t, double leak) {
  if (survey_.leak <= tolerance_) survey_.leak_time = t;
  survey_.leak = std::max(survey_.leak, leak);
  survey_.leak_history += leak;
}

/// A variance or an expectation that the grid cannot vouch for becomes NaN.
void Inspector::judge_quantities(Measurement& fine, const Measurement& coarse,
                                 const Profiles& rough, double factor) {
  const std::size_t d = survey_.axes.size();
  Summary& summary = fine.report.summary;
  const double worthless = std::max(1e-3, 3.0 * quantity_slack * fine.report.error_estimate);
  for (std::size_t q = 0; q < fine.quantities.size(); ++q) {
    const Quantity& quantity = fine.quantities[q];
    if (quantity.scale == 0.0) continue;
    const double error =
        factor * std::abs(quantity.value - coarse.quantities[q].value) / quantity.scale;
    if (survey_.note_quantity(error, quantity.shares, rough, fine.magnitudes, worthless)) continue;
    if (q >= d) summary.expectations[q - d] = std::nan("");
    for (std::size_t j = 0; j < d && q < d; ++j) {
      summary.moments.covariance(q, j) = summary.moments.covariance(j, q) = std::nan("");
    }
    if (q < d && survey_.mean_is_in_doubt(fine.magnitudes[q], q, worthless))
      summary.moments.mean[q] = std::nan("");
  }
}

void Inspector::reject_invalid_nodes(double estimate) const {
  const StrandedMass held = stranded_mass(fine_);
  const StrandedMass other = stranded_mass(coarse_);
  if (held.mass >= 0.25 * tolerance_ && (held.mass > 3.0 * estimate || held.agrees_with(other))) {
    problem_.model.reject_coefficients_at(held.time, held.point);
  }
}

}  // namespace fisherflow
