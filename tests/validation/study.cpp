#include "study/standard_cases.hpp"

namespace fisherflow {
namespace {

TEST(StudyToDegree12, Heat) {
  expect_divergences("heat", {1.1e-2, 3.0e-4, 4.3e-5, 4.2e-6, 1.3e-6, 1.6e-7});
}

TEST(StudyToDegree12, HeatVarying) {
  expect_divergences("heat_varying", {1.7e-1, 1.6e-2, 2.3e-3, 7.8e-4, 8.7e-5, 1.9e-5});
}

TEST(StudyToDegree12, Heston) {
  expect_divergences("heston", {1.3e-1, 9.7e-3, 1.1e-3, 2.3e-4, 4.7e-5, 9.9e-6});
}

}  // namespace
}  // namespace fisherflow
