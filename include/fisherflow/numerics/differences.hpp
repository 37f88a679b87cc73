#pragma once

#include <span>
#include <vector>

#include "fisherflow/numerics/optimise.hpp"

namespace fisherflow {

/// The first two derivatives of a search's value at one point.
struct Slopes {
  std::vector<double> gradient;
  Matrix hessian;
};

/// A point, what the function gave there, and how far from it differences are to be taken.
struct Probe {
  std::span<const double> point;
  std::span<const double> values;
  std::vector<double> steps;
};

// Both need a lower and an upper bound in `options` for each unknown, though they may be infinite.

/// Of a function with one column, by differences of second order that keep within the bounds.
/// @throws NumericalError if the function is undefined however short the steps are made.
[[nodiscard]] Slopes newton_slopes(const PointBatch& function, Probe probe,
                                   const SearchOptions& options);

/// Of the sum of squared columns r: 2 J^T r and 2 J^T J, with J by one-sided differences.
/// @throws NumericalError if the function is undefined on both sides of an unknown.
[[nodiscard]] Slopes gauss_newton_slopes(const PointBatch& function, Probe probe,
                                         const SearchOptions& options);

}  // namespace fisherflow
