cmake_minimum_required(VERSION 3.20)
# FindHDF5 needs the C language.
project(fisherflow VERSION 0.3.0 LANGUAGES C CXX)

option(FISHERFLOW_NATIVE "Use every instruction of the machine that builds" ON)
option(FISHERFLOW_TESTS "Build the tests" ON)
option(FISHERFLOW_SANITIZE "Check memory accesses and undefined behaviour while running" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/dependencies.cmake)

add_compile_options(-Wall -Wextra -Wshadow -ffp-contract=fast -fno-math-errno -fopenmp-simd)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # False alarms, from its own AVX-512 headers and, in version 12, from its std::string.
  add_compile_options(-Wno-maybe-uninitialized)
  if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options(-Wno-uninitialized -Wno-array-bounds -Wno-restrict -Wno-stringop-overflow)
  endif()
endif()
if(FISHERFLOW_NATIVE)
  add_compile_options(-march=native)
endif()

if(FISHERFLOW_SANITIZE)
  # UBSan's checks of pointers would double the build's time, and AddressSanitizer covers their harm.
  add_compile_options(-O1 -fno-omit-frame-pointer -fsanitize=address,undefined,float-cast-overflow
    -fno-sanitize=null,alignment,vptr,pointer-overflow,object-size)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

set(version_source ${PROJECT_BINARY_DIR}/version.cpp)
add_custom_target(version BYPRODUCTS ${version_source} COMMENT "Noting the commit"
  COMMAND ${CMAKE_COMMAND} -DVERSION=${PROJECT_VERSION} -DOUTPUT=${version_source}
          -P ${PROJECT_SOURCE_DIR}/cmake/version.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(fisherflow_library SHARED ${sources} ${version_source})
add_dependencies(fisherflow_library version)
set_target_properties(fisherflow_library PROPERTIES OUTPUT_NAME fisherflow)
target_compile_options(fisherflow_library PRIVATE -fno-semantic-interposition)
target_include_directories(fisherflow_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE src)
target_link_libraries(fisherflow_library PUBLIC $<BUILD_INTERFACE:fisherflow_dependencies>
  PRIVATE tomlplusplus::tomlplusplus ZLIB::ZLIB OpenSSL::Crypto)

# Most sources spend longer on these headers than on themselves.
set(common_headers <algorithm> <cmath> <filesystem> <functional> <map> <memory> <numeric> <optional>
  <span> <string> <variant> <vector> <fmt/format.h> <Eigen/Core>)
target_precompile_headers(fisherflow_library PRIVATE ${common_headers})

add_executable(fisherflow drivers/main.cpp drivers/command_line.cpp)
target_link_libraries(fisherflow PRIVATE fisherflow_library CLI11::CLI11)

# What tests and benchmarks share: tests/support/ and the shipped cases.
add_library(test_support INTERFACE)
target_link_libraries(test_support INTERFACE fisherflow_library)
target_include_directories(test_support INTERFACE tests)
target_compile_definitions(test_support INTERFACE FISHERFLOW_INPUTS="${PROJECT_SOURCE_DIR}/inputs")

include(cmake/benchmarks.cmake)
include(cmake/install.cmake)

if(FISHERFLOW_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
