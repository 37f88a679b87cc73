#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace fisherflow {

/// As a separator, it stands for any run of spaces and tabs.
inline constexpr char blanks = ' ';

/// One row of a CSV file at a time, in storage that is used again. Quoted cells may hold
/// separators, newlines and doubled quotes.
class CsvRow {
 public:
  /// Reads the row with which `text` begins, and returns its length. Lines end in '\n'.
  std::size_t read(std::string_view text, char separator);

  /// Trimmed, and without the empty ones at the end. They last until the next `read`.
  [[nodiscard]] const std::vector<std::string_view>& cells() const { return cells_; }

  /// Whether the cells lie in this object's storage, and not in the text.
  [[nodiscard]] bool has_copies() const { return has_copies_; }

  [[nodiscard]] std::size_t lines() const { return lines_; }
  [[nodiscard]] bool has_open_quote() const { return has_open_quote_; }

 private:
  void split_plain(std::string_view line, char separator);
  std::size_t split_quoted(std::string_view text, char separator);

  std::vector<std::string_view> cells_;
  std::string unquoted_;
  std::vector<std::size_t> ends_;  ///< Of the cells in `unquoted_`.
  std::size_t lines_ = 0;
  bool has_copies_ = false;
  bool has_open_quote_ = false;
};

}  // namespace fisherflow
