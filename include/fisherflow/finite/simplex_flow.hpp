#pragma once

#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// A function of a law q on a finite space: a formula in sums over the points.
struct Functional {
  /// Formulas in one point's probability, which is variable 0, and then in its `values`.
  std::vector<Expr> summands;
  Matrix values{};  ///< A row for each further variable, and a column for each point.

  /// Its variables are the sums, and then the probabilities themselves.
  Expr formula = Expr::variable(0);

  /// -q log q, the summand of the entropy.
  [[nodiscard]] static Expr entropy_summand();
};

struct SimplexFlow {
  std::vector<std::vector<double>> path;  ///< The law at each time that was reached.
  std::vector<double> functional;
  std::vector<double> speed;  ///< The Fisher norm of the score.
  std::string failure{};
};

/// The flow whose score is the natural gradient of the functional, which therefore rises.
/// @throws InputError if the functional is undefined at the start, which must be positive.
[[nodiscard]] SimplexFlow gradient_flow(const Functional& functional, std::span<const double> start,
                                        std::span<const double> times);

/// Motion under the Lagrangian speed^2 / 2 + kappa functional, from a start and its score. It
/// conserves speed^2 / 2 - kappa functional.
[[nodiscard]] SimplexFlow lagrangian_motion(const Functional& functional, double kappa,
                                            std::span<const double> start,
                                            std::span<const double> score,
                                            std::span<const double> times);

}  // namespace fisherflow
