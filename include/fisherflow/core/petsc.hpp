#pragma once

#include <petscsystypes.h>

#include <memory>
#include <type_traits>

namespace fisherflow {

/// Deleter for a PETSc or SLEPc object. Collective; must run before PETSc is finalised.
template <class Raw, PetscErrorCode (*destroy)(Raw*)>
struct Release {
  void operator()(Raw raw) const noexcept { static_cast<void>(destroy(&raw)); }
};

/// The one owner of a PETSc or SLEPc object, as in `Owned<Vec, VecDestroy>`.
template <class Raw, PetscErrorCode (*destroy)(Raw*)>
using Owned = std::unique_ptr<std::remove_pointer_t<Raw>, Release<Raw, destroy>>;

/// @throws std::runtime_error with PETSc's own message, unless `code` is zero.
void check(PetscErrorCode code);

}  // namespace fisherflow
