#include "model/equation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {
namespace {

class EquationBuilder {
 public:
  EquationBuilder(Model& model, std::span<const double> parameters)
      : model_(model), parameters_(parameters) {}

  void from_conductivity(const FormulaMatrix& conductivity) {
    const ExprMatrix k = positive_matrix(conductivity, "conductivity");
    refuse_jumps(conductivity, "a conductivity");
    for (const auto& row : k) {
      model_.drift.emplace_back();
      model_.diffusion.emplace_back();
      for (std::size_t j = 0; j < row.size(); ++j) {
        model_.drift.back() = model_.drift.back() + derivative(row[j], Expr::variable(j));
        model_.diffusion.back().push_back(2.0 * row[j]);
      }
    }
    model_.noise = cholesky(model_.diffusion);
  }

  void from_noise(const ModelSpec& spec) {
    model_.drift = bound({spec.drift}).front();
    const ExprMatrix sigma = bound(spec.noise);
    ExprMatrix weighted = sigma;  // sigma times the correlation.
    model_.noise = sigma;
    if (!spec.correlation.empty()) {
      const ExprMatrix correlation = correlation_matrix(spec.correlation);
      weighted = product(sigma, correlation);
      model_.noise = product(sigma, cholesky(correlation));
    }
    model_.diffusion = product(weighted, transposed(sigma));
    for (std::size_t i = 0; i < sigma.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) model_.diffusion[i][j] = model_.diffusion[j][i];
    }
    if (!spec.stratonovich) return;
    refuse_jumps(spec.noise, "Stratonovich noise");
    for (std::size_t i = 0; i < sigma.size(); ++i) {
      for (std::size_t j = 0; j < sigma.size(); ++j) {
        for (std::size_t k = 0; k < sigma[i].size(); ++k) {
          model_.drift[i] =
              model_.drift[i] + 0.5 * weighted[j][k] * derivative(sigma[i][k], Expr::variable(j));
        }
      }
    }
  }

 private:
  ExprMatrix bound(const FormulaMatrix& formulas) {
    ExprMatrix matrix;
    for (const auto& row : formulas) {
      matrix.emplace_back();
      for (const Formula& formula : row) {
        matrix.back().push_back(bind_parameters(formula.expr, parameters_));
        model_.sources.push_back({matrix.back().back(), formula.place});
      }
    }
    return matrix;
  }

  /// At the start, and at a point beside it.
  [[nodiscard]] std::pair<double, double> values_of(const Expr& formula) const {
    if (const auto value = formula.constant()) return {*value, *value};
    std::vector<double> beside = model_.initial.moments.mean;
    for (double& x : beside) x += x == 0.0 ? 0.0137 : 0.0137 * x;
    const Program program({formula});
    return {program.at(model_.start, model_.initial.moments.mean)[0],
            program.at(model_.start, beside)[0]};
  }

  [[nodiscard]] bool differ(const Expr& a, const Expr& b) const {
    const auto apart = [](double u, double v) { return std::abs(u - v) > 1e-12 * std::abs(u + v); };
    const auto [a0, a1] = values_of(a);
    const auto [b0, b1] = values_of(b);
    return apart(a0, b0) || apart(a1, b1);
  }

  ExprMatrix positive_matrix(const FormulaMatrix& formulas, const char* name) {
    ExprMatrix matrix = bound(formulas);
    ExprMatrix at_start = matrix;
    for (std::size_t i = 0; i < matrix.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        if (differ(matrix[i][j], matrix[j][i])) {
          throw InputError(fmt::format("{}: the {} is not symmetric", formulas[i][j].place, name));
        }
        matrix[j][i] = matrix[i][j];
        at_start[i][j] = values_of(matrix[i][j]).first;
        if (!std::isfinite(at_start[i][j].node().value)) {
          model_.reject_coefficients_at(model_.start, model_.initial.moments.mean);
        }
      }
    }
    const ExprMatrix factor = cholesky(at_start);
    const ExprMatrix again = product(factor, transposed(factor));
    for (std::size_t i = 0; i < matrix.size(); ++i) {
      for (std::size_t j = 0; j <= i; ++j) {
        const double size = std::sqrt(at_start[i][i].node().value * at_start[j][j].node().value);
        if (!(std::abs((again[i][j] - at_start[i][j]).node().value) <= 1e-6 * size)) {
          throw InputError(
              fmt::format("{}: the {} is not positive semi-definite", formulas[i][j].place, name));
        }
      }
    }
    return matrix;
  }

  ExprMatrix correlation_matrix(const FormulaMatrix& formulas) {
    for (std::size_t i = 0; i < formulas.size(); ++i) {
      if (differ(bind_parameters(formulas[i][i].expr, parameters_), 1.0)) {
        throw InputError(formulas[i][i].place + ": a correlation matrix has 1 on its diagonal");
      }
    }
    return positive_matrix(formulas, "correlation matrix");
  }

  /// The Ito drift holds a derivative of these formulas, which a jump would make infinite.
  void refuse_jumps(const FormulaMatrix& formulas, const char* what) const {
    for (const auto& row : formulas) {
      for (const Formula& formula : row) {
        if (jumps_in_space(bind_parameters(formula.expr, parameters_))) {
          throw InputError(fmt::format("{}: {} may not jump in space; smooth the jump with tanh",
                                       formula.place, what));
        }
      }
    }
  }

  Model& model_;
  std::span<const double> parameters_;
};

}  // namespace

void set_equation(Model& model, const ModelSpec& spec, std::span<const double> parameters) {
  EquationBuilder builder(model, parameters);
  if (spec.conductivity.empty()) {
    builder.from_noise(spec);
  } else {
    builder.from_conductivity(spec.conductivity);
  }
}

}  // namespace fisherflow
