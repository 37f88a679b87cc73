#include "fisherflow/core/petsc.hpp"

#include <petscsys.h>

#include <stdexcept>
#include <string>

namespace fisherflow {

namespace {

/// Newer versions of PETSc give the detail as constant text.
template <class Code, class Text>
Text detail_type(PetscErrorCode (*)(Code, const char**, Text*));

}  // namespace

void check(PetscErrorCode code) {
  if (code == 0) return;
  const char* kind = nullptr;
  decltype(detail_type(PetscErrorMessage)) detail = nullptr;
  static_cast<void>(PetscErrorMessage(code, &kind, &detail));
  throw std::runtime_error(std::string("PETSc: ") + (kind != nullptr ? kind : "error") + ": " +
                           (detail != nullptr ? detail : ""));
}

}  // namespace fisherflow
