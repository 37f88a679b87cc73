cmake_minimum_required(VERSION 3.20)
project(example LANGUAGES CXX)

find_package(fisherflow REQUIRED)
add_executable(right_well right_well.cpp)
target_link_libraries(right_well PRIVATE fisherflow::fisherflow)
