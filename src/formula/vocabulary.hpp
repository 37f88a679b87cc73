#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/formula/expr.hpp"

// The functions and the characters that a typed formula may use.
namespace fisherflow {

struct Callable {
  std::size_t arity = 1;
  std::function<Expr(const std::vector<Expr>&)> apply{};
  bool is_reserved = false;  ///< If not, a name of the user's takes its place.
};

[[nodiscard]] const std::map<std::string, Callable, std::less<>>& builtin_functions();

/// A formula with typeset operators, spaces and powers in ASCII.
struct PlainText {
  explicit PlainText(std::string_view typed);

  std::string text;
  std::vector<std::size_t> columns;  ///< As typed, from 1, for each byte and for the end.
};

/// What to write in place of a character that formulas do not have, as in "; write abs(x)".
[[nodiscard]] std::string_view advice_for(char letter);

}  // namespace fisherflow
