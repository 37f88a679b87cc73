#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "family/member.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/numerics/cvode.hpp"
#include "fisherflow/projection/flow.hpp"
#include "projection/equation.hpp"
#include "projection/layout.hpp"
#include "projection/start.hpp"

namespace fisherflow {

struct Resolution {
  std::size_t degree = 2;
  std::size_t nodes = 0;  ///< Along each axis.
  double reach = 12.0;
  bool linear_tails = false;

  /// Densities are checked and measured on these.
  [[nodiscard]] std::size_t fine_nodes() const { return 3 * nodes / 2; }
};

/// A guard has tripped: the nodes are too few.
class TooCoarse : public NumericalError {
  using NumericalError::NumericalError;
};

/// A guard has tripped: the box is too small.
class TooNarrow : public NumericalError {
  using NumericalError::NumericalError;
};

/// A guard has tripped: the family's tails turn up where the equation would have them fall.
class TailsTurnUp : public NumericalError {
  using NumericalError::NumericalError;
};

/// The projection for as long as the density touches the same walls. Any call may throw
/// NumericalError, or InputError for a coefficient that is not finite where there is mass.
class Stage {
 public:
  /// @param stops  times that no step may cross; the last is the end
  Stage(const ChartCoefficients& coefficients, const Resolution& resolution, Start start,
        const Budget& budget, const std::vector<double>& stops, const BySide<bool>& contacts);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;

  /// Returns false if the density reaches or leaves a wall before `t`.
  [[nodiscard]] bool advance_to(double t);

  [[nodiscard]] FlowState snapshot();

  /// The stage that takes over after `advance_to` has returned false.
  [[nodiscard]] std::unique_ptr<Stage> successor();

  /// Whether the drift points outward, and grows faster than linearly, beyond the box.
  [[nodiscard]] bool may_explode() const;

  [[nodiscard]] double time() const { return solver_->time(); }
  [[nodiscard]] std::size_t evaluations() const { return solver_->evaluations(); }

 private:
  /// Fits a family that is fastened to `contacts_`, and returns the unknowns.
  std::vector<double> fit(Start& start, const Budget& budget);

  [[nodiscard]] Rule law(std::span<const double> y) const;
  [[nodiscard]] BySide<bool> wanted_contacts(std::span<const double> y) const;
  void check_coefficients(double t, std::span<const double> y);
  void check_pace(double t);
  void check_guards(const Member& density) const;
  [[nodiscard]] OdeSystem system();

  const ChartCoefficients& coefficients_;
  Resolution resolution_;
  std::vector<double> stops_;
  BySide<bool> contacts_;
  BySide<double> release_mass_{};
  bool has_walls_ = false;
  std::optional<Family> family_;
  std::shared_ptr<const Setting> setting_;
  std::optional<Equation> equation_;
  std::optional<OdeSolver> solver_;
  double first_time_;
  double paced_time_;
  std::size_t calls_ = 0;
};

/// The walls that a law is near enough to for a family to be fastened to them.
[[nodiscard]] BySide<bool> nearby_walls(const Chart& chart, const Rule& law);

}  // namespace fisherflow
