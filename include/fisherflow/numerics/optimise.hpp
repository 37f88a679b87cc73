#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/matrix.hpp"

// Bounded minimisation in a few unknowns, by TAO's Newton trust-region method on derivatives from
// differences. The search runs on this rank alone and is deterministic, so ranks that make the same
// call stay in step, and their callbacks may be collective.
namespace fisherflow {

/// The function at each row of `points`, as the same row of the result. The points of one set of
/// differences come in one call, so that the caller can share them among ranks. A row that is not
/// finite marks a point where the function is undefined, and the search backs away from it.
using PointBatch = std::function<Matrix(const Matrix& points)>;

struct SearchOptions {
  /// One for each unknown, or empty for none. A bound may be infinite. No point beyond is tried.
  std::vector<double> lower{};
  std::vector<double> upper{};

  /// A large change in each unknown. Empty for the size of its start, or 1 where that is zero.
  std::vector<double> scales{};

  /// The search has converged once Newton's step promises to gain less than `tolerance` plus
  /// `relative_tolerance` times the value. That must be well above the function's noise.
  double tolerance = 1e-6;
  double relative_tolerance = 0.0;

  /// The differences' step, relative to each unknown's size. `minimise` adapts it to the curvature.
  double step = 1e-4;

  std::size_t max_iterations = 100;

  /// Told each point that improves on the last, before its derivatives are taken, and its value.
  /// It may return false to end the search there.
  std::function<bool(std::span<const double> point, double value)> on_iterate{};
};

/// The best point that a search has reached.
struct Optimum {
  std::vector<double> point;
  double value = 0.0;

  /// Empty at a minimum; otherwise why the search stopped short, as a clause for a message.
  std::string shortfall{};

  /// The value's second derivatives at `point`; empty if they were not taken there. For least
  /// squares it is Gauss and Newton's 2 J^T J.
  Matrix hessian{};

  std::vector<bool> on_bound{};     ///< Whether a bound holds each unknown back.
  std::vector<double> residuals{};  ///< For least squares.
  std::size_t iterations = 0;
  std::size_t evaluations = 0;

  /// What a step of Newton's from `point` would gain; infinite if that is not known.
  double promise = std::numeric_limits<double>::infinity();
};

/// Minimises a function that gives one column. An iteration takes n (n + 1) + 1 points.
/// @throws NumericalError if the function is undefined at the start; and whatever a callback threw,
///         unless that was a NumericalError after the start, which becomes the shortfall.
[[nodiscard]] Optimum minimise(const PointBatch& function, std::span<const double> start,
                               const SearchOptions& options = {});

/// Minimises the sum of the squares of the function's columns. An iteration takes n + 1 points.
/// @throws as `minimise` does.
[[nodiscard]] Optimum least_squares(const PointBatch& residuals, std::span<const double> start,
                                    const SearchOptions& options = {});

/// The inverse of the Hessian over the unknowns that are not on a bound: the covariance of the
/// estimate, if the value is minus a log-likelihood. The row and column of an unknown are NaN if it
/// is on a bound or takes part in a direction in which the function does not curve upward.
[[nodiscard]] Matrix inverse_hessian(const Optimum& optimum);

}  // namespace fisherflow
