#pragma once

#include <functional>
#include <limits>

#include "fisherflow/grid/generator.hpp"

namespace fisherflow {

/// exp(tau L) m, by Chebyshev's series on the interval [-radius, 0]:
///
///     exp(tau L) = sum over k of c_k T_k(1 + 2 L / radius),   c_k = 2 exp(-z) I_k(z),
///
/// with z = radius tau / 2 and c_0 halved. It takes about sqrt(2 z log(1 / error)) terms. Drift
/// moves eigenvalues off that interval, where the T_k grow; tau is cut until that costs no
/// accuracy.
class ChebyshevExponential {
 public:
  explicit ChebyshevExponential(Generator& generator);

  /// Advances by as much of `duration` as one series allows, with an L1 error of at most
  /// `error_rate` times that. Collective.
  /// @param on_terms  is called every few terms; if it throws, the masses are unchanged
  /// @return the time covered
  double step(Field& masses, double duration, double error_rate,
              const std::function<void()>& on_terms);

  /// About how many applications of L the next `duration` will take, in steps of at most `step`.
  [[nodiscard]] double predicted_terms(double duration, double step) const;

  /// The masses before the last step.
  [[nodiscard]] const Field& before() const { return sum_; }

  /// Their L1 norm.
  [[nodiscard]] double norm_before() const { return norm_before_; }

 private:
  /// Leaves the result in `sum_`. If it fails, it shortens `longest_`.
  bool sum_series(const Field& masses, double tau, double error,
                  const std::function<void()>& on_terms);

  Generator& generator_;
  Field current_;
  Field previous_;
  Field sum_;
  double longest_ = std::numeric_limits<double>::infinity();
  double norm_before_ = 1.0;
  double last_z_ = 0.0;
  std::vector<double> coefficients_;
  std::vector<double> tails_;
};

}  // namespace fisherflow
