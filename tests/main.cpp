#include <gtest/gtest.h>
#include <slepcsys.h>

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (SlepcInitialize(&argc, &argv, nullptr, nullptr) != 0) return 1;
  const int status = RUN_ALL_TESTS();
  return SlepcFinalize() != 0 ? 1 : status;
}
