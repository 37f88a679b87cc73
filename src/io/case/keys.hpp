#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "io/case/value.hpp"

namespace fisherflow {

/// The type of every key that names a data file.
inline constexpr std::string_view file_name = "file name";

struct Key {
  std::string_view name;  ///< "NAME" stands for any name of the user's.
  std::string_view type;
  std::string_view fallback;  ///< The default, in TOML; empty if there is none.
  std::string_view help;
};

/// Every key of a case file is declared once, in one of these.
struct KeyTable {
  std::string_view name;
  std::string_view help;
  std::vector<Key> keys;
  bool required = false;

  [[nodiscard]] std::string_view top_name() const { return name.substr(0, name.find('.')); }
  [[nodiscard]] const Key* find(std::string_view key) const;
};

/// A table of the case file, held to the keys that are declared for it.
class Section {
 public:
  /// @param declared  the name of its `KeyTable`, as "grid" or "domain.STATE"
  /// @throws InputError if `table` is no table, or has a key that is not declared.
  Section(Value table, std::string_view declared);

  /// The top-level table `name`, or an empty one if the file has none.
  [[nodiscard]] static Section of(const Value& root, std::string_view name);

  /// @throws InputError if the file has no such table.
  [[nodiscard]] static Section required(const Value& root, std::string_view name);

  [[nodiscard]] const Value& table() const { return table_; }

  /// The value that the user gave; null if none.
  [[nodiscard]] const Value* find(std::string_view key) const { return table_.find(key); }

  /// The value that the user gave, or else the key's default.
  /// @throws InputError if there is neither.
  [[nodiscard]] Value get(std::string_view key) const;

  /// The one of `keys` that is given; empty for none.
  /// @throws InputError if two are.
  [[nodiscard]] std::string_view one_of(std::initializer_list<std::string_view> keys) const;

  /// As `find`, for a key that stands in place of all the `others`.
  /// @throws InputError if one of them is given beside it.
  [[nodiscard]] const Value* find_instead(std::string_view key,
                                          std::initializer_list<std::string_view> others) const;

  /// Refuses those of `keys` that are given, unless they are `used`.
  /// @param use  for the message, as in "with a family"
  void allow(std::initializer_list<std::string_view> keys, bool used, std::string_view use) const;

 private:
  Value table_;
  std::string_view declared_;
};

/// @throws InputError if `root` holds an unknown table, or lacks one that is required.
void check_tables(const Value& root);

}  // namespace fisherflow
