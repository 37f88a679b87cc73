#include "filter/moment/quantiles.hpp"

namespace fisherflow::moment {
namespace {

constexpr double most_roughness = 0.13;
constexpr double least_level = 0.01;

/// The distribution function is interpolated through so many ends of cells.
constexpr std::size_t ends = 8;

/// Each of those needs the masses of three cells on either side.
constexpr std::size_t margin = ends / 2 + 3;

/// The integral up to the end of cell 0, less the sum of the masses up to there, by Euler and
/// Maclaurin: d / 24 - 17 d^3 / 5760 + 367 d^5 / 967680, with d the central difference.
double end_correction(const double* mass) {
  constexpr double third = -17.0 / 5760.0;
  constexpr double fifth = 367.0 / 967680.0;
  return (1.0 / 24.0 - 3.0 * third + 10.0 * fifth) * (mass[1] - mass[0]) +
         (third - 5.0 * fifth) * (mass[2] - mass[-1]) + fifth * (mass[3] - mass[-2]);
}

/// How far into cell 0 the integral from the start of that cell reaches `wanted`.
double place_in_cell(const double* mass, double wanted) {
  // Newton's form, on the ends -3, ..., 4 of the cells.
  constexpr auto behind = static_cast<std::ptrdiff_t>(ends / 2 - 1);
  std::array<double, ends> table;
  double sum = -mass[-1] - mass[-2] - mass[-3];
  for (std::size_t j = 0; j < ends; ++j) {
    const double* const cell = mass - behind + j;
    table[j] = sum + end_correction(cell - 1);
    sum += *cell;
  }
  double u = (wanted - table[behind]) / (table[behind + 1] - table[behind]);
#pragma GCC unroll 8
  for (std::size_t order = 1; order < ends; ++order) {
#pragma GCC unroll 8
    for (std::size_t j = ends - 1; j >= order; --j) {
      table[j] = (table[j] - table[j - 1]) * (1.0 / static_cast<double>(order));
    }
  }
  for (int step = 0; step < 2; ++step) {
    double value = table.back();
    double slope = 0.0;
#pragma GCC unroll 8
    for (std::size_t j = ends - 1; j-- > 0;) {
      const double factor = u + (behind - static_cast<double>(j));
      slope = slope * factor + value;
      value = value * factor + table[j];
    }
    u -= (value - wanted) / slope;
  }
  return u;
}

}  // namespace

bool node_quantiles(const NodeSet& nodes, const NodeDensity& density, double roughness,
                    std::span<const double> levels, std::span<double> z) {
  if (roughness > most_roughness) return false;
  const double* const mass = density.mass[0];
  std::size_t cell = 0;
  double below = 0.0;
  for (std::size_t k = 0; k < levels.size(); ++k) {
    if (std::min(levels[k], 1.0 - levels[k]) < least_level) return false;
    const double wanted = levels[k] * density.sum;
    while (cell + margin < nodes.count && below + mass[cell] < wanted) below += mass[cell++];
    if (cell < margin || cell + margin >= nodes.count) return false;
    // A cell between two bumps, or on a steep flank, is not on a low polynomial.
    if (std::max(mass[cell - 1], mass[cell + 1]) > 3.5 * mass[cell]) return false;
    z[k] = nodes.z_at(static_cast<double>(cell) + place_in_cell(mass + cell, wanted - below));
  }
  return true;
}

}  // namespace fisherflow::moment
