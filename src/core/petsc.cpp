#include "fisherflow/core/petsc.hpp"

#include <petscsys.h>

#include <stdexcept>
#include <string>

namespace fisherflow {

void check(PetscErrorCode code) {
  if (code == 0) return;
  const char* kind = nullptr;
  char* detail = nullptr;
  static_cast<void>(PetscErrorMessage(code, &kind, &detail));
  throw std::runtime_error(std::string("PETSc: ") + (kind != nullptr ? kind : "error") + ": " +
                           (detail != nullptr ? detail : ""));
}

}  // namespace fisherflow
