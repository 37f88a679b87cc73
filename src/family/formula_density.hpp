#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "family/tail_rule.hpp"
#include "fisherflow/family/density.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

/// A member of a family that is not exponential, known as a formula of the user's states.
class FormulaDensity : public Density {
 public:
  explicit FormulaDensity(std::vector<Range> domain) : domain_(std::move(domain)) {}

  /// It has integral 1, and for a mixture it may be negative in places.
  [[nodiscard]] virtual Expr formula() const = 0;

  /// Nodes, with the density times their volumes as weights.
  [[nodiscard]] virtual TailRule rule(const Surfaces& surfaces, double refinement) const = 0;

  [[nodiscard]] const std::vector<Range>& domain() const { return domain_; }

  [[nodiscard]] double mass() const override { return 1.0; }
  [[nodiscard]] bool is_exponential() const override { return false; }
  [[nodiscard]] std::vector<double> log_density(const Matrix& points) const override;
  [[nodiscard]] Matrix log_gradient(const Matrix& points) const override;

  /// Of the positive part.
  [[nodiscard]] Rule quadrature(const Surfaces& surfaces, double refinement) const override;
  [[nodiscard]] Moments moments() const override;
  [[nodiscard]] double mean_of(const Expr& formula, double t) const override;

  /// The scores of this member.
  void statistics(const Matrix& points, Matrix& values) const override;

  /// One step of Fisher's scoring, shortened until it ends on a density.
  [[nodiscard]] std::unique_ptr<Density> best_fit(double mass,
                                                  std::span<const double> integrals) const override;

 protected:
  /// The derivatives of the log-density by independent parameters, up to constants.
  [[nodiscard]] virtual std::vector<Expr> scores() const = 0;

  /// The member after a change of those parameters; null if that is no density.
  [[nodiscard]] virtual std::unique_ptr<Density> moved(const VectorXd& change) const = 0;

 private:
  /// Puts `outside` in the place of values that are not finite, or lie beyond a bound.
  [[nodiscard]] Matrix evaluate(const Program& program, const Matrix& points, double outside) const;

  std::vector<Range> domain_;

  // Compiled when they are first needed.
  mutable std::optional<Program> log_;
  mutable std::optional<Program> gradient_;
  mutable std::optional<Program> scores_;
};

/// The formulas at `points`, with a row for each formula.
[[nodiscard]] Matrix values_at(const std::vector<Expr>& formulas, const Matrix& points,
                               double t = 0.0);

/// The sum of coefficients[k] formulas[k].
[[nodiscard]] Expr combination(std::span<const Expr> formulas, const VectorXd& coefficients);

}  // namespace fisherflow
