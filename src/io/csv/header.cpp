#include "io/csv/header.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "fisherflow/core/errors.hpp"
#include "io/csv/row.hpp"

namespace fisherflow {
namespace {

/// So that a misspelt name in a long file fails quickly.
constexpr std::size_t max_header_line = 10'000;

char plain_letter(char c) {
  if (c == ' ' || c == '-') return '_';
  return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
}

bool is_spelling_of(std::string_view title, std::string_view name) {
  return std::ranges::equal(title, name, {}, plain_letter, plain_letter);
}

struct Candidate {
  CsvHeader header{};
  std::vector<std::string_view> missing{};  ///< The names that it lacks.
};

/// The first line that holds the most names.
Candidate best_line(std::string_view text, std::span<const std::string> names,
                    std::string_view separators) {
  Candidate best{.missing = {names.begin(), names.end()}};
  CsvRow row;
  std::vector<std::string_view> missing;
  for (std::size_t begin = 0, line = 1;
       begin < text.size() && !best.missing.empty() && line <= max_header_line; ++line) {
    const std::size_t end = std::min(text.find('\n', begin), text.size() - 1) + 1;
    std::string_view content = text.substr(begin, end - begin);
    if (content.starts_with("# ")) content.remove_prefix(2);  // As NumPy writes a header.
    for (const char separator : separators) {
      row.read(content, separator);
      const std::vector<std::string_view>& cells = row.cells();
      missing.assign(names.begin(), names.end());
      std::erase_if(missing, [&](std::string_view name) {
        return std::ranges::any_of(cells, [&](auto cell) { return is_spelling_of(cell, name); });
      });
      const std::size_t width = best.header.titles.size();
      const bool wider = (best.header.line == line || width < 2) && cells.size() > width;
      if (missing.size() < best.missing.size() ||
          (missing.size() == best.missing.size() && wider)) {
        best = {{{cells.begin(), cells.end()}, separator, line, end}, missing};
      }
    }
    begin = end;
  }
  return best;
}

}  // namespace

CsvHeader find_header(const std::string& file, std::string_view text,
                      std::span<const std::string> names) {
  const Candidate marked = best_line(text, names, ",;\t");
  if (marked.header.titles.empty()) throw InputError(fmt::format("{}: the file is empty", file));
  if (marked.missing.empty()) return marked.header;
  const Candidate spaced = best_line(text, names, {&blanks, 1});
  if (spaced.missing.empty()) return spaced.header;
  const Candidate& nearest = spaced.missing.size() < marked.missing.size() ? spaced : marked;
  throw InputError(
      fmt::format("{}:{}: no column is named \"{}\"; the file needs a row of names, and this row "
                  "has \"{:.200}\"",
                  file, nearest.header.line, nearest.missing.front(),
                  fmt::format("{}", fmt::join(nearest.header.titles, "\", \""))));
}

std::optional<std::size_t> find_column(const std::string& file, const CsvHeader& header,
                                       const std::string& name) {
  const bool exact = std::ranges::count(header.titles, name) > 0;
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < header.titles.size(); ++i) {
    if (exact ? header.titles[i] != name : !is_spelling_of(header.titles[i], name)) continue;
    if (found) {
      throw InputError(fmt::format("{}:{}: columns {} and {} are both named \"{}\"", file,
                                   header.line, *found + 1, i + 1, name));
    }
    found = i;
  }
  return found;
}

std::string plain_spelling(std::string_view title) {
  std::string plain(title);
  std::ranges::transform(plain, plain.begin(), plain_letter);
  return plain;
}

}  // namespace fisherflow
