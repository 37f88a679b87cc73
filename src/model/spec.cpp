#include "fisherflow/model/spec.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/killing.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "model/bumps.hpp"
#include "model/edges.hpp"
#include "model/equation.hpp"

namespace fisherflow {
namespace {

using Parameters = std::span<const double>;

double finite_number(const Formula& formula, Parameters parameters) {
  const double value = number(formula, parameters);
  if (std::isinf(value)) throw InputError(formula.place + ": the value is infinite");
  return value;
}

Range range_of(const RangeSpec& spec, Parameters parameters) {
  Range range;
  std::string place;
  for (const auto& [given, side] :
       {std::pair{&spec.lower, &range.lower}, std::pair{&spec.upper, &range.upper}}) {
    if (!given->at) continue;
    place = given->at->place;
    side->at = number(*given->at, parameters);
    if (std::isfinite(side->at)) side->boundary = given->boundary;
  }
  if (range.lower.at >= range.upper.at) {
    throw InputError(fmt::format("{}: the lower bound {} is not below the upper bound {}", place,
                                 range.lower.at, range.upper.at));
  }
  if ((range.lower.boundary == Boundary::periodic) !=
      (range.upper.boundary == Boundary::periodic)) {
    throw InputError(place + ": a periodic state needs two finite bounds, both periodic");
  }
  return range;
}

std::vector<double> point_in_domain(const std::vector<Formula>& formulas, const Model& model,
                                    Parameters parameters) {
  std::vector<double> point;
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    const double lower = model.domain[i].lower.at;
    const double upper = model.domain[i].upper.at;
    double x = finite_number(formulas[i], parameters);
    if (model.domain[i].is_periodic()) {
      x -= (upper - lower) * std::floor((x - lower) / (upper - lower));
    } else if (x < lower || x > upper) {
      throw InputError(fmt::format("{}: {} = {} lies outside its domain, from {} to {}",
                                   formulas[i].place, model.state[i], x, lower, upper));
    }
    point.push_back(x);
  }
  return point;
}

Expr density_of(const InitialSpec& spec, const Model& model, Parameters parameters) {
  return at_time(bind_parameters(spec.density.value().expr, parameters), model.start);
}

InitialLaw law_of(const InitialSpec& spec, const Model& model, Parameters parameters) {
  if (spec.density)
    return density_law({density_of(spec, model, parameters), spec.density->place}, model.domain);
  if (!spec.point.empty()) return point_law(point_in_domain(spec.point, model, parameters));
  const std::size_t d = model.dimension();
  Matrix covariance(d, d);
  for (std::size_t i = 0; i < d; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      const double value = finite_number(spec.covariance[i][j], parameters);
      if (std::abs(value - finite_number(spec.covariance[j][i], parameters)) >
          1e-12 * std::abs(value)) {
        throw InputError(spec.covariance[i][j].place + ": the covariance is not symmetric");
      }
      covariance(i, j) = covariance(j, i) = value;
    }
  }
  return gaussian_law(spec.covariance[0][0],
                      {point_in_domain(spec.mean, model, parameters), covariance}, model.domain);
}

/// The times at which a switch that depends on time alone changes sign.
std::vector<double> breaks_in_time(const Model& model, double end) {
  constexpr std::size_t samples = 1U << 16U;
  const Expr clock = Expr::variable(0);
  std::vector<double> breaks;
  for (const Formula& source : model.sources) {
    for (const Expr& surface : switches(source.expr)) {
      if (surface.depends_on_variables()) continue;
      if (const auto slope = derivative(surface, Expr::time()).constant(); slope && *slope != 0.0) {
        if (switches(surface).empty()) {
          breaks.push_back(-at_time(surface, 0.0).constant().value_or(0.0) / *slope);
          continue;
        }
      }
      // Inner switches come first, and their roots bracket a narrow pulse.
      std::vector<double> times = breaks;
      for (std::size_t k = 0; k <= samples; ++k) {
        times.push_back(std::lerp(model.start, end, static_cast<double>(k) / samples));
      }
      sort_and_deduplicate(times);
      const std::vector<double> roots =
          roots_along(Program({at_time(surface, clock)}), {{0.0}}, times);
      breaks.insert(breaks.end(), roots.begin(), roots.end());
    }
  }
  const double least = 1e-12 * (end - model.start);
  std::erase_if(breaks, [&](double t) { return !(t > model.start + least && t < end - least); });
  std::ranges::sort(breaks);
  const auto same = [&](double a, double b) { return b - a < least; };
  breaks.erase(std::unique(breaks.begin(), breaks.end(), same), breaks.end());
  return breaks;
}

