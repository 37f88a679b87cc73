#pragma once

#include <memory>
#include <vector>

#include "family/formula/table.hpp"
#include "fisherflow/family/options.hpp"

// A q-exponential density, with q > 1, is (gamma . (1, F))^-m with m = 1 / (q - 1). Its base is
// linear in gamma, and scaling gamma normalises it, so psi never has to be found as a root.
namespace fisherflow {

struct QFamily {
  double q = 1.0;
  std::vector<Formula> terms;  ///< The constant 1, and then the statistics.
  std::vector<Range> domain;

  [[nodiscard]] double exponent() const { return 1.0 / (q - 1.0); }
};

/// Where a q-family's nodes lie.
struct QWindow {
  VectorXd centre;
  VectorXd widths;
  double refinement = 1.0;
};

class QDensity final : public FormulaDensity {
 public:
  /// Scales `gamma` so that the mass is 1.
  QDensity(std::shared_ptr<const QFamily> family, const VectorXd& gamma, QWindow window);

  /// NaN if `gamma` gave no density.
  [[nodiscard]] double mass_as_given() const { return mass_as_given_; }

  [[nodiscard]] const QWindow& window() const { return window_; }
  [[nodiscard]] VectorXd theta() const;
  [[nodiscard]] double psi() const;
  [[nodiscard]] VectorXd escort_means() const;

  /// The rate of the log-density when gamma changes at `rate`, relative to gamma as it was given.
  [[nodiscard]] Expr score(const VectorXd& rate) const;

  [[nodiscard]] Expr formula() const override;
  [[nodiscard]] TailRule rule(const Surfaces& surfaces, double refinement) const override;

 private:
  [[nodiscard]] std::vector<Expr> scores() const override;
  [[nodiscard]] std::unique_ptr<Density> moved(const VectorXd& change) const override;
  [[nodiscard]] Expr base() const { return combination(terms_, gamma_); }

  std::shared_ptr<const QFamily> family_;
  std::vector<Expr> terms_;
  VectorXd gamma_;
  QWindow window_;
  double mass_as_given_;
};

/// A q-family on the nodes of one window. Members are given by beta, the coefficients of the base
/// in orthonormal terms, and with the window's volume as the unit.
class QNodes {
 public:
  /// @throws InputError if the statistics are dependent.
  QNodes(std::shared_ptr<const QFamily> family, QWindow window, const Surfaces& kinks);

  [[nodiscard]] const QWindow& window() const { return window_; }
  [[nodiscard]] const TailRule& rule() const { return rule_; }
  [[nodiscard]] const FormulaTable& table() const { return table_; }

  [[nodiscard]] VectorXd to_gamma(const VectorXd& beta) const;
  [[nodiscard]] VectorXd from_gamma(const VectorXd& gamma) const;

  [[nodiscard]] Eigen::ArrayXd base(const VectorXd& beta) const;

  /// The probability of each node; NaN where the base is not positive.
  [[nodiscard]] Eigen::ArrayXd masses(const Eigen::ArrayXd& base) const;

  /// The window that suits a member.
  [[nodiscard]] QWindow window_for(const VectorXd& beta) const;

  /// A member whose tails fall as fast as the statistics allow.
  /// @throws InputError if even that has no finite integral.
  [[nodiscard]] VectorXd lightest() const;

  /// The ordinary means of the terms, and the member near `guess` that has them; NaN if none has.
  [[nodiscard]] VectorXd means(const VectorXd& beta) const;
  [[nodiscard]] VectorXd with_means(const VectorXd& means, VectorXd guess) const;

  // These throw NumericalError if there is no such member.
  [[nodiscard]] VectorXd nearest(const Rule& law, FamilyMetric metric) const;
  [[nodiscard]] VectorXd with_escort_means(const VectorXd& eta) const;
  [[nodiscard]] VectorXd with_theta(const VectorXd& theta) const;

 private:
  [[nodiscard]] VectorXd normalised(const VectorXd& beta) const;

  /// The beta at which the integrals of the terms times base^-power are `target`.
  [[nodiscard]] VectorXd match(const VectorXd& target, double power) const;
  bool descend(VectorXd& beta, const VectorXd& target, double power, double barrier) const;

  std::shared_ptr<const QFamily> family_;
  QWindow window_;
  double unit_;  ///< The volume of the window.
  TailRule rule_;
  FormulaTable table_;
};

}  // namespace fisherflow
