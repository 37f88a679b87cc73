#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "family/formula/mixture.hpp"
#include "fisherflow/formula/interpolation.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "fisherflow/projection/designed.hpp"
#include "projection/designed/steering.hpp"
#include "projection/engine.hpp"

namespace fisherflow {
namespace {

using Numbers = std::vector<double>;

void require_designable(const Model& model) {
  if (model.dimension() > max_projection_dimension) {
    throw InputError(fmt::format("the designed drift takes up to {} states, not {}",
                                 max_projection_dimension, model.dimension()));
  }
  if (model.absorbs() || !model.killing.is_zero()) {
    throw InputError(
        "the designed drift keeps the mass, so it cannot be used where paths are absorbed");
  }
}

/// The velocity w of the projected density on a line: (p w)' = -p score. It is integrated from the
/// nearer end, and in ratios of densities, so it keeps its digits however far out the point is.
Numbers line_velocity(const Range& range, const FlowState& state, std::span<const double> points) {
  constexpr std::size_t order = 12;
  const Density& density = *state.density;
  const Rule usual = density.quadrature();
  Numbers edges(usual.nodes.values().begin(), usual.nodes.values().end());
  edges.insert(edges.end(), points.begin(), points.end());
  for (const double end : {range.lower.at, range.upper.at}) {
    if (std::isfinite(end)) edges.push_back(end);
  }
  sort_and_deduplicate(edges);
  const Rule rule = piecewise_rule({edges}, order, {});
  const Numbers logs = density.log_density(rule.nodes);
  const Numbers scores = state.score(rule.nodes);
  const Numbers levels = density.log_density(to_matrix(as_vector(edges).transpose()));

  // The integral of p score over panel k, over p at the edge `to`, added to what came before.
  Numbers velocity(edges.size());
  const auto carry = [&](std::size_t k, std::size_t from, std::size_t to, double sign) {
    if (!std::isfinite(levels[to])) return;
    velocity[to] = velocity[from] * std::exp(levels[from] - levels[to]);
    for (std::size_t n = k * order; n < (k + 1) * order; ++n) {
      if (!std::isfinite(logs[n])) continue;
      velocity[to] += sign * rule.weights[n] * scores[n] * std::exp(logs[n] - levels[to]);
    }
  };
  std::size_t median = 0;
  for (double mass = 0.0; mass < 0.5 * density.mass() && median + 1 < edges.size(); ++median) {
    for (std::size_t n = median * order; n < (median + 1) * order; ++n) {
      mass += rule.weights[n] * std::exp(logs[n]);
    }
    carry(median, median, median + 1, -1.0);
  }
  for (std::size_t k = edges.size() - 1; k-- > median + 1;) carry(k, k + 1, k, 1.0);

  Numbers result;
  for (const double x : points) {
    const auto k = std::ranges::lower_bound(edges, x) - edges.begin();
    result.push_back(std::isfinite(levels[k]) ? velocity[k] : std::nan(""));
  }
  return result;
}

/// One component of the steering, as a function of the states and t: linear in time between
/// slices. Formulas see it as flat. The sampler needs the drift's slope only in Newton's method,
/// for which that of the model's own drift is enough.
class SteeringTable final : public Table {
 public:
  SteeringTable(std::shared_ptr<const std::vector<Steering>> slices, std::size_t states,
                std::size_t component)
      : slices_(std::move(slices)), states_(states), component_(component) {}

  [[nodiscard]] std::string name() const override { return fmt::format("steering_{}", component_); }
  [[nodiscard]] std::size_t arity() const override { return states_ + 1; }
  [[nodiscard]] std::shared_ptr<const Table> derivative(std::size_t /*argument*/) const override {
    return nullptr;
  }
  [[nodiscard]] Numbers breaks(std::size_t /*argument*/) const override { return {}; }

