#include "fisherflow/io/csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <charconv>
#include <cmath>
#include <fstream>
#include <iterator>
#include <limits>
#include <optional>
#include <sstream>
#include <string_view>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

using Cells = std::vector<std::string>;

std::string read_text(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream || std::filesystem::is_directory(file)) {
    throw InputError(fmt::format("{}: cannot read this file", file.string()));
  }
  std::ostringstream buffer;
  buffer << stream.rdbuf();
  std::string text = std::move(buffer).str();
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        fmt::format("{}: this is not UTF-8 text; save it as CSV in UTF-8", file.string()));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  std::size_t kept = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
  std::ranges::replace(text, '\r', '\n');
  // A no-break space, and a typeset minus.
  for (const auto& [typeset, plain] : {std::pair{"\u00A0", " "}, {"\u2212", "-"}}) {
    if (text.find(typeset) != std::string::npos) boost::replace_all(text, typeset, plain);
  }
  return text;
}

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

/// One row at a time, in storage that is used again. Quoted cells may hold separators, newlines and
/// doubled quotes.
class Row {
 public:
  /// Reads the row with which `text` begins, and returns its length.
  std::size_t read(std::string_view text, char separator) {
    characters_.clear();
    ends_.assign(1, 0);
    has_open_quote_ = false;
    std::size_t length = 0;
    while (length < text.size()) {
      const char c = text[length++];
      if (has_open_quote_) {
        const bool doubled = c == '"' && text.substr(length).starts_with('"');
        has_open_quote_ = c != '"' || doubled;
        if (has_open_quote_) characters_ += c;
        if (doubled) ++length;
      } else if (c == '\n') {
        break;
      } else if (c == separator) {
        ends_.push_back(characters_.size());
      } else if (c == '"' &&
                 characters_.find_first_not_of(' ', ends_.back()) == std::string::npos) {
        has_open_quote_ = true;
      } else {
        characters_ += c;
      }
    }
    ends_.push_back(characters_.size());
    while (size() > 0 && cell(size() - 1).empty()) ends_.pop_back();
    return length;
  }

  /// Without the empty cells at the end.
  [[nodiscard]] std::size_t size() const { return ends_.size() - 1; }

  /// Trimmed; empty past the last.
  [[nodiscard]] std::string_view cell(std::size_t i) const {
    if (i >= size()) return {};
    return trimmed(std::string_view(characters_).substr(ends_[i], ends_[i + 1] - ends_[i]));
  }

  [[nodiscard]] bool has_open_quote() const { return has_open_quote_; }

 private:
  std::string characters_;
  std::vector<std::size_t> ends_{0};
  bool has_open_quote_ = false;
};

Cells split_row(std::string_view text, char separator) {
  Row row;
  row.read(text, separator);
  Cells cells;
  for (std::size_t i = 0; i < row.size(); ++i) cells.emplace_back(row.cell(i));
  return cells;
}

/// The cells that spell `name` exactly or, if there are none, in another letter case.
std::vector<std::size_t> matches(const Cells& cells, const std::string& name) {
  const bool exact = std::ranges::find(cells, name) != cells.end();
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (exact ? cells[i] == name : boost::iequals(cells[i], name)) found.push_back(i);
  }
  return found;
}

struct Header {
  Cells cells{};
  Cells missing{};  ///< The names that it lacks.
  char separator = ',';
  std::size_t line = 0;
  std::size_t end = 0;  ///< Where the next line begins.
};

/// The first line that holds the most names, under the separator that gives it the most cells.
Header find_header(std::string_view text, std::span<const std::string> names) {
  constexpr std::size_t most_lines =
      10'000;  // So that a misspelt name in a long file fails quickly.
  Header best{.missing = {names.begin(), names.end()}};
  for (std::size_t begin = 0, line = 1;
       begin < text.size() && !best.missing.empty() && line <= most_lines; ++line) {
    const std::size_t end = std::min(text.find('\n', begin), text.size() - 1) + 1;
    std::string_view content = text.substr(begin, end - begin);
    if (content.starts_with("# ")) content.remove_prefix(2);  // As NumPy writes a header.
    for (const char separator : {',', ';', '\t'}) {
      Header header{split_row(content, separator), {}, separator, line, end};
      std::ranges::copy_if(names, std::back_inserter(header.missing), [&](const std::string& name) {
        return matches(header.cells, name).empty();
      });
      const bool wider =
          (best.line == line || best.cells.size() < 2) && header.cells.size() > best.cells.size();
      if (header.missing.size() < best.missing.size() ||
          (header.missing.size() == best.missing.size() && wider)) {
        best = std::move(header);
      }
    }
    begin = end;
  }
  return best;
}

