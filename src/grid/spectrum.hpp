#pragma once

#include <complex>
#include <cstddef>
#include <vector>

#include "fisherflow/grid/solver.hpp"

// What a model that does not depend on time does in the long run. All calls are collective.
namespace fisherflow {

/// L u = -rate u, for the backward generator L.
struct Mode {
  std::complex<double> rate;
  std::vector<double> real;  ///< u at this rank's nodes, row-major.
  std::vector<double> imaginary;
};

/// The generator's slowest modes, by SLEPc, with mean square 1 under `weight`. Without absorption
/// the constant function is left out.
[[nodiscard]] std::vector<Mode> slowest_modes(GridSolver& solver, std::size_t count,
                                              const Field& weight);

struct LimitRequest {
  std::size_t modes = 0;
  double accuracy = 1e-10;  ///< In L1, where the masses are found by iteration.
  double relaxation = 0.0;  ///< As a coarser grid has found it, which saves time in 3-D.
};

struct Limit {
  /// The rate at which mass leaks from the box, over the slowest rate of relaxation. This is about
  /// the error that the box causes, and it is near 1 if there is no unique limit. With one state
  /// the box lets no mass out, and this is zero.
  double leak = 0.0;
  double relaxation = 0.0;    ///< That slowest rate, roughly, in 3-D; otherwise zero.
  std::vector<Mode> modes{};  ///< With mean square 1 under the stationary masses.
};

/// Replaces the solver's masses by the stationary ones.
[[nodiscard]] Limit settle(GridSolver& solver, const LimitRequest& request);

/// The integral of the masses over all later time, under absorption. Its sum is the mean time left
/// until exit, and L of it is what each sink has yet to take.
[[nodiscard]] Field occupation(GridSolver& solver);

}  // namespace fisherflow
