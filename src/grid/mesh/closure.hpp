#pragma once

#include <array>
#include <vector>

#include "fisherflow/core/matrix.hpp"

namespace fisherflow {

/// Central differences of order 8: the weights at distances 0 to 4, on the upper side.
inline constexpr std::array<double, 5> first_difference{0.0, 4.0 / 5, -1.0 / 5, 4.0 / 105,
                                                        -1.0 / 280};
inline constexpr std::array<double, 5> second_difference{-205.0 / 72, 8.0 / 5, -1.0 / 5, 8.0 / 315,
                                                         -1.0 / 560};

/// Nodes next to a wall whose weights differ from 1, and whose operators differ from the
/// interior's.
inline constexpr int wall_rows = 9;
inline constexpr int wall_width = wall_rows + 4;

/// Summation-by-parts operators at a lower wall, of order 4 there.
///
/// With the diagonal norm H, the derivative is D = inv(H) Q, where Q + Q^T is zero but for -1 in
/// the corner. The stiffness M is D^T H D plus the squares of high differences that narrow it to
/// the interior's stencil. Each matrix is what must be added to the interior's stencil, cut off at
/// the wall, and acts on masses.
struct WallClosure {
  std::vector<double> norm;
  Matrix transport;  ///< D^T
  Matrix gradient;   ///< Q inv(H)
  Matrix diffusion;  ///< -M inv(H)
};

[[nodiscard]] const WallClosure& wall_closure();

/// Quadrature weights at 1/2, 3/2, ... that keep order 8 for an odd function on the half-line.
[[nodiscard]] std::vector<double> odd_quadrature();

/// The ratio, at the first nodes from a mirror, of the scheme's masses to the density when that
/// goes as distance^exponent. It is read off the discrete equilibrium of Bessel's process.
[[nodiscard]] std::vector<double> mirror_norm(double exponent);

}  // namespace fisherflow
