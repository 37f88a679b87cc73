#include <gtest/gtest.h>

#include "fisherflow/run/runtime.hpp"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  fisherflow::Runtime runtime;
  runtime.start_petsc({argv + 1, argv + argc});
  return RUN_ALL_TESTS();
}
