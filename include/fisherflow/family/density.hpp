#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// One density of a family, seen in the user's coordinates. Points have a row for each state.
/// The density lives on a box of its own, which holds all but a negligible part of the mass.
class Density {
 public:
  virtual ~Density() = default;

  /// The integral of the density: less than 1 under absorption.
  [[nodiscard]] virtual double mass() const = 0;

  /// The logarithm of the density, mass included; minus infinity outside the box.
  [[nodiscard]] virtual std::vector<double> log_density(const Matrix& points) const = 0;

  /// Reshapes `values` to a row for each statistic and a column for each point. Columns of points
  /// outside the box are zero.
  virtual void statistics(const Matrix& points, Matrix& values) const = 0;

  /// The density of the same family and frame that is nearest, in Kullback-Leibler divergence, to
  /// a law p.
  ///
  /// @param mass       the integral of p over the box
  /// @param integrals  the integral of p times each of `statistics`
  /// @throws NumericalError if the fit fails.
  [[nodiscard]] virtual std::unique_ptr<Density> best_fit(
      double mass, std::span<const double> integrals) const = 0;
};

}  // namespace fisherflow
