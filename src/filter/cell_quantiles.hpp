#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace fisherflow {

/// A midpoint rule that is cut between two cells lacks these times the first, second and third mass
/// beyond the cut, less the same of those before it. By Euler and Maclaurin that is
/// d / 24 - 17 d^3 / 5760 + 367 d^5 / 967680, with d the central difference.
inline constexpr std::array midpoint_end_weights{1.0 / 24.0 + 51.0 / 5760.0 + 3670.0 / 967680.0,
                                                 -17.0 / 5760.0 - 1835.0 / 967680.0,
                                                 367.0 / 967680.0};

/// The quantiles of a smooth density on a line, from its `masses`: its values at the centres of
/// equal cells, times their width. They err by about 1e-4 standard deviations with three cells in
/// one, and fall as the eighth power of the cells.
///
/// @param sum       of the masses
/// @param closures  how many masses at each end are only weights of a quadrature
/// @param levels    increasing
/// @param places    gets each quantile, in cells from the lower end of the first
/// @return false if a level lies too far out, too near an end or on too steep a flank
[[nodiscard]] bool cell_quantiles(std::span<const double> masses, double sum,
                                  std::array<std::size_t, 2> closures,
                                  std::span<const double> levels, std::span<double> places);

}  // namespace fisherflow
