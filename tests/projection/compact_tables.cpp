// In moment coordinates a flow keeps whole tables of its statistics, and otherwise compact ones.
#include <gtest/gtest.h>

#include "projection/flows.hpp"

namespace fisherflow {
namespace {

TEST(CompactTables, GiveTheFlowOfWholeTables) {
  const std::string model =
      "state = ['x', 'y']\ndrift = ['0.3*sin(y) - x - 0.2*x^3', '0.5*x - sin(y)']\n"
      "noise = [[0.8, 0], [0.2, 0.7]]";
  const std::string start = "mean = [0.3, 0.2]\ncovariance = [[0.2, 0.05], [0.05, 0.3]]";
  for (const char* domain : {"", "[domain.x]\nlower = -3\nboundary = 'absorbing'",
                             "[domain.y]\nlower = '-pi'\nupper = 'pi'\nboundary = 'periodic'"}) {
    const FlowState compact = Flowing(model, start, "degree = 4", domain).at(0.1);
    const FlowState whole =
        Flowing(model, start, "degree = 4\ncoordinates = 'moment'", domain).at(0.1);
    EXPECT_LT(l1_distance(*compact.density, *whole.density), 2e-5) << domain;
    EXPECT_NEAR(compact.residual, whole.residual, 1e-2 * whole.residual) << domain;
  }
}

}  // namespace
}  // namespace fisherflow
