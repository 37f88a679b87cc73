#include "projection/formula/flow.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "family/formula/table.hpp"
#include "fisherflow/core/bytes.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/model/time_spans.hpp"
#include "fisherflow/sampling/paths.hpp"
#include "projection/guards.hpp"
#include "projection/records.hpp"
#include "projection/tensor/coefficients.hpp"

namespace fisherflow {
FluxForm::FluxForm(const Model& model) : model_(model), formulas_(model.drift) {
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      refuse_jumps(model.diffusion[i][j]);
      formulas_.push_back(0.5 * model.diffusion[i][j]);
      formulas_[i] = formulas_[i] - derivative(formulas_.back(), Expr::variable(j));
    }
  }
  program_ = Program(formulas_);
}

Matrix FluxForm::at(double t, const Matrix& points, std::span<const double> masses) const {
  constexpr double least_mass = 1e-9;
  Matrix values;
  program_.evaluate(t, points, values);
  if (std::isfinite(as_vector(values.values()).sum())) return values;
  for (std::size_t k = 0; k < values.rows(); ++k) {
    for (std::size_t n = 0; n < values.columns(); ++n) {
      if (std::isfinite(values(k, n))) continue;
      if (masses[n] > least_mass && std::isnan(values(k, n))) {
        model_.reject_coefficients_at(
            t, to_vector(as_matrix(points).col(std::ssize(masses.first(n)))));
      }
      if (std::isnan(values(k, n)) || masses[n] == 0.0) values(k, n) = 0.0;
    }
  }
  return values;
}

RowMajor FluxForm::velocity(const Matrix& coefficients, const RowMajor& log_gradient) {
  const Eigen::Index d = log_gradient.rows();
  const auto rows = as_matrix(coefficients);
  RowMajor result = rows.topRows(d);
  for (Eigen::Index i = 0; i < d; ++i) {
    for (Eigen::Index j = 0; j < d; ++j) {
      result.row(i) -= rows.row(d * (i + 1) + j).cwiseProduct(log_gradient.row(j));
    }
  }
  return result;
}

Expr FluxForm::true_rate(const Expr& density) const {
  const std::size_t d = model_.dimension();
  Expr rate;
  for (std::size_t i = 0; i < d; ++i) {
    Expr flux = formulas_[i] * density;
    for (std::size_t j = 0; j < d; ++j) {
      flux = flux - formulas_[d * (i + 1) + j] * derivative(density, Expr::variable(j));
    }
    rate = rate - derivative(flux, Expr::variable(i));
  }
  return rate;
}

Surfaces FluxForm::kinks(double t) const { return surfaces_with(formulas_, t, {}); }

FormulaFlow::FormulaFlow(const Problem& problem, FamilyOptions family)
    : problem_(problem),
      model_(problem.model),
      family_(std::move(family)),
      flux_(model_),
      stops_(time_spans(model_, model_.start, problem.times.back())) {
  if (model_.absorbs() || !model_.killing.is_zero()) {
    throw InputError(
        fmt::format("{}: a {} family keeps its mass, so it cannot be used where paths are "
                    "absorbed; use the default family",
                    family_.place, kind_name(family_.kind)));
  }
}

void FormulaFlow::begin(double t, std::span<const double> y) {
  using In = std::span<const double>;
  using Out = std::span<double>;
  OdeOptions options{.stops = {std::ranges::lower_bound(stops_, t), stops_.end()}};
  options.max_evaluations += 1000 * options.stops.size();
  solver_.emplace(OdeSystem{.rate =
                                [this](double now, In at, Out result) {
                                  ++evaluations_;
                                  return rate(now, at, result);
                                },
                            .jacobian = jacobian(),
                            .tolerances = [this](In at, Out allowed) { tolerances(at, allowed); },
                            .halts = [this](double /*t*/, In at) { return outgrows_nodes(at); }},
                  t, y, options);
}

void FormulaFlow::advance_to(double t) {
  constexpr int most_stages = 10'000;
  for (int stage = 0; stage < most_stages; ++stage) {
    solver_->advance_to(t);
    if (outgrows_nodes(unknowns())) resume();
    if (time() >= t) return;
  }
  throw NumericalError(fmt::format("the density runs away at t = {:.6g}", time()));
}

bool FormulaFlow::remedy(const NumericalError& error) {
  const double finest = model_.dimension() == 1 ? 64.0 : model_.dimension() == 2 ? 4.0 : 2.0;
  if (dynamic_cast<const TooCoarse*>(&error) == nullptr || refinement_ >= finest) return false;
  refinement_ *= 2.0;
  return true;
}

std::string FormulaFlow::remedies() const { return pack_bytes(refinement_); }

void FormulaFlow::set_remedies(std::string_view bytes) { unpack_bytes(bytes, refinement_); }

void FormulaFlow::require_agreement(const VectorXd& usual, const VectorXd& finer,
                                    double size) const {
  const double tolerance = model_.dimension() == 1 ? 1e-5 : model_.dimension() == 2 ? 1e-4 : 3e-3;
  if (!((usual - finer).norm() <= tolerance * size)) {
    throw TooCoarse(fmt::format(
        "at t = {:.6g} the density or a coefficient is too sharp for the family's nodes", time()));
  }
}

