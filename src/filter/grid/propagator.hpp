#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "fisherflow/grid/solver.hpp"

namespace fisherflow {

/// exp(t L) on a line, as the matrices of the times h, 2 h, 4 h and so on. They cost as much as a
/// few predictions under a strong drift, and then serve every gap for which the mesh recurs.
class Propagator {
 public:
  /// Whether matrices pay, on a mesh of one state whose drift outruns its diffusion. It depends on
  /// nothing that the mesh has done before.
  [[nodiscard]] static bool suits(const GridSolver& solver, double duration);

  /// Reads L off a solver whose coefficients are free of time, and overwrites its masses.
  explicit Propagator(GridSolver& solver);
  Propagator(const Propagator&) = delete;
  Propagator& operator=(const Propagator&) = delete;
  ~Propagator();

  void advance(std::span<double> masses, double duration);

  [[nodiscard]] std::size_t bytes() const;

 private:
  struct Matrices;
  std::unique_ptr<Matrices> matrices_;
};

}  // namespace fisherflow
