# Everything that fisherflow needs, from conda-forge: for users without root.
name: fisherflow
channels: [conda-forge, nodefaults]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - openmpi
  - petsc=*=real*
  - slepc=*=real*
  - sundials
  - eigen
  - hdf5=*=mpi_openmpi*
  - xsimd
  - tomlplusplus
  - cli11
  - fmt
  - zlib
  - openssl
  - libboost-headers
  - gtest
  - gmock
  - python>=3.11
