#include "filter/series/smoothing.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "filter/smoothing/line_smoother.hpp"
#include "filter/smoothing/smoothable.hpp"
#include "filter/smoothing/smoothers.hpp"

namespace fisherflow {
namespace {

constexpr int draft_effort = -1;

/// By the number of states. Each step costs three to five times the last.
constexpr std::array<int, max_filter_dimension> most_effort{6, 3, 1, 1};

/// Of the error that one step of effort leaves. With one state, caution costs little until the
/// share has been seen.
constexpr double usual_share = 0.55;
constexpr double cautious_share = 0.7;
constexpr double largest_share = 0.8;

/// Progress reads the clock, so it is told of every so many data of a long series.
constexpr std::size_t data_per_report = 16;

}  // namespace

SeriesSmoothing::SeriesSmoothing(const Series& series, const FilterMethod& method, Filter& filter,
                                 Estimator& estimator, const Estimates& filtered,
                                 EstimateParts parts)
    : series_(series),
      method_(method),
      filter_(filter),
      estimator_(estimator),
      filtered_(filtered),
      parts_(parts),
      stage_(method_name(method) + ", smoothing") {
  if (auto* follower = dynamic_cast<TailFollower*>(&filter)) follower->keep_most_care();
}

void SeriesSmoothing::report(std::size_t done) const {
  const std::size_t count = series_.data.size();
  if (count > data_per_report * data_per_report && done % data_per_report != 0) return;
  series_.progress(stage_, static_cast<double>(done) / static_cast<double>(count));
}

bool SeriesSmoothing::try_line() {
  const bool is_grid = method_.kind == FilterKind::grid;
  const bool is_judged = !is_grid && std::isfinite(series_.tolerance);
  Estimates own = estimator_.blank(series_.data.times, parts_);
  Estimates judge = estimator_.blank(is_judged ? series_.data.times : std::vector<double>{},
                                     {.margins = true, .density = false});
  const auto visit = [&](std::size_t k, const Posterior& smoothed, const Posterior& exact) {
    estimator_.measure(smoothed, k, own);
    if (is_judged) estimator_.measure(exact, k, judge);
    report(k);
  };
  if (!smooth_on_line(series_.problem, series_.data, filtered_.means.values(),
                      filtered_.covariances.values(), series_.tolerance, filter_, is_grid, visit)) {
    return false;
  }
  if (is_judged) errors_ = series_.distance.rows(own, judge, 1.0);
  estimates_ = std::move(own);
  knows_whole_error_ = true;
  return true;
}

Estimates SeriesSmoothing::smoothed(int effort) {
  EstimateParts parts = parts_;
  parts.margins |= smooths_densities(filter_) && std::isfinite(series_.tolerance);
  Estimates all = estimator_.blank(series_.data.times, parts);
  std::size_t done = 0;
  smooth_series(series_.problem, series_.data, filter_, effort,
                [&](std::size_t k, const Posterior& posterior) {
                  estimator_.measure(posterior, k, all);
                  report(++done);
                });
  return all;
}

void SeriesSmoothing::draft() {
  if (estimates_) return;
  is_final_ = true;
  if (smooths_densities(filter_) && try_line()) return;
  is_final_ = !smooths_densities(filter_) || std::isinf(series_.tolerance);
  estimates_ = smoothed(is_final_ ? 0 : draft_effort);
}

void SeriesSmoothing::finish() {
  draft();
  const std::size_t states = series_.problem.signal.model.dimension();
  double before = std::numeric_limits<double>::infinity();
  for (int effort = draft_effort + 1; !is_final_; ++effort) {
    Estimates finer = smoothed(effort);
    errors_ = series_.distance.rows(estimates_.value(), finer, 1.0);
    estimates_ = std::move(finer);
    // If each effort leaves the share r of the error, r / (1 - r) times the last change remains.
    const double change = std::ranges::max(errors_);
    const bool is_cautious = states == 1 && effort == draft_effort + 1;
    const double share =
        is_cautious ? cautious_share : std::clamp(change / before, usual_share, largest_share);
    for (double& error : errors_) error *= share / (1.0 - share);
    // Past a jump the changes fall only on the whole, which one state can afford to wait for.
    is_final_ = std::ranges::max(errors_) <= series_.tolerance || (change > before && states > 1) ||
                effort == most_effort.at(states - 1);
    before = change;
  }
}

}  // namespace fisherflow