// Over a short time the covariance is the sum of span^k / k! times a, A a + a A^T, and so on, with
// A the drift's slope. The later terms carry noise to states that have none of their own.
std::pair<double, AffineFrame> FormulaFlow::spread_start(double share) const {
  const Moments& start = model_.initial.moments;
  if (model_.initial.kind != InitialLaw::Kind::point) {
    return {model_.start, AffineFrame::of(as_vector(start.mean), as_matrix(start.covariance))};
  }
  const auto d = std::ssize(start.mean);
  double first = problem_.times.at(1);
  if (!model_.breaks.empty()) first = std::min(first, model_.breaks.front());
  double span = share * (std::isinf(first) ? 1.0 : first - model_.start);
  const auto at_start = [&](const Expr& formula) {
    return Program({formula}).at(model_.start + 0.5 * span, start.mean)[0];
  };
  double pace = 0.0;
  for (Eigen::Index i = 0; i < d; ++i) {
    pace += std::abs(at_start(derivative(model_.drift[i], Expr::variable(i))));
  }
  if (std::isfinite(pace)) span = std::min(span, share / pace);
  VectorXd mean = as_vector(start.mean);
  MatrixXd slope(d, d);
  MatrixXd term(d, d);
  for (Eigen::Index i = 0; i < d; ++i) {
    mean[i] += span * at_start(model_.drift[i]);
    for (Eigen::Index j = 0; j < d; ++j) {
      const double value = at_start(derivative(model_.drift[i], Expr::variable(j)));
      slope(i, j) = std::isfinite(value) ? value : 0.0;
      term(i, j) = span * at_start(model_.diffusion[i][j]);
    }
  }
  if (!mean.allFinite() || !term.allFinite())
    model_.reject_coefficients_at(model_.start, start.mean);
  MatrixXd covariance = term;
  for (Eigen::Index k = 2; k < 2 * d; ++k) {
    const MatrixXd half = span / static_cast<double>(k) * product(slope, term);
    term = half + half.transpose();
    covariance += term;
  }
  return {model_.start + span, AffineFrame::of(mean, covariance)};
}

std::pair<double, Rule> FormulaFlow::first_law() const {
  if (model_.initial.kind == InitialLaw::Kind::density) {
    return {model_.start, rule_with_tails(model_.initial, model_.domain)};
  }
  const auto [t, frame] = spread_start(1e-3);
  const std::size_t d = model_.dimension();
  const std::size_t count = d <= 2 ? 120 : d == 3 ? 40 : d == 4 ? 18 : 8;
  Rule law = tensor_product(std::vector(d, gauss_hermite(count)));
  law.nodes = frame.to_states(law.nodes);
  fold_into(model_.domain, law.nodes);
  return {t, std::move(law)};
}

FlowState FormulaFlow::describe(std::shared_ptr<const FormulaDensity> density,
                                const Expr& score) const {
  const Expr p = density->formula();
  const TailRule law = density->rule(flux_.kinks(time()), 1.0);
  const Expr gap = flux_.true_rate(p) / p - score;
  Expr information;
  for (std::size_t i = 0; i < model_.dimension(); ++i) {
    const Expr slope = derivative(p, Expr::variable(i)) / p;
    information = information + 0.5 * model_.diffusion[i][i] * slope * slope;
  }
  const Matrix values = values_at({gap * gap, information}, law.nodes, time());
  const double square = law.mean(values.row(0));
  const double pace = law.mean(values.row(1));
  return {
      .time = time(),
      .density = std::move(density),
      .residual = std::isnan(square) ? std::numeric_limits<double>::infinity() : std::sqrt(square),
      .score =
          [score](const Matrix& points) {
            return to_vector(as_vector(values_at({score}, points).row(0)));
          },
      .mixing_time = pace > 0.0 ? 1.0 / pace : 1.0};
}

void FormulaFlow::add_formulas(Record& record, std::span<const FlowState> states) const {
  std::vector<std::string> texts;
  for (const FlowState& state : states) {
    const auto* density = static_cast<const FormulaDensity*>(state.density.get());
    texts.push_back(density != nullptr ? to_string(density->formula(), model_.state) : "");
  }
  record.datasets.push_back({"density_formula", {{"time", states.size()}}, texts});
  for (const bool upper : {false, true}) {
    record.datasets.push_back(
        series(upper ? "box_upper" : "box_lower", states, {{"state", model_.dimension()}},
               [&](const FlowState& /*state*/, std::size_t i) {
                 const Range range = model_.domain[i].is_periodic() ? Range{} : model_.domain[i];
                 return upper ? range.upper.at : range.lower.at;
               }));
  }
}

FamilyMetric choose_metric(const FamilyOptions& family, bool moments_exist) {
  if (family.metric == FamilyMetric::moment && !moments_exist) {
    throw InputError(
        family.place +
        ": the family's tails are so heavy that the means of its statistics, or their rates under "
        "this equation, do not exist; make the tails lighter, or set metric = \"fisher\"");
  }
  return family.metric.value_or(moments_exist ? FamilyMetric::moment : FamilyMetric::fisher);
}

}  // namespace fisherflow