/// A constant that is not finite is wrong everywhere, and a point start shows one place at once.
void check_coefficients(const Model& model) {
  for (const Formula& source : model.sources) {
    const bool known = source.expr.constant() || model.initial.kind == InitialLaw::Kind::point;
    if (!known) continue;
    const double value = Program({source.expr}).at(model.start, model.initial.moments.mean)[0];
    if (std::isnan(value) || (source.expr.constant() && std::isinf(value))) {
      model.reject_coefficients_at(model.start, model.initial.moments.mean);
    }
  }
}

/// The model with the equation and the edges that the law `initial` shows. Its own law is `initial`
/// unless an edge was added.
Model completed(Model model, InitialLaw initial, const ModelSpec& spec, Parameters parameters,
                double end) {
  const double start = model.start;
  model.initial = std::move(initial);
  set_equation(model, spec, parameters);
  check_coefficients(model);

  std::vector<double> times{start};
  for (const Formula& source : model.sources) {
    if (!source.expr.depends_on_time()) continue;
    if (std::isinf(end)) {
      throw InputError(source.place + ": depends on t, so there is no stationary density to find");
    }
    times = {start, std::lerp(start, end, 0.237), std::lerp(start, end, 0.613), end};
  }
  if (times.size() > 1) {
    refuse_poles(model, std::lerp(start, end, 1.0 - 1e-9));  // Paths can end on one.
    model.breaks = breaks_in_time(model, end);
  }
  if (classify_edges(model, spec.domain, times)) {
    model.initial = law_of(spec.initial, model, parameters);
  }
  return model;
}

/// A density such as x^3 exp(-x) may be valid only within edges that the equation implies. Those
/// are sought from likely points. Unset if none of them leads to a valid model.
std::optional<Model> within_implied_edges(const Model& bare, const ModelSpec& spec,
                                          Parameters parameters, double end) {
  std::vector<std::vector<double>> points{std::vector(bare.dimension(), 0.5)};
  for (const Bump& bump : find_bumps(density_of(spec.initial, bare, parameters), bare.domain))
    points.push_back(bump.centre);
  for (std::vector<double>& point : points) {
    for (std::size_t i = 0; i < point.size(); ++i)
      point[i] = std::clamp(point[i], bare.domain[i].lower.at, bare.domain[i].upper.at);
    try {
      Model model = completed(bare, point_law(point), spec, parameters, end);
      if (model.initial.kind == InitialLaw::Kind::density) return model;
    } catch (const InputError&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace

double number(const Formula& formula, Parameters parameters) {
  const std::optional<double> value = bind_parameters(formula.expr, parameters).constant();
  if (!value) throw InputError(formula.place + ": a number is needed here, without states or t");
  if (std::isnan(*value)) throw InputError(formula.place + ": the value is not a number (NaN)");
  return *value;
}

Model make_model(const ModelSpec& spec, Parameters parameters, double start, double end) {
  Model model;
  model.state = spec.state;
  model.start = start;
  for (const RangeSpec& range : spec.domain) model.domain.push_back(range_of(range, parameters));
  model.domain.resize(model.dimension());
  InitialLaw initial;
  try {
    initial = law_of(spec.initial, model, parameters);
  } catch (const InputError&) {
    if (!spec.initial.density || model.dimension() > max_density_dimension) throw;
    if (std::optional<Model> bounded = within_implied_edges(model, spec, parameters, end))
      return *bounded;
    throw;
  }
  return completed(std::move(model), std::move(initial), spec, parameters, end);
}

void set_killing(Model& model, const Formula& rate, double end) {
  model.killing = rate.expr;
  model.sources.push_back(rate);
  if (rate.expr.depends_on_time()) model.breaks = breaks_in_time(model, end);
}

}  // namespace fisherflow
