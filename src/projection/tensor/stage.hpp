#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "fisherflow/numerics/cvode.hpp"
#include "projection/tensor/equation.hpp"
#include "projection/tensor/fitter.hpp"

namespace fisherflow {

/// The tolerance of long, damping steps, which are right only about where the density comes to
/// rest. Unset for steps that are right at all times.
using Haste = std::optional<double>;

/// The projection for as long as one placement suits the density. Any call may throw
/// NumericalError, or InputError for a coefficient that is not finite where there is mass.
class Stage {
 public:
  /// @param placement  the present one of `fitter`
  /// @param stops    times that no step may cross; the last is the end
  Stage(const ChartCoefficients& coefficients, const Fitter& fitter, Placement placement,
        FamilyCoordinates coordinates, double t, const MassBudget& budget,
        const std::vector<double>& stops, Haste haste);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// Returns false if the density outgrows the placement before `t`.
  [[nodiscard]] bool advance_to(double t);

  /// Runs the guards. The density is a TensorMember, and theta and eta are for its basis.
  [[nodiscard]] FlowState snapshot();

  /// Whether the drift points outward, and grows faster than linearly, beyond the box.
  [[nodiscard]] bool may_explode() const;

  [[nodiscard]] double time() const { return solver_.time(); }
  [[nodiscard]] VectorXd theta() { return equation_.theta(solver_.state()); }
  [[nodiscard]] MassBudget budget() const { return equation_.budget(solver_.state()); }
  [[nodiscard]] std::size_t evaluations() const { return solver_.evaluations(); }

 private:
  [[nodiscard]] bool is_outgrown(double t, std::span<const double> y);
  void check_coefficients(double t, std::span<const double> y);
  void check_pace(double t);
  void check_nodes(const TensorMember& density) const;
  void check_rim(const TensorMember& density) const;
  [[nodiscard]] OdeSystem system();

  const ChartCoefficients& coefficients_;
  const Fitter& fitter_;
  Placement placement_;
  const TensorFamily& family_;
  FamilyCoordinates coordinates_;
  const std::vector<double>& stops_;
  Haste haste_;
  TensorEquation equation_;
  double first_time_;
  double paced_time_;
  std::size_t calls_ = 0;
  OdeSolver solver_;
};

}  // namespace fisherflow
