#pragma once

#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

inline constexpr std::size_t max_integrated_variables = 3;

/// The values of a variable or a parameter. A map from the whole line makes it unbounded.
struct ValueRange {
  double lower = -std::numeric_limits<double>::infinity();
  double upper = std::numeric_limits<double>::infinity();
  bool is_discrete = false;  ///< Whole numbers from `lower`. They are not mapped.

  /// The value at the point y of the line: y, an exponential or a logistic function.
  [[nodiscard]] Expr value(const Expr& y) const;
  [[nodiscard]] double coordinate(double x) const;

  struct Jet {
    double value, slope, bend;
  };
  [[nodiscard]] Jet at(double y) const;
};

/// The logarithm of a density, taken through its products, with no kink that it lacks itself.
/// @param ranges  of its variables
[[nodiscard]] Expr smooth_log(const Expr& density, std::span<const ValueRange> ranges);

/// A log-density in the first variables, as one in their unbounded coordinates.
[[nodiscard]] Expr on_the_line(const Expr& log_density, std::span<const ValueRange> supports);

/// Probabilities at nodes that resolve a density wherever it lies, and however wide it is.
struct Law {
  Matrix points;  ///< The unbounded coordinates, then a constant row for each parameter.
  std::vector<double> probabilities;
  std::vector<double> volumes;  ///< The weights of the rule itself.
  double log_mass = 0.0;
  std::vector<double> edges{};  ///< Of the Gauss panels, for one continuous variable.
};

/// Integrates exp(log_density), a formula in the unbounded coordinates and then in parameters.
class Integrator {
 public:
  Integrator(const Expr& log_density, const std::vector<ValueRange>& supports);

  /// @param splits  surfaces on which an integrand is singular, given all the rows of `Law::points`
  /// @throws NumericalError if the density cannot be normalised, or cannot be resolved.
  [[nodiscard]] Law law(std::span<const double> parameters, const Surfaces& splits = {}) const;

 private:
  struct Methods;
  std::shared_ptr<const Methods> methods_;
};

}  // namespace fisherflow
