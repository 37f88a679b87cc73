#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/model/model.hpp"
#include "fisherflow/numerics/quadrature.hpp"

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

  /// The gradient of that logarithm, with a row for each state; zero outside the box.
  [[nodiscard]] virtual Matrix log_gradient(const Matrix& points) const = 0;

  /// Nodes, with probabilities that sum to 1 as their weights.
  ///
  /// @param surfaces    where the integrand has kinks or jumps. A family may be unable to use them.
  /// @param refinement  about so many times the usual nodes along each axis
  [[nodiscard]] virtual Rule quadrature(const Surfaces& surfaces, double refinement) const = 0;
  [[nodiscard]] Rule quadrature() const { return quadrature({}, 1.0); }

  /// Of the density divided by its mass. Those that are infinite or cannot be trusted are NaN.
  [[nodiscard]] virtual Moments moments() const;
  [[nodiscard]] virtual double mean_of(const Expr& formula, double t) const;

  /// If not, `statistics` are the scores at this member, and `best_fit` takes one scoring step.
  [[nodiscard]] virtual bool is_exponential() const { return true; }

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

/// The mean and covariance of a rule whose weights sum to 1.
[[nodiscard]] Moments moments_of(const Rule& law);

/// The integral of |p - q|.
[[nodiscard]] double l1_distance(const Density& p, const Density& q);

}  // namespace fisherflow
