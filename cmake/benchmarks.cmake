# `cmake --build build --target benchmarks` makes build/benchmarks/NAME of each benchmarks/NAME.cpp.
# So it does of the programs that benchmarks/features times.
# Those named quantlib* are left out unless QuantLib is installed.
pkg_check_modules(QUANTLIB QUIET IMPORTED_TARGET quantlib)

add_custom_target(benchmarks)
file(GLOB benchmark_sources CONFIGURE_DEPENDS benchmarks/*.cpp benchmarks/features/*.cpp)
foreach(source IN LISTS benchmark_sources)
  get_filename_component(name ${source} NAME_WE)
  set(libraries test_support)
  if(name MATCHES "^quantlib")
    if(NOT QUANTLIB_FOUND)
      continue()
    endif()
    # QuantLib's headers do not compile as C++20, so its side is the peer that the source includes.
    file(STRINGS ${source} peer REGEX "^#include \"peers/")
    string(REGEX REPLACE ".*\"(.*)\\.hpp\"" "benchmarks/\\1.cpp" peer ${peer})
    add_library(${name}_peer OBJECT EXCLUDE_FROM_ALL ${peer})
    set_target_properties(${name}_peer PROPERTIES CXX_STANDARD 17)
    target_link_libraries(${name}_peer PUBLIC PkgConfig::QUANTLIB)
    list(APPEND libraries ${name}_peer)
  endif()
  add_executable(benchmark_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(benchmark_${name} PRIVATE ${libraries})
  set_target_properties(benchmark_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
  add_dependencies(benchmarks benchmark_${name})
endforeach()
