// What must hold for any bytes that a reader is given. The fuzzers search for a failure, and seeded
// tests try a few thousand texts in each run of the suite.

#pragma once

#include <array>
#include <random>
#include <stdexcept>
#include <string>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {

inline void insist(bool holds, const std::string& property) {
  if (!holds) throw std::logic_error("this does not hold: " + property);
}

/// Whether `read` returns. It may throw only InputError, with a message.
template <class Read>
bool is_accepted(const Read& read) {
  try {
    static_cast<void>(read());
    return true;
  } catch (const InputError& error) {
    insist(*error.what() != '\0', "a refusal has a message");
    return false;
  }
}

/// `text` with a short piece of it replaced by a mark, a number or another piece.
inline std::string damaged(std::string text, std::mt19937& random) {
  constexpr std::array marks{"",   "[",  "]", "{", "(",     ")",   "\"",    "'",
                             "=",  ",",  ".", ";", "#",     " ",   "-",     "^",
                             "\n", "\r", "0", "9", "1e308", "inf", "\u00b2"};
  const std::size_t from = random() % (text.size() + 1);
  const std::string piece =
      random() % 4 == 0 ? text.substr(from, 8) : marks.at(random() % marks.size());
  const std::size_t at = random() % (text.size() + 1);
  return text.replace(at, random() % 3, piece);
}

}  // namespace fisherflow
