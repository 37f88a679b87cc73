#include "filter/cell_quantiles.hpp"

#include <algorithm>

namespace fisherflow {
namespace {

constexpr double least_level = 0.005;

/// A cell between two bumps, or on a flank that is steeper than this, is not on a low polynomial.
constexpr double steepest_rise = 3.5;

/// The distribution function is interpolated through so many ends of cells.
constexpr int ends = 8;

/// Each of those needs the masses of three cells on either side.
constexpr int reach = ends / 2 + 2;

/// Levels are solved for side by side, so many at a time.
constexpr std::size_t batch = 8;

using Polynomial = std::array<double, ends>;

/// The integral up to the end of cell 0, less the sum of the masses up to there.
constexpr double end_correction(const double* mass) {
  double sum = 0.0;
  for (int k = 0; k < 3; ++k) sum += midpoint_end_weights.at(k) * (mass[1 + k] - mass[-k]);
  return sum;
}

/// The integral up to u cells into cell 0, less the masses before that cell, in powers of u.
constexpr Polynomial rise_in_cell(const double* mass) {
  // Newton's form, on the ends -3, ..., 4 of the cells.
  constexpr int behind = ends / 2 - 1;
  Polynomial table{};
  double sum = -mass[-1] - mass[-2] - mass[-3];
  for (int j = 0; j < ends; ++j) {
    table[j] = sum + end_correction(mass - behind + j - 1);
    sum += mass[j - behind];
  }
  for (int order = 1; order < ends; ++order) {
    for (int j = ends - 1; j >= order; --j) table[j] = (table[j] - table[j - 1]) / order;
  }
  Polynomial powers{};
  for (int j = ends - 1; j >= 0; --j) {
    for (int k = ends - 1; k >= 0; --k) {
      powers[k] = (behind - j) * powers[k] + (k > 0 ? powers[k - 1] : table[j]);
    }
  }
  return powers;
}

/// That is linear in the masses. Row j is for a unit mass j - `reach` cells away.
constexpr auto unit_rises = [] {
  std::array<Polynomial, 2 * reach + 1> rises{};
  for (std::size_t j = 0; j < rises.size(); ++j) {
    std::array<double, 2 * reach + 1> mass{};
    mass[j] = 1.0;
    rises[j] = rise_in_cell(mass.data() + reach);
  }
  return rises;
}();

/// The root in [0, 1] of each polynomial, which is nearly a line. `powers[k]` holds their u^k.
std::array<double, batch> roots(const std::array<std::array<double, batch>, ends>& powers) {
  std::array<double, batch> result;
#pragma omp simd
  for (std::size_t n = 0; n < batch; ++n) {
    double u = -powers[0][n] / (powers[1][n] + powers[2][n] + powers[3][n]);
#pragma GCC unroll 3
    for (int step = 0; step < 3; ++step) {
      double value = powers[ends - 1][n];
      double slope = 0.0;
#pragma GCC unroll 8
      for (int k = ends - 2; k >= 0; --k) {
        slope = slope * u + value;
        value = value * u + powers[k][n];
      }
      u -= value / slope;
    }
    result[n] = u;
  }
  return result;
}

}  // namespace

bool cell_quantiles(std::span<const double> masses, double sum, std::array<std::size_t, 2> closures,
                    std::span<const double> levels, std::span<double> places) {
  const std::size_t end = masses.size() - std::min(masses.size(), closures[1] + reach);
  std::size_t cell = 0;
  double below = 0.0;
  std::size_t known = 0;  // The cell that `rise` is of.
  Polynomial rise{};
  for (std::size_t first = 0; first < levels.size(); first += batch) {
    const std::size_t count = std::min(batch, levels.size() - first);
    std::array<std::array<double, batch>, ends> powers{};
    powers[1].fill(1.0);
    for (std::size_t n = 0; n < count; ++n) {
      const double level = levels[first + n];
      if (std::min(level, 1.0 - level) < least_level) return false;
      const double wanted = level * sum;
      for (; cell + 4 < end; cell += 4) {
        const double* const mass = &masses[cell];
        const double after = below + ((mass[0] + mass[1]) + (mass[2] + mass[3]));
        if (after >= wanted) break;
        below = after;
      }
      while (cell < end && below + masses[cell] < wanted) below += masses[cell++];
      if (cell < closures[0] + reach || cell >= end) return false;
      if (std::max(masses[cell - 1], masses[cell + 1]) > steepest_rise * masses[cell]) return false;
      if (cell != known) {
        known = cell;
        rise = {};
        for (std::size_t j = 0; j < unit_rises.size(); ++j) {
          const double mass = masses[cell - reach + j];
#pragma omp simd
          for (int k = 0; k < ends; ++k) rise[k] += mass * unit_rises[j][k];
        }
      }
      for (int k = 0; k < ends; ++k) powers[k][n] = rise[k];
      powers[0][n] += below - wanted;
      places[first + n] = static_cast<double>(cell);
    }
    const std::array<double, batch> found = roots(powers);
    for (std::size_t n = 0; n < count; ++n) places[first + n] += found[n];
  }
  return true;
}

}  // namespace fisherflow
