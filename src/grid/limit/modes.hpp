#pragma once

#include <complex>
#include <cstddef>
#include <span>
#include <vector>

#include "grid/limit/stationary.hpp"

// The slowest modes of a model that does not depend on time. All calls are collective.
namespace fisherflow {

/// L u = -rate u, for the backward generator L.
struct Mode {
  std::complex<double> rate;
  std::vector<double> real;  ///< u at this rank's nodes, row-major.
  std::vector<double> imaginary;
};

/// Scales a mode to mean square 1, and turns it so that it correlates positively with a ramp.
/// @param weights  at the nodes `owned`, which are this rank's among the `whole`
void normalise(Mode& mode, std::span<const double> weights, const Box& owned, const Box& whole,
               const Communicator& comm);

/// The generator's slowest modes, by SLEPc, with mean square 1 under `weight`. Without absorption
/// the constant function is left out.
[[nodiscard]] std::vector<Mode> slowest_modes(GridSolver& solver, std::size_t count,
                                              const Field& weight);

struct LimitAndModes {
  Limit limit;
  std::vector<Mode> modes;  ///< With mean square 1 under the stationary masses.
};

/// As `settle`, and finds `count` modes too. With two states, one factorisation serves both.
[[nodiscard]] LimitAndModes settle_with_modes(GridSolver& solver, std::size_t count,
                                              const LimitRequest& request = {});

}  // namespace fisherflow
