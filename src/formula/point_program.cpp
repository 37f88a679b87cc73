#include "formula/point_program.hpp"

#include <array>
#include <cmath>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"

namespace fisherflow {
namespace {

using Code = Instruction::Code;

double result_of(const Instruction& step, double t, const double* values) {
  const double x = values[step.x];
  if (step.code == Code::call) {
    // The commonest functions are spared the search for theirs.
    if (step.function == Function::sin) return std::sin(x);
    if (step.function == Function::cos) return std::cos(x);
    if (step.function == Function::exp) return std::exp(x);
    return evaluate(step.function, x, values[step.y]);
  }
  if (step.code == Code::divide) return x / values[step.y];
  if (step.code == Code::square_root) return std::sqrt(x);
  if (step.code == Code::power) return std::pow(x, step.a);
  if (step.code == Code::time) return t;
  const std::size_t arity = step.table->arity();
  const std::array arguments{values + step.x, values + (arity == 3 ? step.middle : step.y),
                             values + step.y};
  double result = 0.0;
  step.table->evaluate(std::span(arguments).first(arity), {&result, 1});
  return result;
}

}  // namespace

PointProgram::PointProgram(const std::vector<Expr>& formulas) {
  Listing listing = compile(formulas);
  outputs_ = std::move(listing.outputs);
  values_.resize(listing.values);
  const auto zero = static_cast<std::uint32_t>(values_.size());
  const std::uint32_t one = zero + 1;
  values_.insert(values_.end(), {0.0, 1.0});
  for (Instruction& step : listing.steps) {
    const auto x = static_cast<std::uint32_t>(step.x);
    const auto middle = static_cast<std::uint32_t>(step.middle);
    const auto y = static_cast<std::uint32_t>(step.y);
    const auto result = static_cast<std::uint32_t>(step.result);
    if (step.code == Code::constant) {
      values_[result] = step.b;
    } else if (step.code == Code::affine) {
      steps_.push_back({step.a, step.b, x, one, zero, result});
    } else if (step.code == Code::add_scaled) {
      steps_.push_back({step.a, 0.0, x, one, y, result});
    } else if (step.code == Code::multiply) {
      steps_.push_back({1.0, 0.0, x, y, zero, result});
    } else if (step.code == Code::add_product) {
      steps_.push_back({step.a, 0.0, x, middle, y, result});
    } else {
      steps_.push_back({.result = result, .other = static_cast<std::int32_t>(others_.size())});
      others_.push_back(std::move(step));
    }
  }
}

void PointProgram::evaluate(double t, std::span<const double> point, std::span<double> results) {
  double* const values = values_.data();
  for (std::size_t i = 0; i < point.size(); ++i) values[i] = point[i];
  for (const Step& step : steps_) {
    values[step.result] =
        step.other >= 0 ? result_of(others_[step.other], t, values)
                        : step.a * values[step.x] * values[step.middle] + (values[step.y] + step.b);
  }
  for (std::size_t k = 0; k < results.size(); ++k) results[k] = values[outputs_[k]];
}

}  // namespace fisherflow
