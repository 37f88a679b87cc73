#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// Points that one instruction works on at a time: few enough that the slots stay in L1 cache.
inline constexpr std::size_t tape_block = 128;

/// Slots are read and written in multiples of this many points, whatever the SIMD width.
inline constexpr std::size_t tape_lanes = 8;

/// One step of a tape. It reads the slots x and y, and writes the slot `result`.
struct Instruction {
  enum class Code {
    constant,  ///< b
    time,
    affine,      ///< a x + b
    add_scaled,  ///< a x + y
    multiply,
    add_product,  ///< a x middle + y
    divide,
    square_root,
    power,  ///< x^a
    call,
    table
  };

  Code code = Code::constant;
  std::size_t x = 0;
  std::size_t y = 0;
  double a = 0.0;
  double b = 0.0;
  Function function = Function::exp;
  std::shared_ptr<const Table> table{};
  std::size_t middle = 0;  ///< A third slot, for add_product and for a table of three arguments.
  std::size_t result = 0;
};

/// Formulas as instructions on numbered values. Value i is variable i below `max_variables`, and
/// above that the result of at most one instruction.
struct Listing {
  std::vector<Instruction> steps;
  std::vector<std::size_t> outputs;
  std::size_t values = 0;
};

[[nodiscard]] Listing compile(const std::vector<Expr>& formulas);

/// Runs the instructions on `count` points, a multiple of `tape_lanes`. Slot i begins at
/// `slots + i * tape_block`.
void execute(std::span<const Instruction> steps, double t, double* slots, std::size_t count);

}  // namespace fisherflow
