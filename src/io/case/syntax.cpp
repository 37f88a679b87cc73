#include "io/case/syntax.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t max_key_parts = 100;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Where the string or the comment that begins at `start` ends; otherwise, the next place.
std::size_t end_of_token(std::string_view text, std::size_t start) {
  const char first = text[start];
  if (first == '#') return std::min(text.find('\n', start), text.size());
  if (first != '"' && first != '\'') return start + 1;
  const std::string triple(3, first);
  const std::string quote = text.substr(start).starts_with(triple) ? triple : std::string(1, first);
  std::size_t at = start + quote.size();
  while (at < text.size() && !text.substr(at).starts_with(quote)) {
    at += first == '"' && text[at] == '\\' ? 2 : 1;
  }
  // A triple quote may close right after quotes that belong to the string.
  return std::min(quote == triple ? text.find_first_not_of(first, at) : at + 1, text.size());
}

std::string_view line_of(std::string_view text, std::size_t line) {
  for (; line > 1 && contains(text, "\n"); --line) text.remove_prefix(text.find('\n') + 1);
  return text.substr(0, text.find_first_of("#\n"));
}

struct Advice {
  std::string_view sign;
  std::string_view text;
};

constexpr auto by_line =
    std::to_array<Advice>({{"\u201c", "; replace the curly quotes by straight ones"},
                           {"\u201d", "; replace the curly quotes by straight ones"},
                           {"\u2019", "; replace the curly quotes by straight ones"},
                           {"\u00a0", "; replace the no-break space by a plain one"},
                           {"```", "; remove the Markdown fence"}});

constexpr auto by_cause = std::to_array<Advice>(
    {{"utf-8", "; save the file as UTF-8 text"},
     {"u0000", "; save the file as UTF-8 text"},
     {"after '\\r'", "; save the file with LF or CRLF line ends"},
     {"escape sequence", "; write a path with / in place of \\, and a formula without LaTeX"},
     {"unescaped control", "; a closing quote is missing"},
     {"redefine", "; give each key and each table once"},
     {"expected '='", "; write each line as key = value"},
     {"table header", ""},
     {"expected keys", "; write each line as key = value, and begin a comment with #"},
     {"whitespace, saw ','", "; write decimals with a point, and a list in square brackets"},
     {"comment or whitespace", "; put a formula in double quotes, and begin a comment with #"},
     {"comma or closing",
      "; close each bracket, put commas between items, and put formulas in double quotes"},
     {"saw ';'", "; a line needs no ';' at its end"},
     {"boolean", "; write true or false in lower case, and formulas and words in double quotes"}});

}  // namespace

void reject_long_keys(std::string_view text, const std::string& file) {
  std::size_t dots = 0;
  for (std::size_t at = 0; at < text.size(); at = end_of_token(text, at)) {
    if (contains("\n,=", text.substr(at, 1))) dots = 0;
    if (text[at] == '.' && ++dots >= max_key_parts) {
      throw InputError(fmt::format("{}:{}: a key has too many parts", file,
                                   std::ranges::count(text.substr(0, at), '\n') + 1));
    }
  }
}

std::string_view syntax_advice(std::string_view text, std::size_t line, std::string_view cause) {
  const std::string_view typed = line_of(text, line);
  for (const Advice& advice : by_line) {
    if (contains(typed, advice.sign)) return advice.text;
  }
  // Valid UTF-8 that TOML does not take in a bare key.
  const std::string_view key = typed.substr(0, typed.find_first_of("=\"'"));
  const auto is_beyond_ascii = [](unsigned char byte) { return byte >= 0x80; };
  if (contains(typed, "=") && std::ranges::any_of(key, is_beyond_ascii) &&
      !contains(cause, "utf-8")) {
    return "; put a name with such letters in quotes, as in \"\u03c3\" = 0.5";
  }
  for (const Advice& advice : by_cause) {
    if (contains(cause, advice.sign)) return advice.text;
  }
  return "; write numbers like 0.5 or -1e-3, lists in square brackets, and formulas and words in "
         "double quotes";
}

}  // namespace fisherflow
