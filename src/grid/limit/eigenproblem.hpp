#pragma once

#include <slepceps.h>

#include <cstddef>
#include <vector>

#include "grid/operator/assembly.hpp"

// The generator's eigenvalues near zero, by SLEPc. Only the layout's workers may call these.
namespace fisherflow {

using OwnedEps = Owned<EPS, EPSDestroy>;

[[nodiscard]] OwnedEps make_eigensolver(const Layout& layout);

/// The matrix of L, with the sinks' own eigenvalues, which are zero, moved out of the way.
[[nodiscard]] OwnedMat draining_operator(Generator& generator);

/// Finds at least `count` eigenvalues of `matrix` near zero. Returns their indices, slowest first.
[[nodiscard]] std::vector<PetscInt> solve_eigenproblem(EPS eps, Mat matrix,
                                                       const Generator& generator,
                                                       std::size_t count, double tolerance = 1e-10);

/// Scales an eigenvector to sum 1.
void scale_to_unit_mass(Vec masses);

}  // namespace fisherflow
