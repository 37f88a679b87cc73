#pragma once

#include <array>
#include <span>
#include <vector>

#include "fisherflow/grid/generator.hpp"

namespace fisherflow {

/// A rough inverse of L - `decay`, to precondition solves in three states.
///
/// L is likened to the generator of jumps between nearest nodes, on this rank alone. Its incomplete
/// factors have no fill, and what they drop goes onto the diagonal, so that they nearly conserve
/// mass. No rate is negative, which keeps them stable under any drift.
class UpwindFactors {
 public:
  UpwindFactors(const Generator& generator, double decay);

  /// Both are row-major over the owned nodes.
  void solve(std::span<const double> right, std::span<double> result) const;

 private:
  using Rates = std::array<std::vector<float>, 3>;  ///< For each slot and node.

  /// Adds to each node what flows in from one side, starting at that side.
  template <int way>
  void sweep(const Rates& inflows, std::span<double> values) const;

  Box box_;
  std::array<std::ptrdiff_t, 3> strides_;
  std::vector<float> inverse_pivots_;
  Rates from_below_;  ///< These two are over the pivot.
  Rates from_above_;
};

}  // namespace fisherflow
