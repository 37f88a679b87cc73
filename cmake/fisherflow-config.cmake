# find_package(fisherflow) gives the target fisherflow::fisherflow.
include(CMakeFindDependencyMacro)
set(MPI_CXX_SKIP_MPICXX ON)
find_dependency(MPI COMPONENTS CXX)
find_dependency(PkgConfig)
pkg_check_modules(PETSC REQUIRED IMPORTED_TARGET slepc PETSc)
include(${CMAKE_CURRENT_LIST_DIR}/fisherflow-targets.cmake)
