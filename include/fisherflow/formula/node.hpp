#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// The structure of a formula, for code that analyses one.
struct ExprNode {
  enum class Kind {
    constant,   ///< value
    variable,   ///< index
    parameter,  ///< index
    time,
    sum,      ///< value + the sum of numbers[i] * operands[i]
    product,  ///< The product of operands[i] ^ numbers[i]
    call,     ///< function(operands)
    table     ///< table(operands)
  };

  Kind kind = Kind::constant;
  double value = 0.0;
  std::size_t index = 0;
  Function function = Function::exp;
  std::shared_ptr<const Table> table{};
  std::vector<Expr> operands{};
  std::vector<double> numbers{};

  /// Stands for the structure: it orders terms, and equal hashes count as equal formulas.
  std::uint64_t hash = 0;
  std::uint64_t variables = 0;  ///< Bit i is set if variable i occurs.
  bool has_time = false;
  bool has_parameters = false;
};

/// `formula` with its operands replaced, and simplified again.
[[nodiscard]] Expr with_operands(const Expr& formula, std::vector<Expr> operands);

/// Every distinct part of `formula`, itself included. A part comes after its operands.
[[nodiscard]] std::vector<Expr> parts_of(const Expr& formula);

/// A built-in function of numbers. `second` is ignored by functions of one argument.
[[nodiscard]] double evaluate(Function function, double first, double second);

[[nodiscard]] std::string_view name_of(Function function);
[[nodiscard]] std::size_t arity_of(Function function);

}  // namespace fisherflow
