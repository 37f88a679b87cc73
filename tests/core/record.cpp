#include "fisherflow/core/record.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace fisherflow {
namespace {

using testing::ElementsAre;

Record example() {
  const Record child{"child", {}, {{"empty", {{"n", 0}}, std::vector<double>{}}}};
  return {"parent",
          {{"real", 0.1}, {"whole", std::int64_t{-7}}, {"text", std::string("a\0b", 3)}},
          {{"values", {{"i", 1}, {"j", 2}}, std::vector{1.5, std::nan("")}},
           {"names", {{"j", 2}}, std::vector<std::string>{"", "x"}}},
          {child}};
}

TEST(Record, SurvivesItsBytes) {
  const Record copy = record_from_bytes(to_bytes(example()));
  EXPECT_EQ(copy.name, "parent");
  EXPECT_EQ(std::get<double>(copy.attributes.at(0).value), 0.1);
  EXPECT_EQ(std::get<std::int64_t>(copy.attributes.at(1).value), -7);
  EXPECT_EQ(std::get<std::string>(copy.attributes.at(2).value), std::string("a\0b", 3));
  EXPECT_EQ(copy.datasets.at(0).dimensions.at(1).name, "j");
  EXPECT_EQ(copy.datasets.at(0).dimensions.at(1).size, 2);
  EXPECT_THAT(std::get<std::vector<double>>(copy.datasets.at(0).values),
              ElementsAre(1.5, testing::IsNan()));
  EXPECT_THAT(std::get<std::vector<std::string>>(copy.datasets.at(1).values), ElementsAre("", "x"));
  EXPECT_EQ(copy.groups.at(0).datasets.at(0).name, "empty");
}

TEST(Record, RefusesEveryTruncation) {
  const std::string bytes = to_bytes(example());
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(static_cast<void>(record_from_bytes(bytes.substr(0, size))), std::runtime_error);
  }
}

}  // namespace
}  // namespace fisherflow
