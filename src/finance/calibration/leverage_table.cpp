// To first order an option's implied variance is the mean of the local variance over the paths that
// end at its strike. Under Black's model those are a Brownian bridge: at the part u of the life,
// log(S / F) is normal with mean u k and variance u (1 - u) s^2, for the log-strike k and spread s.
#include "finance/calibration/leverage_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/interpolation.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

/// The knots lie at log(S / spot) = s sinh(j knot_step), with s the least spread of any maturity.
constexpr double knot_step = 0.3;

/// They go this many spreads past the strikes, where the table has room to level off.
constexpr double knot_margin = 2.0;

constexpr std::size_t most_time_knots = 25;

bool calls(const Expr& part, const std::string& name) {
  return part.node().kind == ExprNode::Kind::table && part.node().table->name() == name;
}

Expr with_table(const Expr& formula, const std::string& name,
                const std::shared_ptr<const Table>& table) {
  if (formula.node().operands.empty()) return formula;
  std::vector<Expr> operands;
  for (const Expr& operand : formula.node().operands)
    operands.push_back(with_table(operand, name, table));
  return calls(formula, name) ? call(table, operands) : with_operands(formula, operands);
}

/// The table's call in the asset's noise, seen as a function of time and the asset's price.
class LeverageCall {
 public:
  LeverageCall(const Market& market, std::span<const double> parameters, const std::string& name,
               const std::string& place)
      : model_(
            make_model(market.model(), parameters, market.start(), market.expiries().back().time)) {
    const Expr asset = bind_parameters(market.spec().asset.expr, parameters);
    while (!asset.depends_on(state_)) ++state_;
    const Expr& variance = model_.diffusion[state_][state_];
    const std::vector<Expr> parts = parts_of(variance);
    const auto found =
        std::ranges::find_if(parts, [&](const Expr& part) { return calls(part, name); });
    if (found == parts.end())
      throw InputError(
          fmt::format("{}: the noise of {} does not use {}", place, model_.state[state_], name));
    const std::vector<Expr>& arguments = found->node().operands;
    time_axis = arguments[0].depends_on_variables() ? 1 : 0;
    const Expr& level = arguments[1 - time_axis];
    if (!(arguments[time_axis] == Expr::time()) ||
        level.node().variables != asset.node().variables ||
        level.node().variables != 1ULL << state_) {
      throw InputError(fmt::format(
          "{}: the arguments of {} must be t and a formula of the one state that gives the asset",
          place, name));
    }
    table = found->node().table;
    program_ = Program({asset, derivative(asset, Expr::variable(state_)), level});
    const auto variance_under = [&](double value) {
      const Expr scaled =
          with_table(variance, name,
                     interpolate("flat " + name, {{0.0}, {0.0}}, {value}, Interpolation::hold));
      return Program({scaled}).at(model_.start, model_.initial.moments.mean)[0];
    };
    elasticity = std::log(variance_under(1.01) / variance_under(1.0)) / (2.0 * std::log(1.01));
    if (!(std::abs(elasticity) > 1e-3) || std::isinf(elasticity))
      throw InputError(
          fmt::format("{}: {} does not scale the asset's noise at the start", place, name));
  }

  /// The table's other argument where the asset is worth `price`, by Newton's method on its
  /// logarithm.
  [[nodiscard]] double level(double t, double price) const {
    std::vector<double> point = model_.initial.moments.mean;
    const Range& range = model_.domain[state_];
    double& x = point[state_];
    for (int iteration = 0;; ++iteration) {
      const std::vector<double> values = program_.at(t, point);
      const double gap = std::log(price / values[0]);
      if (!(std::abs(gap) > 1e-10) || iteration == 100) return values[2];
      x += std::clamp(std::clamp(gap, -0.5, 3.0) * values[0] / values[1],
                      (range.lower.at - x) / 2.0, (range.upper.at - x) / 2.0);
    }
  }

  std::shared_ptr<const Table> table;
  std::size_t time_axis = 0;
  double elasticity = 1.0;  ///< Of the asset's volatility, by the table's value.

 private:
  Model model_;
  std::size_t state_ = 0;
  Program program_;
};

/// A quote's bridge.
struct Bridge {
  double life;
  double volatility;
  double log_strike;  ///< Relative to the spot. The forward's own growth lies on the same line.

  [[nodiscard]] double spread() const { return volatility * std::sqrt(life); }
};

