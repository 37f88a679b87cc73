#include "fisherflow/core/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <limits>
#include <vector>

namespace fisherflow {
namespace {

/// Levenshtein distance in half edits: a change of letter case counts as one.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto lower = [](char c) { return std::tolower(static_cast<unsigned char>(c)); };
  std::vector<std::size_t> row(b.size() + 1);
  for (std::size_t j = 0; j < row.size(); ++j) row[j] = 2 * j;
  for (const char letter : a) {
    std::size_t diagonal = row[0];
    row[0] += 2;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const std::size_t change = letter == b[j] ? 0 : lower(letter) == lower(b[j]) ? 1 : 2;
      const std::size_t best = std::min({diagonal + change, row[j] + 2, row[j + 1] + 2});
      diagonal = row[j + 1];
      row[j + 1] = best;
    }
  }
  return row.back();
}

}  // namespace

std::string nearest_spelling(std::string_view word, std::span<const std::string> candidates) {
  constexpr std::size_t longest_compared = 64;
  std::string nearest;
  std::size_t least = std::numeric_limits<std::size_t>::max();
  for (const std::string& candidate : candidates) {
    const std::size_t distance = edit_distance(word.substr(0, longest_compared), candidate);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

}  // namespace fisherflow
