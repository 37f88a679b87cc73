#pragma once

#include <span>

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
  Program marks_;  ///< The kinks, then the sums inside the formula.
};

/// For two or three continuous variables, and modes that lie within about 30 widths of each other.
[[nodiscard]] Law law_in_space(const Program& log_density, std::size_t variables,
                               std::span<const double> parameters, const Surfaces& surfaces);

/// Room for the coordinates of some nodes, above a constant row for each parameter.
[[nodiscard]] Matrix points_with(std::size_t variables, std::size_t nodes,
                                 std::span<const double> parameters);

/// Gives a law with points and volumes its probabilities and mass. A logarithm that is not finite
/// counts as no mass.
void weigh_nodes(std::span<const double> logs, Law& law);

[[noreturn]] void cannot_normalise();

}  // namespace fisherflow