std::vector<double> time_knots(double start, const std::vector<Bridge>& bridges) {
  std::vector<double> lives{0.0};
  for (const Bridge& bridge : bridges) lives.push_back(bridge.life);
  sort_and_deduplicate(lives);
  const std::size_t count = std::min(lives.size(), most_time_knots);
  std::vector<double> knots;
  for (std::size_t k = 0; k < count; ++k)
    knots.push_back(start + lives[k * (lives.size() - 1) / (count - 1)]);
  return knots;
}

std::vector<double> level_knots(const LeverageCall& call, double start, double spot,
                                const std::vector<Bridge>& bridges) {
  const double finest = std::ranges::min(bridges, {}, &Bridge::spread).spread();
  double lowest = 0.0;
  double highest = 0.0;
  for (const Bridge& bridge : bridges) {
    lowest = std::min(lowest, bridge.log_strike - knot_margin * bridge.spread());
    highest = std::max(highest, bridge.log_strike + knot_margin * bridge.spread());
  }
  const auto index = [&](double distance) {
    return static_cast<int>(std::ceil(std::asinh(distance / finest) / knot_step));
  };
  std::vector<double> knots;
  for (int j = -index(-lowest); j <= index(highest); ++j)
    knots.push_back(call.level(start, spot * std::exp(finest * std::sinh(j * knot_step))));
  sort_and_deduplicate(knots);
  return knots;
}

/// A row for each knot: the spline that is 1 there and 0 at the others, at `points`.
Matrix cardinal_splines(const std::vector<double>& knots, const std::vector<double>& points) {
  Matrix splines(knots.size(), points.size());
  for (std::size_t j = 0; j < knots.size(); ++j) {
    std::vector<double> unit(knots.size(), 0.0);
    unit[j] = 1.0;
    interpolate("unit", {knots}, unit, Interpolation::cubic)
        ->evaluate(std::array{points.data()}, splines.row(j));
  }
  return splines;
}

}  // namespace

ModelSpec with_table(ModelSpec model, const std::string& name,
                     const std::shared_ptr<const Table>& table) {
  const auto rewrite = [&](std::vector<Formula>& formulas) {
    for (Formula& formula : formulas) formula.expr = with_table(formula.expr, name, table);
  };
  rewrite(model.drift);
  for (FormulaMatrix* matrix : {&model.noise, &model.correlation, &model.conductivity})
    std::ranges::for_each(*matrix, rewrite);
  return model;
}

LeverageLayout lay_leverage(const Market& market, std::span<const double> parameters,
                            std::span<const std::size_t> quotes, const std::string& name,
                            const std::string& place) {
  const double spot = market.at(parameters).spot;
  const double start = market.start();
  const LeverageCall call(market, parameters, name, place);
  std::vector<Bridge> bridges;
  for (const std::size_t q : quotes) {
    const Quote& quote = market.quotes()[q];
    bridges.push_back({quote.maturity - start, quote.implied_vol, std::log(quote.strike / spot)});
  }
  LeverageLayout layout{{time_knots(start, bridges), level_knots(call, start, spot, bridges)},
                        call.time_axis};
  if (call.time_axis == 1) std::swap(layout.axes[0], layout.axes[1]);
  for (const double first : layout.axes[0]) {
    for (const double second : layout.axes[1])
      call.table->evaluate(std::array{&first, &second}, {&layout.start.emplace_back(), 1});
  }

  const Rule rule = tensor_product({gauss_legendre(24), gauss_hermite(9)});
  layout.sensitivities = Matrix(bridges.size(), layout.start.size());
  for (std::size_t q = 0; q < bridges.size(); ++q) {
    const Bridge& bridge = bridges[q];
    std::array<std::vector<double>, 2> points;
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      const double u = (rule.nodes(0, n) + 1.0) / 2.0;
      const double t = start + u * bridge.life;
      const double offset =
          u * bridge.log_strike + std::sqrt(u * (1.0 - u)) * bridge.spread() * rule.nodes(1, n);
      points.at(call.time_axis).push_back(t);
      points.at(1 - call.time_axis).push_back(call.level(t, spot * std::exp(offset)));
    }
    const Matrix first = cardinal_splines(layout.axes[0], points[0]);
    const Matrix second = cardinal_splines(layout.axes[1], points[1]);
    for (std::size_t j = 0; j < layout.start.size(); ++j) {
      double mean = 0.0;
      for (std::size_t n = 0; n < rule.weights.size(); ++n)
        mean += rule.weights[n] / 2.0 * first(j / second.rows(), n) * second(j % second.rows(), n);
      layout.sensitivities(q, j) = call.elasticity * bridge.volatility * mean;
    }
  }
  return layout;
}

}  // namespace fisherflow
