#pragma once

#include <string_view>

#include "io/value.hpp"

namespace fisherflow {

/// A table of the case file, held to the keys that keys.cpp declares for it.
class Section {
 public:
  /// @param declared  the table's name in keys.cpp, as "grid" or "domain.STATE"
  /// @throws InputError if `table` is no table, or has a key that is not declared.
  Section(Value table, std::string_view declared);

  /// The top-level table `name`, or an empty one if the file has none.
  [[nodiscard]] static Section of(const Value& root, std::string_view name);

  [[nodiscard]] const Value& table() const { return table_; }

  /// The value that the user gave; null if none.
  [[nodiscard]] const Value* find(std::string_view key) const { return table_.find(key); }

  /// The value that the user gave, or else the key's default.
  /// @throws InputError if there is neither.
  [[nodiscard]] Value get(std::string_view key) const;

 private:
  Value table_;
  std::string_view declared_;
};

/// @throws InputError if `root` holds an unknown table, or lacks one that is required.
void check_tables(const Value& root);

}  // namespace fisherflow
