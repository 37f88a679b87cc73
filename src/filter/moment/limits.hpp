#pragma once

#include <algorithm>
#include <cstddef>

// What a fit and a posterior must meet, whether one path is filtered or several at once.
namespace fisherflow::moment {

/// The weight of a fit's penalty, unless Newton's steps raise bumps in the tails.
inline constexpr double first_epsilon = 1e-8;

/// How far the penalty may hold the means from their targets, in units of their spread under
/// N(0, I). A sharp member has large parameters, and needs less penalty to meet this.
inline constexpr double allowed_mismatch = 1e-4;

/// Newton's decrement is twice the Kullback-Leibler divergence from the best member. Below this,
/// the objective is close to its parabola.
inline constexpr double large_decrement = 0.1;

/// When a fit ends. Its errors add up over the substeps, so they fall faster than the tolerance.
class FitGoal {
 public:
  explicit FitGoal(double tolerance) : error_(200.0 * tolerance * tolerance) {}

  /// The decrement to reach from `first`. A small step must not lose a share of its effect.
  template <class Number>
  [[nodiscard]] Number from(const Number& first) const {
    constexpr double natural_step = 1e-3;  // The decrement at which both bounds are the same.
    constexpr double rounding = 1e-15;
    using std::max;
    using std::min;
    return max(error_ * error_ * min(first * (1.0 / natural_step), Number(1.0)), Number(rounding));
  }

 private:
  double error_;
};

/// No node counts for more than this in a density's roughness, which so tends to 0 at a jump too.
inline constexpr double roughness_cap = 1e3;

/// The mass that a posterior may have in the outer shell of the ball of its nodes.
inline constexpr double allowed_rim = 1e-4;

/// A datum is flagged if, on the posterior's average, the logarithm of the prior is this far below
/// its own mean. With one state that is where a Gaussian is at 4.9 standard deviations; further
/// out, a member's means say little about its density.
[[nodiscard]] constexpr double allowed_surprise(std::size_t states) {
  return 10.0 + 1.5 * static_cast<double>(states);
}

}  // namespace fisherflow::moment
