#pragma once

#include <optional>
#include <string>
#include <vector>

#include "family/formula_density.hpp"
#include "fisherflow/numerics/cvode.hpp"
#include "fisherflow/projection/flow.hpp"

namespace fisherflow {

/// The equation as dp/dt = -div(p push - spread grad p), in the user's coordinates.
class FluxForm {
 public:
  /// @throws InputError if the noise jumps in space.
  explicit FluxForm(const Model& model);

  /// Rows 0 to d - 1 hold push = f - div a / 2, and row d (i + 1) + j holds a_ij / 2. A value that
  /// is NaN where there is no mass becomes zero.
  /// @throws InputError if one is not finite at a node that has some of `masses`.
  [[nodiscard]] Matrix at(double t, const Matrix& points, std::span<const double> masses) const;

  /// push - spread `log_gradient`, from the result of `at`.
  [[nodiscard]] static RowMajor velocity(const Matrix& coefficients, const RowMajor& log_gradient);

  /// The right-hand side of the Fokker-Planck equation.
  [[nodiscard]] Expr true_rate(const Expr& density) const;

  [[nodiscard]] Surfaces kinks(double t) const;

 private:
  const Model& model_;
  std::vector<Expr> formulas_;
  Program program_;
};

/// What the flows of mixtures and q-families share: CVODE, the equation, and their one remedy.
class FormulaFlow : public Flow {
 public:
  void advance_to(double t) override;
  [[nodiscard]] bool remedy(const NumericalError& error) override;
  [[nodiscard]] std::string remedies() const override;
  void set_remedies(std::string_view bytes) override;
  [[nodiscard]] std::size_t evaluations() const override { return evaluations_; }

 protected:
  /// @throws InputError if the model loses mass.
  FormulaFlow(const Problem& problem, FamilyOptions family);

  /// As in `OdeSystem`.
  virtual bool rate(double t, std::span<const double> y, std::span<double> result) = 0;
  virtual void tolerances(std::span<const double> y, std::span<double> allowed) const = 0;
  [[nodiscard]] virtual decltype(OdeSystem::jacobian) jacobian() { return {}; }

  /// When this becomes true, `resume` must lay new nodes and call `begin`.
  [[nodiscard]] virtual bool outgrows_nodes(std::span<const double> /*y*/) const { return false; }
  virtual void resume() {}

  void begin(double t, std::span<const double> y);
  [[nodiscard]] double time() const { return solver_->time(); }
  [[nodiscard]] std::span<const double> unknowns() const { return solver_->state(); }

  /// The initial mean and covariance, and their time. A point is first spread into a Gaussian, over
  /// at most this share of the time to the first output.
  [[nodiscard]] std::pair<double, AffineFrame> spread_start(double share = 1e-6) const;

  /// The same as nodes. A point is spread further, as fixed statistics cannot tell narrow laws
  /// apart.
  [[nodiscard]] std::pair<double, Rule> first_law() const;

  /// All of a state but theta and eta. The residual is in the Fisher norm.
  [[nodiscard]] FlowState describe(std::shared_ptr<const FormulaDensity> density,
                                   const Expr& score) const;

  /// Asks for more nodes unless the rates on the usual and on finer ones agree.
  void require_agreement(const VectorXd& usual, const VectorXd& finer, double size) const;

  /// The dataset `density_formula`.
  void add_formulas(Record& record, std::span<const FlowState> states) const;

  const Problem& problem_;
  const Model& model_;
  FamilyOptions family_;
  FluxForm flux_;
  double refinement_ = 1.0;

 private:
  std::vector<double> stops_;
  std::optional<OdeSolver> solver_;
  std::size_t evaluations_ = 0;
};

/// Whether the moment metric is used: on request, or else wherever its integrals exist.
/// @throws InputError if it is asked for and they do not.
[[nodiscard]] FamilyMetric choose_metric(const FamilyOptions& family, bool moments_exist);

}  // namespace fisherflow
