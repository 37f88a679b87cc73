#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/numerics/cvode.hpp"
#include "projection/equation.hpp"
#include "projection/fitter.hpp"

namespace fisherflow {

/// The projection for as long as one footing suits the density. Any call may throw NumericalError,
/// or InputError for a coefficient that is not finite where there is mass.
class Stage {
 public:
  /// @param footing  the present one of `fitter`
  /// @param stops    times that no step may cross; the last is the end
  Stage(const ChartCoefficients& coefficients, const Fitter& fitter, Footing footing,
        FamilyCoordinates coordinates, double t, const Budget& budget,
        const std::vector<double>& stops);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// Returns false if the density outgrows the footing before `t`.
  [[nodiscard]] bool advance_to(double t);

  /// Runs the guards. The density is a Member, and theta and eta are for its basis.
  [[nodiscard]] FlowState snapshot();

  /// Whether the drift points outward, and grows faster than linearly, beyond the box.
  [[nodiscard]] bool may_explode() const;

  [[nodiscard]] double time() const { return solver_.time(); }
  [[nodiscard]] VectorXd theta() { return equation_.theta(solver_.state()); }
  [[nodiscard]] Budget budget() const { return equation_.budget(solver_.state()); }
  [[nodiscard]] std::size_t evaluations() const { return solver_.evaluations(); }

 private:
  [[nodiscard]] bool is_outgrown(double t, std::span<const double> y);
  void check_coefficients(double t, std::span<const double> y);
  void check_pace(double t);
  void check_nodes(const Member& density) const;
  void check_rim(const Member& density) const;
  [[nodiscard]] OdeSystem system();

  const ChartCoefficients& coefficients_;
  const Fitter& fitter_;
  Footing footing_;
  const Family& family_;
  FamilyCoordinates coordinates_;
  const std::vector<double>& stops_;
  Equation equation_;
  double first_time_;
  double paced_time_;
  std::size_t calls_ = 0;
  OdeSolver solver_;
};

}  // namespace fisherflow
