#include "fisherflow/formula/program.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <stdexcept>
#include <unordered_map>

#include "fisherflow/formula/node.hpp"
#include "formula/overflow.hpp"
#include "formula/tape.hpp"

namespace fisherflow {
namespace {

using Code = Instruction::Code;
using Kind = ExprNode::Kind;

/// Turns formulas into instructions. Value i is variable i below `max_variables`, and above that
/// the result of one instruction.
class Compiler {
 public:
  std::vector<Instruction> steps;
  std::vector<bool> uniform;  ///< For each step: whether it is the same at every point.

  std::size_t value_of(const Expr& formula) {
    const ExprNode& node = formula.node();
    if (node.kind == Kind::variable) return node.index;
    if (const auto found = known_.find(node.hash); found != known_.end()) return found->second;
    const std::optional<Expr> safer = without_overflow(formula);
    const std::size_t value = safer ? value_of(*safer) : compile(node);
    known_.emplace(node.hash, value);
    return value;
  }

  /// A product that only one sum uses is computed within that sum's step, with the same rounding.
  /// @return for each step, whether it is no longer needed
  std::vector<bool> fuse_products(const std::vector<std::size_t>& outputs) {
    std::vector<std::size_t> uses(max_variables + steps.size());
    for (const std::size_t value : outputs) ++uses[value];
    for (const Instruction& step : steps) {
      ++uses[step.x];
      ++uses[step.y];
      if (step.code == Code::table) ++uses[step.middle];
    }
    std::vector<bool> fused(steps.size());
    for (Instruction& step : steps) {
      if (step.code != Code::add_scaled || step.x < max_variables || uses[step.x] > 1) continue;
      const std::size_t i = step.x - max_variables;
      if (steps[i].code != Code::multiply || uniform[i]) continue;
      fused[i] = true;
      step.code = Code::add_product;
      step.x = steps[i].x;
      step.middle = steps[i].y;
    }
    return fused;
  }

 private:
  [[nodiscard]] bool is_uniform(std::size_t value) const {
    return value >= max_variables && uniform[value - max_variables];
  }

  std::size_t emit(Instruction step) {
    step.result = max_variables + steps.size();
    const bool source = step.code == Code::constant || step.code == Code::time;
    if (source) step.x = step.y = step.result;
    if (step.code != Code::table) step.middle = step.x;
    uniform.push_back(source ||
                      (is_uniform(step.x) && is_uniform(step.y) && is_uniform(step.middle)));
    steps.push_back(std::move(step));
    return steps.back().result;
  }

  std::size_t compile(const ExprNode& node) {
    if (node.kind == Kind::parameter) throw std::logic_error("a parameter is not bound");
    if (node.kind == Kind::constant) return emit({.code = Code::constant, .b = node.value});
    if (node.kind == Kind::time) return emit({.code = Code::time});
    if (node.kind == Kind::sum) return sum(node);
    if (node.kind == Kind::product) return product(node);
    return emit({.code = node.kind == Kind::call ? Code::call : Code::table,
                 .x = value_of(node.operands.front()),
                 .y = value_of(node.operands.back()),
                 .function = node.function,
                 .table = node.table,
                 .middle = value_of(node.operands[node.operands.size() == 3 ? 1 : 0])});
  }

  std::size_t sum(const ExprNode& node) {
    // A bare term can start the sum without an instruction of its own.
    const auto bare = std::find(node.numbers.begin(), node.numbers.end(), 1.0);
    const std::size_t first = bare == node.numbers.end() ? 0 : bare - node.numbers.begin();
    std::size_t total = value_of(node.operands[first]);
    if (node.numbers[first] != 1.0 || node.value != 0.0) {
      total = emit({Code::affine, total, total, node.numbers[first], node.value});
    }
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      if (i == first) continue;
      total = emit({Code::add_scaled, value_of(node.operands[i]), total, node.numbers[i]});
    }
    return total;
  }

  /// base^exponent for a positive exponent.
  std::size_t raised(const Expr& base, double exponent) {
    const std::size_t x = value_of(base);
    if (exponent == 1.0) return x;
    const auto key = std::pair(x, std::bit_cast<std::uint64_t>(exponent));
    if (!powers_.contains(key)) powers_.emplace(key, new_power(base, exponent));
    return powers_.at(key);
  }

  /// By products where that is cheaper than a logarithm.
  std::size_t new_power(const Expr& base, double exponent) {
    const std::size_t x = value_of(base);
    if (exponent == 0.5) return emit({Code::square_root, x, x});
    if (2.0 * exponent != std::floor(2.0 * exponent) || exponent > 1e6) {
      return emit({Code::power, x, x, exponent});
    }
    const double part =
        exponent == std::floor(exponent) ? std::floor(exponent / 2.0) : std::floor(exponent);
    const std::size_t first = raised(base, part);
    return emit(
        {Code::multiply, first, 2.0 * part == exponent ? first : raised(base, exponent - part)});
  }

  std::size_t product(const ExprNode& node) {
    std::optional<std::size_t> above;
    std::optional<std::size_t> below;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      auto& side = node.numbers[i] > 0.0 ? above : below;
      const std::size_t factor = raised(node.operands[i], std::abs(node.numbers[i]));
      side = side ? emit({Code::multiply, *side, factor}) : factor;
    }
    const std::size_t numerator = above ? *above : value_of(1.0);
    return below ? emit({Code::divide, numerator, *below}) : numerator;
  }

  std::unordered_map<std::uint64_t, std::size_t> known_;
  std::map<std::pair<std::size_t, std::uint64_t>, std::size_t> powers_;
};

}  // namespace

