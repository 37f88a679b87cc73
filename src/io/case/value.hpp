#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace fisherflow {

/// A TOML value that knows where it stands. Items keep the order of the file.
struct Value {
  enum class Kind { scalar, date, list, table };

  Kind kind = Kind::table;
  std::variant<bool, std::int64_t, double, std::string> scalar{};
  std::vector<Value> items{};

  std::string name{};    ///< Its key in the table that holds it.
  std::string path{};    ///< As in "model.drift[1]", counting from 1.
  std::string origin{};  ///< As in "case.toml:7:" or "case.toml: --set".

  [[nodiscard]] std::string place() const { return path.empty() ? origin : origin + ' ' + path; }

  /// Null unless this is a scalar of type T.
  template <class T>
  [[nodiscard]] const T* as() const {
    return kind == Kind::scalar ? std::get_if<T>(&scalar) : nullptr;
  }

  /// A table's item; null if there is none.
  [[nodiscard]] const Value* find(std::string_view key) const;

  /// @throws InputError with the place and `cause`.
  [[noreturn]] void reject(const std::string& cause) const;

  /// @throws InputError with the place, what is `wanted` there, and what was found.
  [[noreturn]] void reject_for(std::string_view wanted) const;

  /// @throws InputError unless this is a table.
  [[nodiscard]] const std::vector<Value>& entries() const;

  /// A list's items, or else this value alone.
  [[nodiscard]] std::vector<Value> one_or_many() const;

  /// @throws InputError unless this is a string.
  [[nodiscard]] const std::string& text() const;

  /// The file that this names, relative to `folder`.
  /// @throws InputError unless this is a string that is not empty.
  [[nodiscard]] std::filesystem::path file(const std::filesystem::path& folder) const;

  /// @throws InputError unless this is true or false.
  [[nodiscard]] bool truth() const;

  /// The index of this string among the lower-case `words`, whatever its letter case.
  /// @throws InputError with the words allowed.
  [[nodiscard]] std::size_t choice(const std::vector<std::string>& words) const;
};

struct Document {
  Value root;
  std::string text;  ///< With the overrides applied.
};

/// Parses TOML, then applies each "table.key=value".
/// @throws InputError with the line and column of a syntax error.
[[nodiscard]] Document parse_document(const std::string& text, const std::string& file,
                                      const std::vector<std::string>& overrides = {});

/// "; did you mean 'WORD'?" with the candidate nearest to `word`; empty without candidates.
[[nodiscard]] std::string suggest(std::string_view word,
                                  const std::vector<std::string>& candidates);

}  // namespace fisherflow
