#include "finance/calibration/frozen_grids.hpp"

#include <algorithm>
#include <cmath>

#include "finance/grid_law.hpp"
#include "finance/rewriting/ceiling.hpp"
#include "finance/rewriting/shear.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {
namespace {

/// Grids still serve after a state's squared noise has changed by this factor, or its power at an
/// edge by this much, or after a moving edge has carried the start over this part of the box.
constexpr double widest_noise_ratio = 4.0;
constexpr double widest_power_change = 0.2;
constexpr double widest_shift = 0.03;

/// The squared noise of each state at the start.
std::vector<double> noises_of(const Model& model) {
  std::vector<Expr> variances;
  for (std::size_t i = 0; i < model.dimension(); ++i) variances.push_back(model.diffusion[i][i]);
  return Program(variances).at(model.start, model.initial.moments.mean);
}

/// From a power of 2 on, an edge is not reached, so what it would do to a path does not count.
bool are_alike(const Side& a, const Side& b) {
  return a.is_wall() == b.is_wall() && std::isfinite(a.at) == std::isfinite(b.at) &&
         std::abs(a.noise_power - b.noise_power) <= widest_power_change &&
         (a.boundary == b.boundary || std::max(a.noise_power, b.noise_power) >= 2.0);
}

/// `range` with the kinds of edge that `frozen` has.
Range with_edges_of(const Range& frozen, Range range) {
  for (Side Range::*side : {&Range::lower, &Range::upper}) {
    (range.*side).boundary = (frozen.*side).boundary;
    (range.*side).noise_power = (frozen.*side).noise_power;
  }
  return range;
}

/// Bends a value smoothly away from zero, and leaves the market's own value as it is.
double guarded_volatility(const BlackOption& option, double value, const Quote& quote,
                          double floor) {
  const double most = 0.9999 * option.discount * std::min(option.forward, option.strike);
  const double bent = std::hypot(value * std::sqrt(1.0 - floor * floor),
                                 floor * option.time_value(quote.implied_vol));
  return option.implied_volatility(std::min(bent, most));
}

}  // namespace

FrozenGrids::FrozenGrids(const PricingTask& task, const Checkpoint& checkpoint)
    : grids_(refine_bands(task, checkpoint)),
      domain_(task.asset.model.domain),
      noises_(noises_of(task.asset.model)) {
  if (std::ranges::any_of(grids_.bands, [](const Band& band) { return band.by_put.empty(); }))
    throw NumericalError(grids_.prices.failure);
}

bool FrozenGrids::suit(const AssetModel& asset) const {
  if (asset.model.dimension() != domain_.size()) return false;
  const std::vector<double> noises = noises_of(asset.model);
  for (std::size_t i = 0; i < noises.size(); ++i) {
    const auto [low, high] = std::minmax(noises[i], noises_[i]);
    // A start on an edge has no noise, and says nothing of how far paths spread.
    if (!suit_range(asset.model, i) || (low > 0.0 && high > widest_noise_ratio * low)) return false;
  }
  return true;
}

bool FrozenGrids::suit_range(const Model& model, std::size_t state) const {
  const Range& frozen = domain_[state];
  const Range& range = model.domain[state];
  if (!are_alike(frozen.lower, range.lower) || !are_alike(frozen.upper, range.upper)) return false;
  const double start = model.initial.moments.mean[state];
  const double shift =
      Coordinate(with_edges_of(frozen, range)).of_state(start) - Coordinate(frozen).of_state(start);
  const std::vector<double>& knots = grids_.bands.front().plan[state].knots;
  return std::abs(shift) <= widest_shift * (knots.back() - knots.front());
}

std::vector<double> FrozenGrids::vols(const Communicator& comm, const Market& market,
                                      AssetModel asset, double floor) const {
  std::ranges::transform(domain_, asset.model.domain, asset.model.domain.begin(), with_edges_of);
  asset = sheared(asset, grids_.shear);
  std::vector<double> vols(market.quotes().size());
  for (const Band& band : grids_.bands) {
    const Model model = under_ceiling(asset, band.ceiling, band.budget.horizon);
    GridSolver solver(comm, model, band.plan, band.budget);
    auto by_put = band.by_put.begin();
    for (const Expiry& expiry : band.expiries(market)) {
      solver.advance_to(expiry.time);
      const Smile smile(market, asset, expiry, GridLaw(solver, asset));
      for (std::size_t k = 0; k < expiry.quotes.size(); ++k) {
        const std::size_t q = expiry.quotes[k];
        vols[q] = guarded_volatility(smile.option(k), smile.time_value(k, *by_put++ != 0),
                                     market.quotes()[q], floor);
      }
    }
  }
  return vols;
}

}  // namespace fisherflow
