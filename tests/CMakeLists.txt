find_package(GTest REQUIRED)

add_library(test_main OBJECT main.cpp)
target_link_libraries(test_main PUBLIC fisherflow_library GTest::gmock)
target_include_directories(test_main PUBLIC .)

# One program for each topic folder: tests/grid/*.cpp becomes test_grid.
file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.cpp)
foreach(source IN LISTS test_sources)
  get_filename_component(topic ${source} DIRECTORY)
  if(NOT TARGET test_${topic})
    add_executable(test_${topic})
    target_link_libraries(test_${topic} PRIVATE test_main)
    add_test(NAME ${topic} COMMAND test_${topic})
  endif()
  target_sources(test_${topic} PRIVATE ${source})
endforeach()