  void evaluate(std::span<const double* const> arguments, std::span<double> values) const override {
    const double* const times = arguments[states_];
    auto next = slices_->begin();
    for (std::size_t n = 0; n < values.size(); ++n) {
      if (n == 0 || times[n] != times[n - 1]) {
        next = std::ranges::upper_bound(slices_->begin(), slices_->end() - 1, times[n], {},
                                        &Steering::time);
      }
      values[n] = 0.0;
      if (next == slices_->begin()) continue;
      const std::array x{arguments[0][n], arguments[states_ - 1][n]};
      const double share = (times[n] - next[-1].time()) / (next->time() - next[-1].time());
      values[n] = std::lerp(next[-1].at(x)[component_], next->at(x)[component_], share);
    }
  }

 private:
  std::shared_ptr<const std::vector<Steering>> slices_;
  std::size_t states_;
  std::size_t component_;
};

std::vector<Expr> states_of(const Model& model) {
  std::vector<Expr> states;
  for (std::size_t i = 0; i < model.dimension(); ++i) states.push_back(Expr::variable(i));
  return states;
}

/// The model's initial law if the family holds it, or if it is a point that the flow spreads.
InitialLaw projected_start(const Model& model, const FlowState& first) {
  if (first.time > model.start) return model.initial;
  const std::shared_ptr<const Density> density = first.density;
  if (model.initial.kind != InitialLaw::Kind::point) {
    const Rule nodes = density->quadrature();
    const Matrix own = values_at({model.initial.density}, nodes.nodes);
    const Numbers logs = density->log_density(nodes.nodes);
    double excess = 0.0;
    for (std::size_t n = 0; n < logs.size(); ++n) {
      excess += nodes.weights[n] * std::fmax(0.0, 1.0 - own(0, n) / std::exp(logs[n]));
    }
    if (excess < 1e-6) return model.initial;
  }
  // The square of a spline through the root of the density is never negative.
  InitialLaw law{InitialLaw::Kind::density, moments_of(density->quadrature())};
  law.bumps = {law.moments};
  PanelEdges knots;
  std::vector<Rule> lines;
  for (const MassExtent& extent : extents_of(*density, model.domain)) {
    law.panels.push_back(extent.edges(64));
    const Numbers& axis = knots.emplace_back(extent.edges(model.dimension() == 1 ? 2048 : 256));
    lines.push_back({to_matrix(as_vector(axis).transpose()), axis});
  }
  Numbers roots = density->log_density(tensor_product(lines).nodes);
  for (double& root : roots) root = std::exp(0.5 * root);
  law.density = power(
      call(interpolate("projected_start", knots, roots, Interpolation::cubic), states_of(model)),
      2.0);
  return law;
}

/// The steering at times so close that the density changes little between them.
std::vector<Steering> follow_steering(const Problem& problem, Flow& flow) {
  constexpr double fisher_step = 0.04;
  constexpr double slices_in_horizon = 48.0;
  constexpr double slices_in_span = 6.0;
  const Model& model = problem.model;
  const std::size_t most_slices = model.dimension() == 1 ? 100'000 : 5000;
  const FluxForm form(model);
  std::vector<Steering> slices;
  const auto add_slice = [&](const FlowState& state) {
    const auto* mixture = dynamic_cast<const MixtureDensity*>(state.density.get());
    if (mixture != nullptr && mixture->negative_mass() > 1e-4) {
      throw NumericalError(
          fmt::format("at t = {:.6g} the mixture is negative in places, so it is the law of no SDE",
                      state.time));
    }
    if (slices.size() == most_slices) {
      throw NumericalError("the density changes too fast for its designed drift to be tabulated");
    }
    slices.emplace_back(model, form, state);
  };
  add_slice(flow.state());
  const double end = problem.times.back();
  double from = slices.back().time();
  for (const double stop : time_spans(model, from, end)) {
    const double longest =
        std::min((end - model.start) / slices_in_horizon, (stop - from) / slices_in_span);
    // The coefficients may jump at either end, so slices stand just inside.
    const double margin = 1e-7 * (stop - from);
    const bool jumps = std::ranges::binary_search(model.breaks, from);
    double step = longest / 16.0;
    for (double t = from; t < stop - margin;) {
      step = std::min({1.5 * step, longest, fisher_step / slices.back().speed()});
      t = t == from && jumps ? from + margin : std::min(t + step, stop - margin);
      flow.advance_to(t);
      add_slice(flow.state());
    }
    from = stop;
  }
  return slices;
}

}  // namespace

Matrix designed_drift(const Model& model, const FlowState& state, const Matrix& points) {
  require_designable(model);
  const FluxForm form(model);
  Matrix drift = values_at(model.drift, points, state.time);
  if (model.dimension() == 1 && !model.domain[0].is_periodic()) {
    const Numbers wanted = line_velocity(model.domain[0], state, points.row(0));
    const RowMajor own = FluxForm::velocity(form.at(state.time, points, Numbers(wanted.size())),
                                            as_matrix(state.density->log_gradient(points)));
    for (Eigen::Index n = 0; n < own.cols(); ++n) {
      if (std::isfinite(wanted[n])) drift(0, n) += wanted[n] - own(0, n);
    }
    return drift;
  }
  const Steering steering(model, form, state);
  for (std::size_t n = 0; n < points.columns(); ++n) {
    const std::array change = steering.at({points(0, n), points(points.rows() - 1, n)});
    for (std::size_t i = 0; i < points.rows(); ++i) drift(i, n) += change[i];
  }
  return drift;
}

void add_designed_drift(Record& record, const Problem& problem, std::span<const FlowState> states) {
  const Model& model = problem.model;
  require_designable(model);
  const std::size_t d = model.dimension();
  const std::size_t count = d == 1 ? 401 : 65;
  std::vector<Numbers> axes(d);
  Numbers drifts;
  for (const FlowState& state : states) {
    std::vector<Rule> lines(d, Rule{Matrix(1, count, std::nan("")), Numbers(count)});
    for (std::size_t i = 0;
         const MassExtent& extent :
         state.density ? extents_of(*state.density, model.domain) : std::vector<MassExtent>{}) {
      std::ranges::copy(extent.edges(count - 1), lines[i++].nodes.values().begin());
    }
    for (std::size_t i = 0; i < d; ++i)
      std::ranges::copy(lines[i].nodes.values(), std::back_inserter(axes[i]));
    const Matrix points = tensor_product(lines).nodes;
    Matrix drift(d, points.columns(), std::nan(""));
    try {
      if (state.density) drift = designed_drift(model, state, points);
    } catch (const NumericalError& error) {  // The projection itself is good, and is kept.
      Attribute& status = *std::ranges::find(record.attributes, "status", &Attribute::name);
      if (std::get<std::string>(status.value) == "complete")
        status.value = fmt::format("failed: {}", error.what());
    }
    std::ranges::copy(drift.values(), std::back_inserter(drifts));
  }
  const Dimension time{"time", states.size()};
  std::vector<Dimension> shape{time, {"state", d}};
  for (std::size_t i = 0; i < d; ++i) {
    shape.push_back({"designed_index_" + model.state[i], count});
    record.datasets.push_back({"designed_axis_" + model.state[i], {time, shape.back()}, axes[i]});
  }
  record.datasets.push_back({"designed_drift", shape, drifts});
}

Problem designed_problem(const Problem& problem, const FamilyOptions& family) {
  const Model& model = problem.model;
  require_designable(model);
  if (std::isinf(problem.times.back())) throw InputError("paths need a finite end time");
  if (family.tolerance) throw InputError(family.place + ": designed paths need a fixed degree");
  const std::unique_ptr<Flow> flow = make_flow(problem, family);
  while (true) {
    try {
      flow->start();
      Problem designed = problem;
      designed.model.initial = projected_start(model, flow->state());
      const auto slices =
          std::make_shared<const std::vector<Steering>>(follow_steering(problem, *flow));
      std::vector<Expr> arguments = states_of(model);
      arguments.push_back(Expr::time());
      for (std::size_t i = 0; i < model.dimension(); ++i) {
        designed.model.drift[i] =
            model.drift[i] +
            call(std::make_shared<SteeringTable>(slices, model.dimension(), i), arguments);
      }
      return designed;
    } catch (const NumericalError& error) {
      const std::string cause = member_name(family) + ": " + flow->explain(error);
      if (!flow->remedy(error)) throw NumericalError(cause);
    }
  }
}

}  // namespace fisherflow
