#include "fisherflow/io/csv.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cmath>
#include <fstream>
#include <iterator>
#include <limits>
#include <optional>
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
  std::string text(std::istreambuf_iterator<char>(stream), {});
  if (text.find('\0') != std::string::npos) {
    throw InputError(
        fmt::format("{}: this is not UTF-8 text; save it as CSV in UTF-8", file.string()));
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  boost::replace_all(text, "\r\n", "\n");
  std::ranges::replace(text, '\r', '\n');
  boost::replace_all(text, "\u00A0", " ");  // A no-break space.
  boost::replace_all(text, "\u2212", "-");  // A typeset minus.
  return text;
}

struct Row {
  Cells cells;  ///< Trimmed, and without the empty ones at the end.
  std::size_t length = 0;
  bool has_open_quote = false;
};

/// The row with which `text` begins. Quoted cells may hold separators, newlines and doubled quotes.
Row split_row(std::string_view text, char separator) {
  Row row{.cells = {""}};
  while (row.length < text.size()) {
    const char c = text[row.length++];
    std::string& cell = row.cells.back();
    if (row.has_open_quote) {
      const bool doubled = c == '"' && text.substr(row.length).starts_with('"');
      row.has_open_quote = c != '"' || doubled;
      if (row.has_open_quote) cell += c;
      if (doubled) ++row.length;
    } else if (c == '\n') {
      break;
    } else if (c == separator) {
      row.cells.emplace_back();
    } else if (c == '"' && cell.find_first_not_of(' ') == std::string::npos) {
      row.has_open_quote = true;
    } else {
      cell += c;
    }
  }
  for (std::string& cell : row.cells) boost::trim(cell);
  while (!row.cells.empty() && row.cells.back().empty()) row.cells.pop_back();
  return row;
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
  Header best{.missing = {names.begin(), names.end()}};
  for (std::size_t begin = 0, line = 1; begin < text.size() && !best.missing.empty(); ++line) {
    const std::size_t end = std::min(text.find('\n', begin), text.size() - 1) + 1;
    std::string_view content = text.substr(begin, end - begin);
    if (content.starts_with("# ")) content.remove_prefix(2);  // As NumPy writes a header.
    for (const char separator : {',', ';', '\t'}) {
      Header header{split_row(content, separator).cells, {}, separator, line, end};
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

/// Where each name stands in the header.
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
    positions.push_back(found.front());
  }
  return positions;
}

bool is_missing(const std::string& cell) {
  return std::ranges::any_of(std::initializer_list<const char*>{"", "NA", "NaN", "N/A", "#N/A"},
                             [&](const char* word) { return boost::iequals(cell, word); });
}

std::optional<double> to_number(std::string cell) {
  std::ranges::replace(cell, ',', '.');
  const char* const end = cell.data() + cell.size();
  const bool plus = cell.starts_with('+') && !cell.starts_with("+-");
  double value = 0.0;
  const auto [stop, error] = std::from_chars(cell.data() + (plus ? 1 : 0), end, value);
  if (error != std::errc{} || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

/// Whether `mark` could separate thousands in `cell`, as the comma in 1,234 could.
bool could_group(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t at = cell.find_first_not_of("0123456789");
  return at >= 1 && at <= 3 && cell[0] != '0' && cell[at] == mark && cell.size() == at + 4;
}

}  // namespace

CsvColumns::CsvColumns(const std::filesystem::path& file, std::span<const std::string> names)
    : file_(file.string()), names_(names.begin(), names.end()), cells_(names.size()) {
  const std::string text = read_text(file);
  const Header header = find_header(text, names);
  const std::vector<std::size_t> positions = locate(file_, header, names);
  separator_ = header.separator;

  std::string_view rest = std::string_view(text).substr(header.end);
  for (std::size_t line = header.line + 1; !rest.empty();) {
    Row row = split_row(rest, separator_);
    if (row.has_open_quote) {
      throw InputError(fmt::format("{}:{}: a quotation mark is never closed", file_, line));
    }
    if (row.cells.size() > header.cells.size()) {
      throw InputError(fmt::format(
          "{}:{}: this row has {} cells, and the header on line {} has {}{}", file_, line,
          row.cells.size(), header.line, header.cells.size(),
          separator_ == ',' ? "; decimal commas need semicolons between the cells" : ""));
    }
    if (!row.cells.empty()) {
      row.cells.resize(header.cells.size());
      lines_.push_back(line);
      for (std::size_t i = 0; i < positions.size(); ++i)
        cells_[i].push_back(row.cells[positions[i]]);
    }
    line += static_cast<std::size_t>(std::ranges::count(rest.substr(0, row.length), '\n'));
    rest.remove_prefix(row.length);
  }
  if (lines_.empty()) {
    throw InputError(fmt::format("{}:{}: there are no rows below the header", file_, header.line));
  }
}

std::string CsvColumns::place(std::size_t row) const {
  return fmt::format("{}:{}", file_, lines_[row]);
}

std::vector<double> CsvColumns::numbers(std::size_t column) const {
  std::vector<double> values(rows(), std::numeric_limits<double>::quiet_NaN());
  for (std::size_t row = 0; row < rows(); ++row) {
    if (is_missing(cells_[column][row])) continue;
    const std::optional<double> value = to_number(cells_[column][row]);
    if (!value) reject(row, column, "is not a plain finite number, such as -1234.5 or 1e-3");
    values[row] = *value;
  }
  check_decimal_mark(column);
  return values;
}

void CsvColumns::reject(std::size_t row, std::size_t column, const std::string& cause) const {
  throw InputError(fmt::format("{}: \"{:.60}\" in column \"{}\" {}", place(row),
                               cells_[column][row], names_[column], cause));
}

/// The usual decimal mark is a comma between semicolons, and otherwise a point. The other mark is
/// taken only if some cell shows that it does not separate thousands.
void CsvColumns::check_decimal_mark(std::size_t column) const {
  const char usual = separator_ == ';' ? ',' : '.';
  const char other = separator_ == ';' ? '.' : ',';
  const auto has = [](char mark) {
    return [mark](const std::string& cell) { return cell.find(mark) != std::string::npos; };
  };
  const Cells& cells = cells_[column];
  const auto doubtful = std::ranges::find_if(
      cells, [&](const std::string& cell) { return could_group(cell, other); });
  if (doubtful == cells.end()) return;

  const auto settles = [&](const std::string& cell) {
    return has(other)(cell) && !could_group(cell, other) && to_number(cell);
  };
  const bool settled = std::ranges::any_of(
      cells_, [&](const Cells& any_column) { return std::ranges::any_of(any_column, settles); });
  if (settled && std::ranges::none_of(cells, has(usual))) return;
  reject(static_cast<std::size_t>(doubtful - cells.begin()), column,
         fmt::format("could hold a decimal mark or a thousands separator; write decimals with "
                     "\"{}\", and thousands with no mark",
                     usual));
}

}  // namespace fisherflow
