find_package(GTest REQUIRED)
file(STRINGS ${PROJECT_SOURCE_DIR}/cmake/local_mpi.env local_mpi_environment REGEX "^[A-Z]")

add_library(test_main OBJECT main.cpp)
target_link_libraries(test_main PUBLIC test_support GTest::gmock)

target_precompile_headers(test_main PRIVATE ${common_headers} <gmock/gmock.h>)

# Runs a topic's suites whose names start with "Parallel" on several ranks.
function(add_parallel_test topic ranks)
  add_test(NAME ${topic}_on_${ranks}_ranks
    COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} $<TARGET_FILE:test_${topic}> --gtest_filter=Parallel*)
endfunction()

# One program for each topic folder: tests/grid/*.cpp becomes test_grid.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
list(FILTER test_sources EXCLUDE REGEX "^fuzz/")
foreach(source IN LISTS test_sources)
  get_filename_component(topic ${source} DIRECTORY)
  if(NOT TARGET test_${topic})
    add_executable(test_${topic})
    target_link_libraries(test_${topic} PRIVATE test_main)
    target_precompile_headers(test_${topic} REUSE_FROM test_main)
    if(topic STREQUAL "validation")
      set_target_properties(test_validation PROPERTIES EXCLUDE_FROM_ALL ON)
    else()
      add_test(NAME ${topic} COMMAND test_${topic})
    endif()
  endif()
  target_sources(test_${topic} PRIVATE ${source})

  file(STRINGS ${source} parallel_suites REGEX "^TEST(_F)?\\(Parallel")
  if(parallel_suites AND TEST ${topic} AND NOT TEST ${topic}_on_4_ranks)
    add_parallel_test(${topic} 3)
    add_parallel_test(${topic} 4)
  endif()
endforeach()

# The dense algebra and the filters' distance have no public header.
target_include_directories(test_numerics PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_include_directories(test_filter PRIVATE ${PROJECT_SOURCE_DIR}/src)

add_subdirectory(fuzz)

# The program is tested from outside, as its users run it and read its results.
set(FISHERFLOW_PYTHON "" CACHE FILEPATH "A Python that has the package postprocess[dev]")
if(FISHERFLOW_PYTHON)
  set(pytest ${FISHERFLOW_PYTHON} -m pytest -q -p no:cacheprovider)
  add_test(NAME postprocess COMMAND ${pytest} ${PROJECT_SOURCE_DIR}/postprocess)
  file(GLOB scripts CONFIGURE_DEPENDS run/test_*.py)
  foreach(script IN LISTS scripts)
    get_filename_component(name ${script} NAME_WE)
    string(REPLACE "test_" "program_" name ${name})
    add_test(NAME ${name} COMMAND ${pytest} ${script})
  endforeach()
else()
  message(STATUS "FISHERFLOW_PYTHON is not set: the program's own tests are left out")
endif()

set(environment ${local_mpi_environment}
  FISHERFLOW=$<TARGET_FILE:fisherflow> MPIEXEC=${MPIEXEC_EXECUTABLE})
get_directory_property(all_tests TESTS)
set(timeout 900)
if(FISHERFLOW_SANITIZE)
  set(timeout 3600)
endif()
set_tests_properties(${all_tests} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT ${timeout})