/// Where each name stands in the header; npos for one that it lacks.
std::vector<std::size_t> locate(const std::string& file, const Header& header,
                                std::span<const std::string> names) {
  if (header.cells.empty()) throw InputError(fmt::format("{}: the file is empty", file));
  if (!header.missing.empty()) {
    throw InputError(fmt::format(
        "{}:{}: no column is named \"{}\"; between commas, semicolons or tabs, this row has "
        "\"{:.200}\"",
        file, header.line, header.missing.front(),
        fmt::format("{}", fmt::join(header.cells, "\", \""))));
  }
  std::vector<std::size_t> positions;
  for (const std::string& name : names) {
    const std::vector<std::size_t> found = matches(header.cells, name);
    if (found.size() > 1) {
      throw InputError(fmt::format("{}:{}: columns {} and {} are both named \"{}\"", file,
                                   header.line, found[0] + 1, found[1] + 1, name));
    }
    positions.push_back(found.empty() ? std::string::npos : found.front());
  }
  return positions;
}

bool is_missing(std::string_view cell) {
  if (cell.empty()) return true;
  if (cell.back() >= '0' && cell.back() <= '9') return false;
  return std::ranges::any_of(std::array{"NA", "NaN", "-NaN", "N/A", "#N/A", "<NA>", "null", "None"},
                             [&](const char* word) { return boost::iequals(cell, word); });
}

std::optional<double> to_number(std::string_view cell) {
  std::string pointed;
  if (cell.find(',') != std::string_view::npos) {
    pointed = cell;
    std::ranges::replace(pointed, ',', '.');
    cell = pointed;
  }
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const char* const end = cell.data() + cell.size();
  double value = 0.0;
  const auto [stop, error] = std::from_chars(cell.data(), end, value);
  if (error != std::errc{} || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

/// Whether `mark` could separate thousands in `cell`, as the comma in 1,234 could.
bool could_group(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t at = cell.find_first_not_of("0123456789");
  return at >= 1 && at <= 3 && cell.size() == at + 4 && cell[0] != '0' && cell[at] == mark;
}

}  // namespace

CsvColumns::CsvColumns(const std::filesystem::path& file, std::span<const std::string> names,
                       std::span<const std::string> optional)
    : file_(file.string()), names_(names.begin(), names.end()) {
  names_.insert(names_.end(), optional.begin(), optional.end());
  const std::string text = read_text(file);
  const Header header = find_header(text, names);
  positions_ = locate(file_, header, names_);
  separator_ = header.separator;

  std::string_view rest = std::string_view(text).substr(header.end);
  Row row;
  for (std::size_t line = header.line + 1; !rest.empty();) {
    const std::size_t length = row.read(rest, separator_);
    if (row.has_open_quote()) {
      throw InputError(fmt::format("{}:{}: a quotation mark is never closed", file_, line));
    }
    if (row.size() > header.cells.size()) {
      throw InputError(fmt::format(
          "{}:{}: this row has {} cells, and the header on line {} has {}{}", file_, line,
          row.size(), header.line, header.cells.size(),
          separator_ == ',' ? "; decimal commas need semicolons between the cells" : ""));
    }
    if (row.size() > 0) {
      lines_.push_back(line);
      for (const std::size_t position : positions_) {
        cells_ += row.cell(position);
        ends_.push_back(cells_.size());
      }
    }
    line += static_cast<std::size_t>(std::ranges::count(rest.substr(0, length), '\n'));
    rest.remove_prefix(length);
  }
  if (lines_.empty()) {
    throw InputError(fmt::format("{}:{}: there are no rows below the header", file_, header.line));
  }
}

std::string CsvColumns::place(std::size_t row) const {
  return fmt::format("{}:{}", file_, lines_[row]);
}

std::string_view CsvColumns::cell(std::size_t row, std::size_t column) const {
  const std::size_t index = row * names_.size() + column;
  return std::string_view(cells_).substr(ends_[index], ends_[index + 1] - ends_[index]);
}

std::vector<double> CsvColumns::numbers(std::size_t column) const {
  std::vector<double> values(rows(), std::numeric_limits<double>::quiet_NaN());
  for (std::size_t row = 0; row < rows(); ++row) {
    if (is_missing(cell(row, column))) continue;
    const std::optional<double> value = to_number(cell(row, column));
    if (!value) reject(row, column, "is not a plain finite number, such as -1234.5 or 1e-3");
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
  return parse_date(cell(first_value(column), column)).has_value();
}

std::vector<double> CsvColumns::times(std::size_t column, Calendar& calendar) const {
  const std::size_t first = first_value(column);
  const std::optional<Date> first_date = parse_date(cell(first, column));
  if (!first_date) {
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
  if (!calendar.origin) calendar.origin = first_date;

  std::vector<double> values(rows(), std::numeric_limits<double>::quiet_NaN());
  for (std::size_t row = first; row < rows(); ++row) {
    if (is_missing(cell(row, column))) continue;
    const std::optional<Date> date = parse_date(cell(row, column));
    if (!date) {
      reject(row, column, fmt::format("is not a valid date like that on line {}", line(first)));
    }
    if (date->has_zone != first_date->has_zone) {
      reject(row, column,
             fmt::format("has {} time zone, unlike line {}; give one in every row or in none",
                         date->has_zone ? "a" : "no", line(first)));
    }
    values[row] = calendar.time(*date);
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
