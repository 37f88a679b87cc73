#include "fisherflow/model/observation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {
namespace {

using LawKind = ChannelLaw::Kind;

/// Binds formulas, and checks their values where the initial law has its mass.
class ObservationBuilder {
 public:
  ObservationBuilder(ObservationModel& result, const Model& model,
                     std::span<const double> parameters)
      : result_(result), model_(model), parameters_(parameters) {
    // Beside the mean, because the mean itself is often a pole or a zero of a sensor's noise.
    probe_ = model.initial.moments.mean;
    for (std::size_t i = 0; i < probe_.size(); ++i) {
      probe_[i] += 0.137 * std::sqrt(model.initial.moments.covariance(i, i));
    }
  }

  void from_sensors(const ObservationSpec& spec, const ModelSpec& model_spec) {
    result_.sensor = bound({spec.sensor}).front();
    const FormulaMatrix& given = spec.noise.empty() ? spec.covariance : spec.noise;
    const ExprMatrix matrix = bound(given);
    result_.covariance = spec.noise.empty() ? matrix : product(matrix, transposed(matrix));
    check_covariance(given, spec.noise.empty());
    if (spec.correlation.empty()) return;
    couple(spec.correlation, spec.noise.empty() ? cholesky(matrix) : matrix, model_spec);
  }

  void from_distributions(const std::vector<ChannelLaw>& laws) {
    result_.covariance.assign(laws.size(), std::vector<Expr>(laws.size()));
    for (std::size_t j = 0; j < laws.size(); ++j) {
      const ChannelLaw law = bound_law(laws[j]);
      const Expr& mean = law.location.expr;
      Expr variance = law.scale.expr * law.scale.expr;
      if (law.kind == LawKind::bernoulli) variance = mean * (1.0 - mean);
      if (law.kind == LawKind::poisson) variance = mean;
      if (law.kind == LawKind::student) {
        // Up to 2 degrees of freedom the variance is infinite, and that of 3 stands in for it.
        variance = variance * (1.0 + 2.0 / call(Function::max, {law.freedom.expr - 2.0, 1.0}));
      }
      result_.sensor.push_back(mean);
      result_.covariance[j][j] = variance;
      result_.distributions.push_back(law);
    }
    if (std::ranges::all_of(laws, [](const auto& law) { return law.kind == LawKind::normal; })) {
      result_.distributions.clear();
    }
  }

 private:
  [[nodiscard]] double probed(const Expr& formula) const {
    if (const auto value = formula.constant()) return *value;
    return Program({formula}).at(model_.start, probe_)[0];
  }

  /// Whether a value at the probe tells of values where data are met. A state that starts from a
  /// point has left it by then, and so has the time.
  [[nodiscard]] bool is_telling(const Expr& formula) const {
    return !formula.depends_on_time() &&
           (model_.initial.kind != InitialLaw::Kind::point || !formula.depends_on_variables());
  }

  Formula bound(const Formula& formula) {
    result_.sources.push_back({bind_parameters(formula.expr, parameters_), formula.place});
    const Expr& expr = result_.sources.back().expr;
    if (is_telling(expr) && !std::isfinite(probed(expr))) {
      throw InputError(formula.place + ": the formula is not finite where the state starts");
    }
    return result_.sources.back();
  }

  ExprMatrix bound(const FormulaMatrix& formulas) {
    ExprMatrix matrix(formulas.size());
    for (std::size_t i = 0; i < formulas.size(); ++i) {
      for (const Formula& formula : formulas[i]) matrix[i].push_back(bound(formula).expr);
    }
    return matrix;
  }

  template <class Test>
  Formula bound_if(const Formula& formula, const char* rule, const Test& holds) {
    Formula result = bound(formula);
    if (const double value = probed(result.expr); is_telling(result.expr) && !holds(value)) {
      throw InputError(fmt::format("{}: it must be {}, but is {:.6g}{}", formula.place, rule, value,
                                   result.expr.constant() ? "" : " where the state starts"));
    }
    return result;
  }

  ChannelLaw bound_law(ChannelLaw law) {
    const auto positive = [](double value) { return value > 0.0; };
    if (law.kind == LawKind::bernoulli) {
      law.location =
          bound_if(law.location, "from 0 to 1", [](double p) { return p >= 0.0 && p <= 1.0; });
    } else if (law.kind == LawKind::poisson) {
      law.location = bound_if(law.location, "0 or more", [](double rate) { return rate >= 0.0; });
    } else {
      law.location = bound(law.location);
      law.scale = bound_if(law.scale, "positive", positive);
    }
    if (law.kind == LawKind::student) law.freedom = bound_if(law.freedom, "positive", positive);
    return law;
  }

