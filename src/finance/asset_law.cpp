#include "finance/asset_law.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// The density is tabulated at F exp(spread sinh u), for u from -3 to 3: ten spreads each way.
constexpr int half_levels = 80;
constexpr double level_reach = 3.0;

bool has_sink(const Model& model) {
  return std::ranges::any_of(model.domain, [](const Range& range) {
    return range.lower.boundary == Boundary::absorbing ||
           range.upper.boundary == Boundary::absorbing;
  });
}

}  // namespace

Smile::Smile(const Market& market, const AssetModel& asset, const Expiry& expiry,
             const AssetLaw& law)
    : life_(expiry.life) {
  const bool along_path = market.spec().short_rate.has_value();
  // An absorbed path is discounted no further. Its price is zero, so only puts would feel that,
  // and they take from the market's curve what all the absorbed paths are worth.
  const bool stops = along_path && has_sink(asset.model);
  if (stops && !(asset.is_fair && market.spec().rate)) {
    throw InputError(market.spec().short_rate->place +
                     ": with a short rate, paths may be absorbed only at a price of zero, and the "
                     "market's rate is needed to value them");
  }
  scale_ = along_path ? 1.0 : expiry.discount;
  discount_ = along_path && !stops ? law.mass() : expiry.discount;
  const double prepaid = asset.spot * expiry.carry;
  forward_gap_ = scale_ * law.integral() / prepaid - 1.0;
  forward_ = (asset.is_fair ? prepaid : scale_ * law.integral()) / discount_;
  for (const std::size_t q : expiry.quotes) strikes_.push_back(market.quotes()[q].strike);
  strikes_.push_back(forward_);
  claims_ = law.claims(strikes_);
  for (std::size_t k = 0; stops && k < claims_.size(); ++k) {
    claims_[k].put += strikes_[k] * (discount_ - law.mass());
    claims_[k].below += discount_ - law.mass();
  }
}

BlackOption Smile::option(std::size_t k) const { return {forward_, strikes_[k], life_, discount_}; }

double Smile::time_value(std::size_t k, bool by_put) const {
  if (!by_put && strikes_[k] > forward_) return scale_ * claims_[k].call;
  return scale_ * claims_[k].put - option(k).intrinsic_put();
}

double Smile::slope(std::size_t k, bool by_put) const {
  return scale_ * (!by_put && strikes_[k] > forward_ ? -claims_[k].above : claims_[k].below);
}

double Smile::spread() const {
  const std::size_t at_money = strikes_.size() - 1;
  const double spread =
      option(at_money).implied_volatility(time_value(at_money, true)) * std::sqrt(life_);
  return std::isnan(spread) ? 1.0 : spread;
}

QuotePrice Smile::price(std::size_t k, bool by_put) const {
  const BlackOption black = option(k);
  const double value = time_value(k, by_put);
  const double slope = this->slope(k, by_put);
  return {black.intrinsic_call() + value, black.intrinsic_put() + value,
          by_put || strikes_[k] <= forward_ ? discount_ - slope : -slope,
          black.implied_volatility(value)};
}

ExpiryLaw Smile::tabulate(const AssetLaw& law) const {
  ExpiryLaw result{discount_, scale_ * law.integral() / discount_};
  const double width = std::min(spread(), 3.0);
  for (int k = -half_levels; k <= half_levels; ++k)
    result.levels.push_back(forward_ * std::exp(width * std::sinh(level_reach * k / half_levels)));
  result.density = law.density(result.levels);
  for (double& value : result.density) value *= scale_ / discount_;
  return result;
}

double allowed_gap(const Expiry& expiry) { return 5e-6 * expiry.life; }

void reject_forward(const Market& market, const AssetModel& asset, const Expiry& expiry,
                    double forward, double gap) {
  throw InputError(fmt::format(
      "{}: at t = {:.6g} the model's forward is {:.7g} and the market's is {:.7g}: the asset's "
      "drift is too {} by {:.2g} a unit of time. The price must grow at {} less market.dividend{}",
      market.spec().asset.place, expiry.time, forward, forward / (1.0 + gap),
      gap > 0.0 ? "high" : "low", std::abs(std::log1p(gap)) / expiry.life,
      market.spec().short_rate ? "market.short_rate" : "market_rate",
      asset.has_barrier ? ". A bound under [domain] holds it back; for a barrier option, run "
                          "\"solve\" with the discounted payoff under [expectations]"
                        : ""));
}

std::string discount_mismatch(const Market& market, const Expiry& expiry, double discount,
                              double error) {
  if (!(std::abs(discount / expiry.discount - 1.0) > allowed_gap(expiry) + error)) return "";
  return fmt::format(
      "{}: at t = {:.6g} the model discounts by {:.7g} and the market by {:.7g}, so their forwards "
      "differ; fit the short rate to the curve, or give no rate to use the model's own",
      market.spec().short_rate.value_or(Formula{}).place, expiry.time, discount, expiry.discount);
}

}  // namespace fisherflow
