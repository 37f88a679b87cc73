#include "fisherflow/finance/market.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "finance/rewriting/quiet_states.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/ito.hpp"
#include "fisherflow/model/killing.hpp"

namespace fisherflow {
namespace {

double weighted_sum(const Expr& formula, double t, const Rule& rule) {
  Matrix values;
  Program({formula}).evaluate(t, rule.nodes, values);
  return std::inner_product(rule.weights.begin(), rule.weights.end(), values.row(0).begin(), 0.0);
}

/// Of a formula in t alone.
double integral(const Expr& curve, double from, double to) {
  constexpr int panels = 32;
  std::vector<double> edges;
  for (int k = 0; k <= panels; ++k) edges.push_back(std::lerp(from, to, 1.0 * k / panels));
  const Expr formula = at_time(curve, Expr::variable(0));
  return weighted_sum(formula, 0.0, piecewise_rule({edges}, 8, surfaces_of(formula)));
}

double spot_of(const Model& model, const Expr& asset) {
  const InitialLaw& law = model.initial;
  if (law.kind == InitialLaw::Kind::point)
    return Program({asset}).at(model.start, law.moments.mean)[0];
  if (!law.panels.empty()) return weighted_sum(asset, model.start, initial_rule(law));
  throw InputError("initial: with more than three states, prices need a point to start from");
}

std::size_t leading_state(const Model& model, const Expr& asset) {
  std::vector<Expr> shares;
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const Expr slope = derivative(asset, Expr::variable(i));
    shares.push_back(asset.depends_on(i) ? slope * slope * model.diffusion[i][i] : -1.0);
  }
  const std::vector<double> values = Program(shares).at(model.start, model.initial.moments.mean);
  return std::ranges::max_element(values) - values.begin();
}

/// Whether no bound that paths reach changes the asset's mean, as one that stops it at zero does
/// not.
bool bounds_are_fair(const Model& model, const Expr& asset) {
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (const Side& side : {model.domain[i].lower, model.domain[i].upper}) {
      if (side.boundary == Boundary::open || side.noise_power >= 2.0) continue;
      std::vector<double> point = model.initial.moments.mean;
      point[i] = side.at;
      const bool fair = side.boundary == Boundary::absorbing
                            ? Program({asset}).at(model.start, point)[0] == 0.0
                            : !asset.depends_on(i);
      if (!fair) return false;
    }
  }
  return true;
}

/// Points of the domain, up to three standard deviations of the first noise from the start.
Matrix points_around(const Model& model, double life) {
  constexpr std::size_t count = 24;
  const std::vector<double>& mean = model.initial.moments.mean;
  Matrix points(model.dimension(), count);
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    const double spread =
        std::sqrt(life * Program({model.diffusion[i][i]}).at(model.start, mean)[0] +
                  1e-4 * (mean[i] * mean[i] + 1e-2));
    for (std::size_t k = 0; k < count; ++k) {
      const double offset = 3.0 * spread * std::sin(static_cast<double>((k + 1) * (2 * i + 1)));
      points(i, k) = mean[i] + std::clamp(offset, 0.9 * (model.domain[i].lower.at - mean[i]),
                                          0.9 * (model.domain[i].upper.at - mean[i]));
    }
  }
  return points;
}

/// Whether Ito's formula gives the asset the drift `growth` times itself, at many points and times.
bool drift_is_fair(const Model& model, const Expr& asset, const Expr& growth, double end) {
  const Expr excess = derivative(asset, Expr::time()) + ito_drift(model, asset) - growth * asset;
  const double life = end - model.start;
  const Program program({life * excess / asset});
  const Matrix points = points_around(model, life);
  Matrix values;
  constexpr int times = 40;
  for (int k = 0; k < times; ++k) {
    program.evaluate(model.start + life * std::pow((k + 0.618) / times, 3), points, values);
    if (std::ranges::any_of(values.values(), [](double gap) { return std::abs(gap) > 1e-11; }))
      return false;
  }
  return true;
}

}  // namespace

Market::Market(ModelSpec model, MarketSpec spec, std::span<const double> parameters, double start)
    : model_(std::move(model)), spec_(std::move(spec)), start_(start) {
  std::map<double, std::vector<std::size_t>> by_maturity;
  for (std::size_t q = 0; q < quotes().size(); ++q) by_maturity[quotes()[q].maturity].push_back(q);
  Expiry last{.time = start, .discount = spec_.rate ? 1.0 : not_given};
  for (const auto& [time, members] : by_maturity) {
    last = {time, time - start,
            last.discount * std::exp(-integral(spec_.rate.value_or(0.0), last.time, time)),
            last.carry * std::exp(-integral(spec_.dividend, last.time, time)), members};
    if (!std::isnormal(last.carry * (spec_.rate ? last.discount : 1.0))) {
      throw InputError(fmt::format("{}: the rate or the dividend is not finite up to t = {}",
                                   quotes()[members[0]].place, time));
    }
    expiries_.push_back(last);
  }
  convert_prices(at(parameters).spot);
}

void Market::convert_prices(double spot) {
  for (const Expiry& expiry : expiries_) {
    for (const std::size_t q : expiry.quotes) {
      Quote& quote = spec_.quotes[q];
      if (std::isnan(quote.price)) continue;
      if (!spec_.rate) throw InputError(quote.place + ": a price needs the market's rate");
      const BlackOption option{spot * expiry.carry / expiry.discount, quote.strike, expiry.life,
                               expiry.discount};
      const double least = quote.is_put ? option.intrinsic_put() : option.intrinsic_call();
      quote.implied_vol = option.implied_volatility(quote.price - least);
      if (!std::isnan(quote.implied_vol)) continue;
      throw InputError(fmt::format(
          "{}: the price {} has no implied volatility: this {} is worth more than {:.8g} and less "
          "than {:.8g}",
          quote.place, quote.price, quote.is_put ? "put" : "call", least,
          option.discount * (quote.is_put ? option.strike : option.forward)));
    }
  }
}

AssetModel Market::at(std::span<const double> parameters) const {
  const double end = expiries_.back().time;
  AssetModel result{make_model(model_, parameters, start_, end),
                    bind_parameters(spec_.asset.expr, parameters)};
  Model& model = result.model;
  if (spec_.short_rate) {
    set_killing(
        model, {bind_parameters(spec_.short_rate->expr, parameters), spec_.short_rate->place}, end);
  }
  result.spot = spot_of(model, result.asset);
  if (!(result.spot > 0.0) || std::isinf(result.spot)) {
    throw InputError(fmt::format("{}: the asset's price at the start is {}; it must be positive",
                                 spec_.asset.place, result.spot));
  }
  const Expr rate = spec_.short_rate ? model.killing : spec_.rate.value_or(0.0);
  result.has_barrier = !bounds_are_fair(model, result.asset);
  result.is_fair =
      !result.has_barrier && drift_is_fair(model, result.asset, rate - spec_.dividend, end);
  follow_quiet_states(model, result.asset, end);
  if (!result.asset.depends_on_variables())
    throw InputError(spec_.asset.place + ": no noise reaches this price, so it has no volatility");
  result.leading_state = leading_state(model, result.asset);
  return result;
}

}  // namespace fisherflow
