#include "fisherflow/io/csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <system_error>

#include "fisherflow/core/errors.hpp"
#include "io/csv/header.hpp"
#include "io/csv/row.hpp"
#include "io/files.hpp"

namespace fisherflow {
namespace {

std::string read_bytes(const std::filesystem::path& file) {
  try {
    if (std::filesystem::file_size(file) <= max_data_file_bytes) return read_file(file).value();
  } catch (const std::system_error& error) {
    throw InputError(
        fmt::format("{}: cannot read this file: {}", file.string(), error.code().message()));
  }
  throw InputError(
      fmt::format("{}: a data file may have at most {} bytes", file.string(), max_data_file_bytes));
}

/// With lines that end in '\n'.
std::string read_text(const std::filesystem::path& file) {
  std::string text = read_bytes(file);
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        fmt::format("{}: this is not UTF-8 text; save it as CSV in UTF-8", file.string()));
  }
  if (text.find('\r') != std::string::npos) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      if (text[i] != '\r') {
        text[kept++] = text[i];
      } else if (text[i + 1] != '\n') {
        text[kept++] = '\n';
      }
    }
    text.resize(kept);
  }
  // A no-break space, and a typeset minus.
  for (const auto& [typeset, plain] : {std::pair{"\u00A0", " "}, {"\u2212", "-"}}) {
    if (text.find(typeset) != std::string::npos) boost::replace_all(text, typeset, plain);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

/// Why the row does not fit under the header; empty if it does.
std::string misfit(const CsvRow& row, const CsvHeader& header) {
  if (row.has_open_quote()) return "a quotation mark is never closed";
  const std::size_t cells = row.cells().size();
  const bool may_be_short = header.separator != blanks || cells == 0;
  if (cells == header.titles.size() || (cells < header.titles.size() && may_be_short)) return "";
  std::string_view advice;
  if (header.separator == ',')
    advice = "; write decimals with a point, or put semicolons between the cells";
  if (header.separator == blanks) advice = "; where spaces separate, each cell is one word, or NA";
  return fmt::format("this row has {} cells, and the header on line {} has {}{}", cells,
                     header.line, header.titles.size(), advice);
}

bool is_missing(std::string_view cell) {
  if (cell.empty()) return true;
  if (cell.back() >= '0' && cell.back() <= '9') return false;
  return std::ranges::any_of(std::array{"NA", "NaN", "-NaN", "N/A", "#N/A", "<NA>", "null", "None"},
                             [&](const char* word) { return boost::iequals(cell, word); });
}

std::optional<double> plain_number(std::string_view cell) {
  const char* const end = cell.data() + cell.size();
  double value = 0.0;
  const auto [stop, error] = std::from_chars(cell.data(), end, value);
  if (error != std::errc{} || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

/// Also with a plus sign, a decimal comma or Fortran's exponent, as in 1.5D-03.
std::optional<double> to_number(std::string_view cell) {
  if (const std::optional<double> value = plain_number(cell)) return value;
  std::string plain(cell.substr(cell.starts_with('+') && !cell.starts_with("+-") ? 1 : 0));
  std::ranges::replace(plain, ',', '.');
  const std::size_t letter = plain.find_first_of("dD");
  if (letter != std::string::npos && plain.find_first_of("+-", letter) == letter + 1)
    plain[letter] = 'e';
  return plain_number(plain);
}

/// 20240309, in a century where it is likelier to be a date than a number.
std::optional<Date> compact_date(std::string_view cell) {
  if (cell.size() != 8 || !(cell.starts_with("19") || cell.starts_with("20"))) return std::nullopt;
  return parse_date(fmt::format("{}-{}-{}", cell.substr(0, 4), cell.substr(4, 2), cell.substr(6)));
}

std::optional<Date> to_date(std::string_view cell) {
  const std::optional<Date> date = parse_date(cell);
  return date ? date : compact_date(cell);
}

/// Whether `mark` could separate thousands in `cell`, as the comma in 1,234 could.
bool could_group(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  if (cell.size() < 5 || cell.size() > 7 || cell[0] == '0') return false;
  const std::size_t at = cell.size() - 4;
  return cell[at] == mark && cell.find_first_not_of("0123456789") == at;
}

}  // namespace

CsvColumns::CsvColumns(const std::filesystem::path& file, std::span<const std::string> names,
                       std::span<const std::string> optional)
    : file_(file.string()), names_(names.begin(), names.end()), text_(read_text(file)) {
  names_.insert(names_.end(), optional.begin(), optional.end());
  const CsvHeader header = find_header(file_, text_, names);
  for (const std::string& name : names_) {
    positions_.push_back(find_column(file_, header, name).value_or(absent));
  }
  titles_ = header.titles;
  header_line_ = header.line;
  separator_ = header.separator;

  std::string_view rest = std::string_view(text_).substr(header.end);
  CsvRow row;
  for (std::size_t line = header.line + 1; !rest.empty(); line += row.lines()) {
    rest.remove_prefix(row.read(rest, separator_));
    if (const std::string cause = misfit(row, header); !cause.empty()) {
      throw InputError(fmt::format("{}:{}: {}", file_, line, cause));
    }
    if (row.cells().empty()) continue;
    lines_.push_back(static_cast<std::uint32_t>(line));
    for (const std::size_t position : positions_) {
      const std::string_view cell = position < row.cells().size() ? row.cells()[position] : "";
      // A cell that was not quoted stays where it is.
      const bool is_copied = row.has_copies() || cell.empty();
      const std::size_t begin =
          is_copied ? text_.size() + copies_.size() : cell.data() - text_.data();
      if (is_copied) copies_ += cell;
      cells_.push_back(
          {static_cast<std::uint32_t>(begin), static_cast<std::uint32_t>(cell.size())});
    }
  }
  if (lines_.empty()) {
    throw InputError(fmt::format("{}:{}: there are no rows below the header", file_, header.line));
  }
}

void CsvColumns::reject_look_alike(std::size_t column) const {
  if (has(column)) return;
  const auto letters = [](const std::string& title) {
    return boost::erase_all_copy(plain_spelling(title), "_");
  };
  for (const std::string& title : titles_) {
    if (letters(title).find(letters(names_[column])) == std::string::npos) continue;
    throw InputError(fmt::format(
        "{}:{}: the column \"{:.60}\" would not be read; name it \"{}\", or unlike that", file_,
        header_line_, title, names_[column]));
  }
}

std::string CsvColumns::place(std::size_t row) const {
  return fmt::format("{}:{}", file_, lines_[row]);
}

std::string_view CsvColumns::cell(std::size_t row, std::size_t column) const {
  const auto [begin, size] = cells_[row * names_.size() + column];
  return {begin < text_.size() ? &text_[begin] : &copies_[begin - text_.size()], size};
}

std::vector<double> CsvColumns::numbers(std::size_t column) const {
  std::vector<double> values(rows(), std::numeric_limits<double>::quiet_NaN());
  for (std::size_t row = 0; row < rows(); ++row) {
    if (is_missing(cell(row, column))) continue;
    const std::optional<double> value = to_number(cell(row, column));
    if (!value)
      reject(row, column,
             "is not a plain finite number, such as -1234.5 or 1e-3, with no unit and no thousands "
             "separator");
    values[row] = *value;
  }
  check_decimal_mark(column);
  return values;
}

/// The last row if the column has no value.
std::size_t CsvColumns::first_value(std::size_t column) const {
  std::size_t row = 0;
  while (row + 1 < rows() && is_missing(cell(row, column))) ++row;
  return row;
}

bool CsvColumns::has_dates(std::size_t column) const {
  const std::size_t first = first_value(column);
  if (parse_date(cell(first, column))) return true;
  for (std::size_t row = first; row < rows(); ++row) {
    if (!compact_date(cell(row, column)) && (row == first || !is_missing(cell(row, column))))
      return false;
  }
  return true;
}

std::vector<double> CsvColumns::times(std::size_t column, Calendar& calendar) const {
  const std::size_t first = first_value(column);
  if (!has_dates(column)) {
    if (is_missing(cell(first, column)) || to_number(cell(first, column))) return numbers(column);
    reject(first, column,
           "is neither a plain number nor an ISO date; write dates with the year first, as in "
           "2024-03-09 or 2024-03-09T14:05:30");
  }
  if (!seconds_in(calendar.unit)) {
    reject(first, column,
           fmt::format("is a date, so give the model's unit of time as time.unit: {}",
                       fmt::join(time_unit_names(), ", ")));
  }
  const Date first_date = to_date(cell(first, column)).value();
  if (!calendar.origin) calendar.origin = first_date;
  const double unit = seconds_in(calendar.unit).value();

  std::vector<double> values(rows(), std::numeric_limits<double>::quiet_NaN());
  for (std::size_t row = first; row < rows(); ++row) {
    if (is_missing(cell(row, column))) continue;
    const std::optional<Date> date = to_date(cell(row, column));
    if (!date) {
      reject(row, column, fmt::format("is not a valid date like that on line {}", line(first)));
    }
    if (date->has_zone != first_date.has_zone) {
      reject(row, column,
             fmt::format("has {} time zone, unlike line {}; give one in every row or in none",
                         date->has_zone ? "a" : "no", line(first)));
    }
    values[row] = date->seconds_since(*calendar.origin) / unit;
  }
  return values;
}

void CsvColumns::reject(std::size_t row, std::size_t column, const std::string& cause) const {
  throw InputError(fmt::format("{}: \"{:.60}\" in column \"{}\" {}", place(row), cell(row, column),
                               names_[column], cause));
}

/// The usual decimal mark is a comma between semicolons, and otherwise a point. The other mark is
/// taken only if some cell shows that it does not separate thousands.
void CsvColumns::check_decimal_mark(std::size_t column) const {
  const char usual = separator_ == ';' ? ',' : '.';
  const char other = separator_ == ';' ? '.' : ',';
  const auto first_row = [&](std::size_t in_column, const auto& fits) {
    std::size_t row = 0;
    while (row < rows() && !fits(cell(row, in_column))) ++row;
    return row;
  };
  const std::size_t doubtful =
      first_row(column, [&](std::string_view text) { return could_group(text, other); });
  if (doubtful == rows()) return;

  const auto settles = [&](std::string_view text) {
    return text.find(other) != std::string_view::npos && !could_group(text, other) &&
           to_number(text);
  };
  const auto has_usual = [&](std::string_view text) {
    return text.find(usual) != std::string_view::npos;
  };
  bool settled = false;
  for (std::size_t j = 0; j < names_.size(); ++j)
    settled = settled || first_row(j, settles) < rows();
  if (settled && first_row(column, has_usual) == rows()) return;
  reject(doubtful, column,
         fmt::format("could hold a decimal mark or a thousands separator; write decimals with "
                     "\"{}\", and thousands with no mark",
                     usual));
}

}  // namespace fisherflow
