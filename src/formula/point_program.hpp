#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "formula/tape.hpp"

namespace fisherflow {

/// Formulas for one point after another, where a `Program` would spend most of its time in setting
/// up its arrays. The two may differ in their rounding.
class PointProgram {
 public:
  explicit PointProgram(const std::vector<Expr>& formulas);

  void evaluate(double t, std::span<const double> point, std::span<double> results);

 private:
  /// a x middle + y + b, on the values with those numbers; or else one of `others_`.
  struct Step {
    double a = 0.0;
    double b = 0.0;
    std::uint32_t x = 0;
    std::uint32_t middle = 0;
    std::uint32_t y = 0;
    std::uint32_t result = 0;
    std::int32_t other = -1;
  };

  std::vector<Step> steps_;
  std::vector<Instruction> others_;
  std::vector<std::size_t> outputs_;
  std::vector<double> values_;
};

}  // namespace fisherflow
