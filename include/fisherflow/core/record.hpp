#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace fisherflow {

struct Dimension {
  std::string name;
  std::size_t size = 0;
};

/// A named row-major array; a scalar has no dimensions. A one-dimensional dataset that bears its
/// dimension's name is that dimension's coordinate.
struct Dataset {
  std::string name;
  std::vector<Dimension> dimensions;
  std::variant<std::vector<double>, std::vector<std::int64_t>, std::vector<std::string>> values;
};

struct Attribute {
  std::string name;
  std::variant<double, std::int64_t, std::string> value;
};

/// One group of a result file, as plain data that can travel between ranks.
struct Record {
  std::string name;
  std::vector<Attribute> attributes{};
  std::vector<Dataset> datasets{};
  std::vector<Record> groups{};
};

/// The record as bytes, for another rank of the same program.
[[nodiscard]] std::string to_bytes(const Record& record);

/// @throws std::runtime_error if `bytes` end early.
[[nodiscard]] Record record_from_bytes(std::string_view bytes);

}  // namespace fisherflow
