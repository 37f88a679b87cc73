#pragma once

#include <petscksp.h>

#include "fisherflow/grid/generator.hpp"

// The operator and the masses as PETSc objects on the layout's workers, over which all is
// collective.
namespace fisherflow {

using OwnedMat = Owned<Mat, MatDestroy>;
using OwnedVec = Owned<Vec, VecDestroy>;

/// The owned nodes that pass no mass on: the sinks, and those where the model is not valid.
[[nodiscard]] std::vector<Index> draining_nodes(const Generator& generator);

/// The matrix of L at the generator's present time. It is read off the matrix-free operator, by
/// applying that to sets of nodes too far apart to interfere.
///
/// @param sink_rate  put on the diagonal of each of the `draining_nodes`
[[nodiscard]] OwnedMat assemble(Generator& generator, double sink_rate = 0.0);

[[nodiscard]] OwnedVec make_vector(const Layout& layout);
void copy(const Layout& layout, const Field& from, Vec to);
void copy(const Layout& layout, Vec from, Field& to);

/// Checks the result of a call that reads PETSc's options.
/// @throws InputError if it failed.
void check_options(PetscErrorCode code);

/// Whether the user has given this option of PETSc's, as in "-pc_type".
[[nodiscard]] bool has_option(const char* name);

/// Whether factorising L is affordable.
[[nodiscard]] bool suits_factorisation(const Layout& layout);

/// Sets the defaults for solves with L: LU where that suits, and otherwise GMRES with ILU.
void choose_linear_solver(KSP solver, const Layout& layout);

}  // namespace fisherflow
