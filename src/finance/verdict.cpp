#include "finance/verdict.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {
namespace {

/// An error is this part of the change to the companion if the order is 3.4. The design's is 8, but
/// far less shows near the money where the variance piles up at zero.
constexpr double error_share = 0.6;

/// The greater depth serves strikes within `near_spreads` at the money's volatility, which a steep
/// skew can put far into a thin tail.
constexpr double near_depth = 6.0;
constexpr double far_depth = 4.5;
constexpr double near_spreads = 5.0;

/// The vega of an option that lies `depth` of its standard deviations out.
double vega_at_depth(const BlackOption& option, double depth) {
  return 0.4 * option.discount * std::sqrt(option.forward * option.strike * option.life) *
         std::exp(-depth * depth / 2.0);
}

Verdict verdict_by(const SmileCheck& check, std::size_t k, bool by_put) {
  const Smile& smile = check.smile;
  const BlackOption option = smile.option(k);
  Verdict verdict{smile.price(k, by_put), by_put};
  const double volatility = verdict.price.implied_vol;
  // The error swings with the strike over a few cells, so its change over half a cell is counted
  // too: two grids may agree at one strike by chance.
  const double swing = 0.5 * std::min(check.law.locate(option.strike).second, option.strike);
  for (std::size_t i = 0; i < check.companions.size(); ++i) {
    const Smile& coarse = check.companions[i];
    double change = coarse.time_value(k, by_put) - smile.time_value(k, by_put);
    // At one volatility, the value moves with the forward and the discount if they are measured.
    if (!std::isnan(volatility))
      change -= coarse.option(k).time_value(volatility) - option.time_value(volatility);
    verdict.errors.at(i) =
        error_share *
        std::hypot(change, swing * (coarse.slope(k, by_put) - smile.slope(k, by_put)));
  }
  verdict.vega = std::isnan(volatility) ? 0.0 : option.vega(volatility);
  // A price that can go below zero makes a put worth more than any volatility of Black's gives.
  const bool is_past_black = smile.time_value(k, by_put) - 10.0 * verdict.error() >
                             option.discount * std::min(option.forward, option.strike);
  const double depth = is_past_black ? 0.0 : depth_of(smile, k, check.follows_tails);
  verdict.allowed = check.tolerance * std::max(verdict.vega, vega_at_depth(option, depth));
  return verdict;
}

}  // namespace

double depth_of(const Smile& smile, std::size_t k, bool follows_tails) {
  const BlackOption option = smile.option(k);
  const bool near =
      std::abs(std::log(option.strike / option.forward)) < near_spreads * smile.spread();
  return near && follows_tails ? near_depth : far_depth;
}

double SmileCheck::forward_change() const {
  double sum = 0.0;
  for (const Smile& coarse : companions)
    sum += std::abs(coarse.forward_gap() - smile.forward_gap());
  return sum;
}

double SmileCheck::discount_change() const {
  double sum = 0.0;
  for (const Smile& coarse : companions)
    sum += std::abs(coarse.discount() / smile.discount() - 1.0);
  return sum;
}

Verdict SmileCheck::verdict(std::size_t k) const {
  const Verdict by_put = verdict_by(*this, k, true);
  // If part of the mean lies beyond every box, two grids agree on a call that is too low.
  if (-smile.forward_gap() > std::max(forward_change(), 0.3 * tolerance)) return by_put;
  const Verdict direct = verdict_by(*this, k, false);
  return direct.error() <= by_put.error() ? direct : by_put;
}

}  // namespace fisherflow
