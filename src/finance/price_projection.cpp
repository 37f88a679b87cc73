#include <algorithm>
#include <cmath>

#include "finance/asset_law.hpp"
#include "fisherflow/core/stopwatch.hpp"
#include "fisherflow/formula/interpolation.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/projection/project.hpp"

namespace fisherflow {
namespace {

/// Strikes that one quadrature rule is split at, with two states and with any other number. In a
/// plane the cost goes as the square of those in one panel. Beyond it no rule is split.
constexpr std::size_t strikes_in_plane = 4;
constexpr std::size_t strikes_elsewhere = 16;

/// The distribution function is found at every so many levels, and a spline gives its slope.
constexpr std::size_t level_stride = 4;

/// The asset's law under one member of a family. What the member has absorbed is worth zero. Where
/// the forward is known exactly, the payoffs see the price scaled to have that mean.
class ProjectedLaw final : public AssetLaw {
 public:
  ProjectedLaw(const Density& density, const AssetModel& asset, const Expiry& expiry,
               double discount)
      : density_(density),
        strikes_at_once_(asset.model.dimension() == 2 ? strikes_in_plane : strikes_elsewhere),
        time_(expiry.time),
        absorbed_(asset.model.killing.is_zero() ? 1.0 - density.mass() : 0.0),
        integral_(density.mass() * density.mean_of(asset.asset, time_)) {
    const double scale = asset.spot * expiry.carry / (discount * integral_);
    const Expr price = asset.is_fair && std::isfinite(scale) ? scale * asset.asset : asset.asset;
    asset_ = Program({price});
    is_exponential_ = scale > 0.0 && switches(expanded_log(price)).empty();
    level_ = is_exponential_ ? Program({expanded_log(price)}) : asset_;
  }

  [[nodiscard]] double mass() const override { return density_.mass() + absorbed_; }
  [[nodiscard]] double integral() const override { return integral_; }

  // Neighbouring strikes go to different rules, so that few share a panel.
  [[nodiscard]] std::vector<Claims> claims(std::span<const double> strikes) const override {
    const std::size_t rules = (strikes.size() + strikes_at_once_ - 1) / strikes_at_once_;
    std::vector<Claims> result(strikes.size());
    for (std::size_t first = 0; first < rules; ++first) {
      std::vector<double> some;
      for (std::size_t k = first; k < strikes.size(); k += rules) some.push_back(strikes[k]);
      const std::vector<Claims> found = on_one_rule(some);
      for (std::size_t k = 0; k < found.size(); ++k) result[first + k * rules] = found[k];
    }
    return result;
  }

  [[nodiscard]] std::vector<double> density(std::span<const double> levels) const override {
    std::vector<double> logarithms;
    std::vector<double> strikes;
    std::vector<double> knots;
    for (std::size_t k = 0; k < levels.size(); ++k) {
      logarithms.push_back(std::log(levels[k]));
      if (k % level_stride != 0) continue;
      strikes.push_back(levels[k]);
      knots.push_back(logarithms[k]);
    }
    std::vector<double> below;
    for (const Claims& claim : claims(strikes)) below.push_back(claim.below);
    std::vector<double> result(levels.size());
    interpolate("below", {knots}, below, Interpolation::cubic)
        ->derivative(0)
        ->evaluate(std::array<const double*, 1>{logarithms.data()}, result);
    for (std::size_t k = 0; k < levels.size(); ++k) result[k] /= levels[k];
    return result;
  }

 private:
  [[nodiscard]] std::vector<Claims> on_one_rule(std::span<const double> strikes) const {
    std::vector<double> levels;
    for (const double strike : strikes)
      levels.push_back(is_exponential_ ? std::log(strike) : strike);
    Matrix prices;
    const Surfaces kinks = [&](const Matrix& points, Matrix& values) {
      level_.evaluate(time_, points, prices);
      values.reshape(strikes.size(), points.columns());
      for (std::size_t k = 0; k < strikes.size(); ++k) {
        for (std::size_t n = 0; n < points.columns(); ++n) values(k, n) = prices(0, n) - levels[k];
      }
    };
    const Rule rule = density_.quadrature(kinks, 1.0);
    asset_.evaluate(time_, rule.nodes, prices);
    const double survivors = density_.mass();
    std::vector<Claims> result;
    for (const double strike : strikes) {
      Claims& claims = result.emplace_back(Claims{.put = absorbed_ * strike, .below = absorbed_});
      for (std::size_t n = 0; n < rule.weights.size(); ++n) {
        const double gain = prices(0, n) - strike;
        const double mass = survivors * rule.weights[n];
        if (mass == 0.0) continue;
        (gain > 0.0 ? claims.call : claims.put) += mass * std::abs(gain);
        (gain > 0.0 ? claims.above : claims.below) += mass;
      }
    }
    return result;
  }

  const Density& density_;
  Program asset_;
  bool is_exponential_ = false;
  Program
      level_;  ///< The price or, if that is an exponential, its exponent, whose roots are easier.
  std::size_t strikes_at_once_;
  double time_;
  double absorbed_;
  double integral_;
};

}  // namespace

Prices price_by_projection(const Market& market, const AssetModel& asset,
                           const FamilyOptions& family, const Progress& progress) {
  const Stopwatch watch;
  Problem problem{asset.model, {asset.model.start}};
  for (const Expiry& expiry : market.expiries()) problem.times.push_back(expiry.time);
  const Projection projection(problem, project(problem, family, progress));
  Prices prices{member_name(family), std::vector<QuotePrice>(market.quotes().size()),
                std::vector<ExpiryLaw>(market.expiries().size()), projection.dimension,
                projection.failure};
  for (std::size_t e = 0; e + 1 < projection.densities.size(); ++e) {
    const Expiry& expiry = market.expiries()[e];
    const ProjectedLaw law(*projection.densities[e + 1], asset, expiry,
                           market.spec().short_rate ? 1.0 : expiry.discount);
    const Smile smile(market, asset, expiry, law);
    for (std::size_t k = 0; k < expiry.quotes.size(); ++k)
      prices.quotes[expiry.quotes[k]] = smile.price(k, false);
    prices.expiries[e] = smile.tabulate(law);
  }
  prices.seconds = watch.seconds();
  return prices;
}

void compare_prices(Prices& prices, const Prices& better) {
  for (std::size_t q = 0; q < prices.quotes.size(); ++q)
    prices.quotes[q].error = std::abs(prices.quotes[q].implied_vol - better.quotes[q].implied_vol);
}

void check_forwards(const Market& market, const AssetModel& asset, Prices& prices) {
  for (std::size_t e = 0; e < prices.expiries.size(); ++e) {
    const Expiry& expiry = market.expiries()[e];
    const ExpiryLaw& law = prices.expiries[e];
    // An error in the volatility is about as large as the one in the forward that would cause it.
    double error = 1e-4;
    for (const std::size_t q : expiry.quotes) error = std::fmax(error, prices.quotes[q].error);
    const double gap = law.forward * law.discount / (asset.spot * expiry.carry) - 1.0;
    error *= std::sqrt(expiry.life);
    if (!asset.is_fair && std::abs(gap) > allowed_gap(expiry) + error)
      reject_forward(market, asset, expiry, law.forward, gap);
    if (prices.failure.empty())
      prices.failure = discount_mismatch(market, expiry, law.discount, error);
  }
}

}  // namespace fisherflow
