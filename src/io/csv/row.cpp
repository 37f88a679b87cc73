#include "io/csv/row.hpp"

#include <algorithm>

namespace fisherflow {
namespace {

std::string_view trimmed(std::string_view text) {
  const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\n'; };
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

std::size_t CsvRow::read(std::string_view text, char separator) {
  cells_.clear();
  lines_ = 1;
  has_open_quote_ = false;
  const std::string_view line = text.substr(0, text.find('\n'));
  std::size_t length = std::min(line.size() + 1, text.size());
  has_copies_ = separator == blanks || line.find('"') != std::string_view::npos;
  if (has_copies_) {
    length = split_quoted(text, separator);
  } else {
    split_plain(line, separator);
  }
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
  return length;
}

void CsvRow::split_plain(std::string_view line, char separator) {
  for (std::size_t begin = 0; begin < line.size();) {
    const std::size_t end = std::min(line.find(separator, begin), line.size());
    cells_.push_back(trimmed(line.substr(begin, end - begin)));
    begin = end + 1;
  }
}

std::size_t CsvRow::split_quoted(std::string_view text, char separator) {
  unquoted_.clear();
  ends_.assign(1, 0);
  bool has_begun = false;  // Whether the cell has more than spaces so far.
  std::size_t length = 0;
  while (length < text.size()) {
    const char c = text[length++];
    if (has_open_quote_) {
      const bool doubled = c == '"' && text.substr(length).starts_with('"');
      has_open_quote_ = c != '"' || doubled;
      if (has_open_quote_) unquoted_ += c;
      if (doubled) ++length;
      if (c == '\n') ++lines_;
    } else if (c == '\n') {
      break;
    } else if (c == separator || (separator == blanks && c == '\t')) {
      if (has_begun || separator != blanks) ends_.push_back(unquoted_.size());
      has_begun = false;
    } else {
      has_open_quote_ = c == '"' && !has_begun;
      if (!has_open_quote_) unquoted_ += c;
      has_begun = has_begun || c != ' ';
    }
  }
  ends_.push_back(unquoted_.size());
  for (std::size_t i = 1; i < ends_.size(); ++i) {
    cells_.push_back(
        trimmed(std::string_view(unquoted_).substr(ends_[i - 1], ends_[i] - ends_[i - 1])));
  }
  return length;
}

}  // namespace fisherflow
