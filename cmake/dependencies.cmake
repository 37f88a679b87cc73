set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS C CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PETSC REQUIRED IMPORTED_TARGET slepc PETSc)
find_package(SUNDIALS REQUIRED)
# No version: asking for 3.4 would skip Eigen 5.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(BLAS REQUIRED)
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 REQUIRED COMPONENTS C HL)
if(NOT HDF5_IS_PARALLEL)
  message(FATAL_ERROR "fisherflow needs an HDF5 built with MPI, and found a serial one")
endif()
# Debian's CMake package for xsimd asks for a library, xtl, that it neither needs nor installs.
find_path(XSIMD_INCLUDE_DIR xsimd/xsimd.hpp REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(Boost REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

add_library(fisherflow_dependencies INTERFACE)
target_link_libraries(fisherflow_dependencies INTERFACE
  MPI::MPI_CXX PkgConfig::PETSC SUNDIALS::cvode Eigen3::Eigen BLAS::BLAS hdf5::hdf5 hdf5::hdf5_hl
  fmt::fmt Boost::headers Threads::Threads)
target_include_directories(fisherflow_dependencies SYSTEM INTERFACE ${XSIMD_INCLUDE_DIR})
