#pragma once

#include <array>
#include <numeric>
#include <span>
#include <vector>

#include "finance/grid_law.hpp"
#include "fisherflow/grid/solve.hpp"

namespace fisherflow {

/// A companion grid's cells and box on one axis, relative to the grid's own. Under a power tail a
/// shorter box loses hardly more, so it also leaves out several times the mass.
inline constexpr double companion_cell = 4.0 / 3.0;
inline constexpr double companion_extent = 0.94;
inline constexpr double companion_cut = 4.0;

/// One quote's error in price, by the axis that causes it.
struct Verdict {
  QuotePrice price;
  bool by_put = false;
  std::array<double, max_grid_dimension> errors{};
  double vega = 0.0;
  double allowed = 0.0;

  [[nodiscard]] double error() const { return std::reduce(errors.begin(), errors.end()); }
};

/// How many of its own standard deviations out a quote's volatility is held to the tolerance. One
/// that lies further is held to the error in price of an option at that depth.
[[nodiscard]] double depth_of(const Smile& smile, std::size_t k, bool follows_tails);

/// One expiry on a grid, against the same on a companion for each axis.
struct SmileCheck {
  const GridLaw& law;
  const Smile& smile;
  std::span<const Smile> companions;
  double tolerance;
  bool follows_tails;

  /// The relative changes in the law's mean and in its discount, summed over the companions.
  [[nodiscard]] double forward_change() const;
  [[nodiscard]] double discount_change() const;

  /// For quote k of the expiry, priced in the way that errs less.
  [[nodiscard]] Verdict verdict(std::size_t k) const;
};

}  // namespace fisherflow
