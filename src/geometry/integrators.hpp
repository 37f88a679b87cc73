#pragma once

#include <optional>
#include <span>
#include <vector>

#include "fisherflow/geometry/sample_space.hpp"

// The methods behind `Integrator`, and what they share.
namespace fisherflow {

/// For one continuous variable. It finds every mode that a scan on all scales, or the zeros of the
/// formula's parts, point to.
class LineIntegrator {
 public:
  explicit LineIntegrator(const Expr& log_density);

  [[nodiscard]] Law law(std::span<const double> parameters, const Surfaces& splits) const;

 private:
  Program log_density_;
  std::size_t kinks_;
  Program marks_;  ///< The kinks, then the sums inside the formula and its exponents' slopes.
};

/// For two or three continuous variables. Each far peak gets nodes of its own. So do the terms of a
/// mixture, if nodes for the whole would miss any.
class SpaceIntegrator {
 public:
  SpaceIntegrator(const Expr& log_density, std::size_t variables);

  [[nodiscard]] Law law(std::span<const double> parameters, const Surfaces& surfaces) const;

 private:
  /// Unset if the terms are not all positive, or one cannot be integrated.
  [[nodiscard]] std::optional<Law> by_terms(std::span<const double> parameters,
                                            const Surfaces& surfaces) const;

  Program log_density_;
  std::size_t variables_;
  std::vector<Program> terms_;  ///< The logarithms of a mixture's terms.
};

/// Room for the coordinates of some nodes, above a constant row for each parameter.
[[nodiscard]] Matrix points_with(std::size_t variables, std::size_t nodes,
                                 std::span<const double> parameters);

/// Gives a law with points and volumes its probabilities and mass. A logarithm that is not finite
/// counts as no mass.
void weigh_nodes(std::span<const double> logs, Law& law);

[[noreturn]] void cannot_normalise();

}  // namespace fisherflow
