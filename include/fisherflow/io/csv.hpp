#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace fisherflow {

/// The named columns of a CSV file, as people and spreadsheets save it.
///
/// The header is the first row that holds every name, in any letter case, and that row gives the
/// separator: a comma, a semicolon or a tab. Rows above it, blank rows and other columns are
/// skipped.
class CsvColumns {
 public:
  /// @throws InputError naming the file, the line and the cause.
  CsvColumns(const std::filesystem::path& file, std::span<const std::string> names);

  /// At least one.
  [[nodiscard]] std::size_t rows() const { return lines_.size(); }

  /// The file and line of a row, as in "controls.csv:7".
  [[nodiscard]] std::string place(std::size_t row) const;

  /// The column of the name with this index. A missing value (empty, NA or NaN) is NaN.
  /// @throws InputError if a cell is not a finite number, or could be either of two.
  [[nodiscard]] std::vector<double> numbers(std::size_t column) const;

 private:
  [[noreturn]] void reject(std::size_t row, std::size_t column, const std::string& cause) const;
  void check_decimal_mark(std::size_t column) const;

  std::string file_;
  std::vector<std::string> names_;
  char separator_ = ',';
  std::vector<std::size_t> lines_;
  std::vector<std::vector<std::string>> cells_;  ///< By column, then row.
};

}  // namespace fisherflow