  void check_covariance(const FormulaMatrix& given, bool is_covariance) const {
    ExprMatrix values = result_.covariance;
    bool telling = true;
    for (auto& row : values) {
      for (Expr& entry : row) {
        telling = telling && is_telling(entry);
        if (result_.is_continuous() && entry.depends_on_variables()) {
          throw InputError(given[0][0].place +
                           ": the noise of continuous observations may not depend on the state, "
                           "which their quadratic variation would give away");
        }
        entry = probed(entry);
      }
    }
    const ExprMatrix factor = cholesky(values);
    for (std::size_t i = 0; i < values.size() && telling; ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        const double entry = values[i][j].node().value;
        if (std::abs(entry - values[j][i].node().value) > 1e-12 * std::abs(entry)) {
          throw InputError(given[i][j].place + ": the covariance is not symmetric");
        }
      }
      if (factor[i][i].constant().value_or(0.0) > 0.0) continue;
      throw InputError(given[i][std::min(i, given[i].size() - 1)].place +
                       (is_covariance ? ": the covariance is not positive definite"
                                      : ": each channel needs some noise of its own"));
    }
  }

  /// The user's Brownian motions are L B, with L L^T their correlation and B those of
  /// `Model::noise`. So d<V, B> = C L^-T dt, and d<Y, B> is `factor` times that.
  void couple(const FormulaMatrix& correlation, const ExprMatrix& factor,
              const ModelSpec& model_spec) {
    const ExprMatrix given = transposed(bound(correlation));
    const ExprMatrix own = model_spec.correlation.empty() ? identity_matrix(given.size())
                                                          : cholesky(bound(model_spec.correlation));
    const ExprMatrix shared = solve_lower(own, given);
    const ExprMatrix rest =
        difference(identity_matrix(given.size()), product(shared, transposed(shared)));
    const ExprMatrix root = cholesky(rest);
    for (const Expr& miss : entries_of({difference(rest, product(root, transposed(root))),
                                        difference(given, product(own, shared))})) {
      if (std::abs(probed(miss)) < 1e-6) continue;
      throw InputError(correlation[0][0].place +
                       ": no Brownian motions have these correlations: together with the model's "
                       "own, their matrix is not positive semi-definite");
    }
    if (std::ranges::all_of(entries_of({shared}), &Expr::is_zero)) return;
    result_.coupling = product(factor, transposed(shared));
  }

  ObservationModel& result_;
  const Model& model_;
  std::span<const double> parameters_;
  std::vector<double> probe_;
};

}  // namespace

ChannelSet Datum::present() const {
  ChannelSet channels = 0;
  for (std::size_t j = 0; j < values.size(); ++j) {
    if (!std::isnan(values[j])) channels |= ChannelSet{1} << j;
  }
  return channels;
}

ObservationModel make_observation_model(const ObservationSpec& spec, const ModelSpec& model_spec,
                                        const Model& model, std::span<const double> parameters) {
  ObservationModel result{.mode = spec.mode, .states = model.dimension(), .columns = spec.columns};
  ObservationBuilder builder(result, model, parameters);
  if (!spec.sensor.empty()) builder.from_sensors(spec, model_spec);
  if (!spec.distributions.empty()) builder.from_distributions(spec.distributions);
  for (const Formula& term : spec.log_likelihood) {
    result.terms.push_back(bind_parameters(term.expr, parameters));
    result.sources.push_back({result.terms.back(), term.place});
  }
  for (const Formula& period : spec.period) {
    result.period.push_back(number(period, parameters));
    if (!(result.period.back() >= 0.0 && std::isfinite(result.period.back()))) {
      throw InputError(period.place + ": a period is positive and finite, or 0 for none");
    }
  }
  result.period.resize(result.channels());
  return result;
}

std::optional<std::string> datum_fault(const ObservationModel& observation, const Datum& datum) {
  for (std::size_t j = 0; j < datum.values.size(); ++j) {
    const double y = datum.values[j];
    if (std::isnan(y)) continue;
    const LawKind kind =
        observation.distributions.empty() ? LawKind::normal : observation.distributions[j].kind;
    const char* rule = nullptr;
    if (std::isinf(y)) rule = "a datum is finite";
    if (kind == LawKind::bernoulli && y != 0.0 && y != 1.0) rule = "a Bernoulli datum is 0 or 1";
    if (kind == LawKind::poisson && (y < 0.0 || y != std::floor(y))) {
      rule = "a Poisson count is a whole number, and not negative";
    }
    if (rule != nullptr) return fmt::format("{} is {}, but {}", observation.columns[j], y, rule);
  }
  return std::nullopt;
}

}  // namespace fisherflow
