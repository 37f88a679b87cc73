#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

inline constexpr std::size_t max_formula_length = 100'000;
inline constexpr std::size_t max_formula_nesting = 200;

/// Of a formula whose symbols are replaced by their meanings: the longest chain of operations, and
/// how many it has once its parameters are bound.
inline constexpr std::size_t max_formula_depth = 2000;
inline constexpr std::size_t max_formula_operations = 1'000'000;

/// The names that a formula may use, beside `t`, `pi` and the built-in functions.
struct Scope {
  std::map<std::string, Expr, std::less<>> symbols{};
  std::map<std::string, std::shared_ptr<const Table>, std::less<>> tables{};
};

/// Whether `name` has the form of a name in a formula.
[[nodiscard]] bool is_name(std::string_view name);

/// Whether `name` is `t`, `pi` or a built-in function that no other name may hide.
[[nodiscard]] bool is_reserved(std::string_view name);

/// The names that occur in a text, which need not be a valid formula.
[[nodiscard]] std::vector<std::string> names_in(std::string_view text);

/// @throws InputError with the cause and the column. The caller adds the file, line and key.
[[nodiscard]] Expr parse(std::string_view text, const Scope& scope);

}  // namespace fisherflow