Listing compile(const std::vector<Expr>& formulas) {
  Compiler compiler;
  Listing listing;
  for (const Expr& formula : formulas) listing.outputs.push_back(compiler.value_of(formula));
  const std::vector<bool> fused = compiler.fuse_products(listing.outputs);
  for (std::size_t i = 0; i < fused.size(); ++i) {
    if (!fused[i]) listing.steps.push_back(std::move(compiler.steps[i]));
  }
  listing.values = max_variables + fused.size();
  return listing;
}

struct Program::Tape {
  std::vector<std::size_t> inputs;  ///< Slot i holds variable inputs[i].
  std::vector<Instruction> once;    ///< The same at every point, so run for the first block only.
  std::vector<Instruction> steps;
  std::vector<std::size_t> outputs;
  std::size_t slots = 0;

  /// Gives each value a slot, and reuses the slot after the value's last use.
  explicit Tape(const std::vector<Expr>& formulas) {
    Compiler compiler;
    for (const Expr& formula : formulas) outputs.push_back(compiler.value_of(formula));
    const std::vector<bool> fused = compiler.fuse_products(outputs);
    const std::size_t never = compiler.steps.size() + 1;
    std::vector<std::size_t> last_use(max_variables + compiler.steps.size(), 0);
    for (std::size_t i = 0; i < compiler.steps.size(); ++i) {
      const Instruction& step = compiler.steps[i];
      last_use[step.x] = last_use[step.y] = last_use[step.middle] = i + 1;
    }
    for (const std::size_t value : outputs) last_use[value] = never;

    std::vector<std::size_t> slot(last_use.size(), 0);
    for (std::size_t variable = 0; variable < max_variables; ++variable) {
      if (last_use[variable] == 0) continue;
      inputs.push_back(variable);
      slot[variable] = slots++;
      last_use[variable] = never;
    }
    std::vector<std::size_t> unused;
    for (std::size_t i = 0; i < compiler.steps.size(); ++i) {
      if (fused[i]) continue;
      Instruction step = compiler.steps[i];
      if (compiler.uniform[i]) last_use[step.result] = never;
      if (compiler.uniform[i] || unused.empty()) unused.push_back(slots++);
      slot[step.result] = unused.back();
      unused.pop_back();
      if (last_use[step.x] == i + 1) unused.push_back(slot[step.x]);
      if (last_use[step.y] == i + 1 && step.y != step.x) unused.push_back(slot[step.y]);
      if (last_use[step.middle] == i + 1 && step.middle != step.x && step.middle != step.y) {
        unused.push_back(slot[step.middle]);
      }
      for (std::size_t* value : {&step.x, &step.y, &step.middle, &step.result})
        *value = slot[*value];
      (compiler.uniform[i] ? once : steps).push_back(std::move(step));
    }
    for (std::size_t& value : outputs) value = slot[value];
  }
};

Program::Program(const std::vector<Expr>& formulas)
    : tape_(std::make_shared<const Tape>(formulas)) {}

std::size_t Program::outputs() const { return tape_->outputs.size(); }

void Program::evaluate(double t, std::span<const double* const> variables,
                       std::span<double* const> results, std::size_t count) const {
  const Tape& tape = *tape_;
  if (!tape.inputs.empty() && tape.inputs.back() >= variables.size()) {
    throw std::invalid_argument("a formula uses a variable that was not given");
  }
  thread_local std::vector<double> scratch;
  if (scratch.size() < (tape.slots + 1) * tape_block) scratch.resize((tape.slots + 1) * tape_block);
  void* aligned = scratch.data();
  std::size_t room = scratch.size() * sizeof(double);
  auto* const base = static_cast<double*>(std::align(64, 1, aligned, room));
  const auto slot = [base](std::size_t index) { return base + index * tape_block; };

  for (std::size_t start = 0; start < count; start += tape_block) {
    const std::size_t size = std::min(tape_block, count - start);
    const std::size_t padded = (size + tape_lanes - 1) / tape_lanes * tape_lanes;
    for (std::size_t i = 0; i < tape.inputs.size(); ++i) {
      std::copy_n(variables[tape.inputs[i]] + start, size, slot(i));
      std::fill(slot(i) + size, slot(i) + padded, slot(i)[0]);
    }
    // The next block then arrives from memory while this one is computed.
    for (std::size_t at = start + size; at < std::min(start + 2 * size, count); at += tape_lanes) {
      for (const std::size_t input : tape.inputs) __builtin_prefetch(variables[input] + at);
    }
    if (start == 0) execute(tape.once, t, base, padded);
    execute(tape.steps, t, base, padded);
    for (std::size_t k = 0; k < results.size(); ++k) {
      std::copy_n(slot(tape.outputs[k]), size, results[k] + start);
    }
  }
}

void Program::evaluate(double t, const Matrix& points, Matrix& results) const {
  results.reshape(outputs(), points.columns());
  thread_local std::vector<const double*> in;
  thread_local std::vector<double*> out;
  in.resize(points.rows());
  out.resize(outputs());
  for (std::size_t i = 0; i < in.size(); ++i) in[i] = points.row(i).data();
  for (std::size_t k = 0; k < out.size(); ++k) out[k] = results.row(k).data();
  evaluate(t, in, out, points.columns());
}

std::vector<double> Program::at(double t, std::span<const double> point) const {
  Matrix points(point.size(), 1);
  std::copy(point.begin(), point.end(), points.values().begin());
  Matrix results;
  evaluate(t, points, results);
  return {results.values().begin(), results.values().end()};
}

}  // namespace fisherflow
