#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

inline constexpr std::size_t max_formula_length = 100'000;
inline constexpr std::size_t max_formula_nesting = 200;

/// The names that a formula may use, beside `t`, `pi` and the built-in functions.
struct Scope {
  std::map<std::string, Expr, std::less<>> symbols{};
  std::map<std::string, std::shared_ptr<const Table>, std::less<>> tables{};
};

/// Whether `name` has the form of a name in a formula.
[[nodiscard]] bool is_name(std::string_view name);

/// Whether `name` is `t`, `pi` or a built-in function.
[[nodiscard]] bool is_reserved(std::string_view name);

/// @throws InputError with the cause and the column. The caller adds the file, line and key.
[[nodiscard]] Expr parse(std::string_view text, const Scope& scope);

}  // namespace fisherflow
