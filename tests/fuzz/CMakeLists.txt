# Each NAME.cpp is a libFuzzer target, and NAME.hpp holds what it checks. ./quickstart fuzz runs them.
set(FISHERFLOW_FUZZ_LIBRARY "" CACHE FILEPATH
  "With Clang: an ordinary libfisherflow.so, which gives the fuzzers all but the readers")
file(GLOB fuzz_sources CONFIGURE_DEPENDS *.cpp)

if(NOT FISHERFLOW_FUZZ_LIBRARY)
  # Never built, but the linter needs to know how they compile.
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${fuzz_sources})
  target_link_libraries(fuzz_sources PRIVATE test_support)
  return()
endif()

add_compile_options(-fsanitize=fuzzer-no-link -fno-sanitize-recover=all)
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB readers CONFIGURE_DEPENDS
  ${src}/formula/*.cpp ${src}/io/csv/*.cpp ${src}/io/case/*.cpp ${src}/io/tables/*.cpp ${src}/io/*.cpp)
add_library(fuzzed_readers STATIC EXCLUDE_FROM_ALL ${readers})
target_include_directories(fuzzed_readers PUBLIC ${PROJECT_SOURCE_DIR}/include .. PRIVATE ${src})
target_compile_definitions(fuzzed_readers PUBLIC FISHERFLOW_INPUTS="${PROJECT_SOURCE_DIR}/inputs")
target_link_libraries(fuzzed_readers PUBLIC
  ${FISHERFLOW_FUZZ_LIBRARY} fisherflow_dependencies tomlplusplus::tomlplusplus)
target_precompile_headers(fuzzed_readers PRIVATE ${common_headers})

add_custom_target(fuzzers)
foreach(source IN LISTS fuzz_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzzed_readers)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
