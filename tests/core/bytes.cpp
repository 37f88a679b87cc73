#include "fisherflow/core/bytes.hpp"

#include <gtest/gtest.h>

#include <array>
#include <vector>

namespace fisherflow {
namespace {

struct Row {
  std::string name;
  std::optional<std::vector<double>> values;
  bool operator==(const Row&) const = default;
};

auto members_of(Row& row) { return std::tie(row.name, row.values); }

TEST(Bytes, ComeBackAsTheyWentAndMayNotEndEarly) {
  const std::vector<Row> rows{{std::string("a\0b", 3), {{1.5, -2.0}}}, {"", std::nullopt}};
  const std::string bytes = pack_bytes(rows, std::array{3, 4}, Matrix(2, 3, 7.0));
  std::vector<Row> copy{{"old", {{9.0}}}, {"old", {{9.0}}}};
  std::array<int, 2> pair{};
  Matrix matrix;
  unpack_bytes(bytes, copy, pair, matrix);
  EXPECT_EQ(copy, rows);
  EXPECT_EQ(pair[1], 4);
  EXPECT_EQ(matrix.columns(), 3);
  EXPECT_EQ(matrix(1, 2), 7.0);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(unpack_bytes(bytes.substr(0, size), copy, pair, matrix), std::runtime_error);
  }
}

}  // namespace
}  // namespace fisherflow
