#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/io/dates.hpp"

namespace fisherflow {

inline constexpr std::size_t max_data_file_bytes = 2'000'000'000;

/// The named columns of a CSV file, as people and spreadsheets save it.
///
/// The header is the first row that holds every name, in any letter case, and that row gives the
/// separator: a comma, a semicolon, a tab or blanks. Rows above it, blank rows and other columns
/// are skipped.
class CsvColumns {
 public:
  /// @param optional  columns that the file may lack, numbered after `names`
  /// @throws InputError naming the file, the line and the cause.
  CsvColumns(const std::filesystem::path& file, std::span<const std::string> names,
             std::span<const std::string> optional = {});

  /// Whether the header has this column. All values of one that it lacks are missing.
  [[nodiscard]] bool has(std::size_t column) const { return positions_[column] != absent; }

  /// @throws InputError if the file lacks this optional column, but has one whose title holds its
  ///         name, as "dividend_yield" holds "dividend".
  void reject_look_alike(std::size_t column) const;

  /// At least one.
  [[nodiscard]] std::size_t rows() const { return lines_.size(); }

  /// The file and line of a row, as in "controls.csv:7".
  [[nodiscard]] std::string place(std::size_t row) const;

  [[nodiscard]] std::size_t line(std::size_t row) const { return lines_[row]; }

  /// As it is written, without quotes and the spaces around it.
  [[nodiscard]] std::string_view cell(std::size_t row, std::size_t column) const;

  /// The column of the name with this index. A missing value (empty, NA or NaN) is NaN.
  /// @throws InputError if a cell is not a finite number, or could be either of two.
  [[nodiscard]] std::vector<double> numbers(std::size_t column) const;

  /// Whether the column's first value is a date, or all of them are like 20240309.
  [[nodiscard]] bool has_dates(std::size_t column) const;

  /// A column of numbers, or of dates as times in the calendar's unit. A calendar with no origin
  /// takes the first date.
  /// @throws InputError as `numbers` does, and for a date that is wrong, ambiguous or has no unit.
  [[nodiscard]] std::vector<double> times(std::size_t column, Calendar& calendar) const;

  /// @throws InputError with the place, the cell and its column, and then `cause`.
  [[noreturn]] void reject(std::size_t row, std::size_t column, const std::string& cause) const;

 private:
  static constexpr std::size_t absent = std::string::npos;

  /// A place in `text_` followed by `copies_`. The limit on a file's size keeps it within 32 bits.
  struct Extent {
    std::uint32_t begin;
    std::uint32_t size;
  };

  [[nodiscard]] std::size_t first_value(std::size_t column) const;
  void check_decimal_mark(std::size_t column) const;

  std::string file_;
  std::vector<std::string> names_;
  std::vector<std::size_t> positions_;  ///< Of the names, in the header.
  std::vector<std::string> titles_;
  std::size_t header_line_ = 0;
  char separator_ = ',';
  std::string text_;
  std::string copies_;  ///< Of cells that do not stand in the text as they are.
  std::vector<std::uint32_t> lines_;
  std::vector<Extent> cells_;  ///< Row by row.
};

}  // namespace fisherflow
