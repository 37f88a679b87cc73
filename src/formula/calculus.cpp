// Formulas made from other formulas: derivatives, substitutions, logarithms and switches.
#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <numbers>
#include <unordered_map>
#include <unordered_set>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"
#include "formula/terms.hpp"

namespace fisherflow {
namespace {

using Kind = ExprNode::Kind;

/// The derivative of n factors has n^2, so repeated derivatives could otherwise fill the memory.
constexpr std::size_t max_derivative_size = 2'000'000;

/// Given a part of a formula and the images of its operands, gives that part's image.
using Rewrite = std::function<Expr(const Expr& part, std::vector<Expr> images)>;

/// Works from the leaves up, and visits a shared part once.
Expr transform(const Expr& formula, const Rewrite& rewrite) {
  std::unordered_map<std::uint64_t, Expr> done;
  for (const Expr& part : parts_of(formula)) {
    std::vector<Expr> images;
    images.reserve(part.node().operands.size());
    for (const Expr& operand : part.node().operands) images.push_back(done.at(operand.node().hash));
    done.emplace(part.node().hash, rewrite(part, std::move(images)));
  }
  return done.at(formula.node().hash);
}

Expr replace(const Expr& formula, Kind kind, const std::function<Expr(const Expr&)>& image) {
  return transform(formula, [&](const Expr& part, std::vector<Expr> operands) {
    return part.node().kind == kind ? image(part) : with_operands(part, std::move(operands));
  });
}

/// The derivative of the call `f` by its argument number `k`.
Expr slope_of_call(const Expr& f, std::size_t k) {
  const Expr& a = f.node().operands.front();
  const Expr& b = f.node().operands.back();
  const auto of = [&](Function function) { return call(function, {a}); };
  // clang-format off
  switch (f.node().function) {
    case Function::exp: case Function::expm1: return of(Function::exp);
    case Function::log: return 1.0 / a;
    case Function::log1p: return 1.0 / (1.0 + a);
    case Function::sin: return of(Function::cos);
    case Function::cos: return -of(Function::sin);
    case Function::tan: return 1.0 + f * f;
    case Function::tanh: return 1.0 - f * f;
    case Function::sinh: return of(Function::cosh);
    case Function::cosh: return of(Function::sinh);
    case Function::asinh: return power(1.0 + a * a, -0.5);
    case Function::atan: return 1.0 / (1.0 + a * a);
    case Function::erf: return 2.0 * std::numbers::inv_sqrtpi * call(Function::exp, {-(a * a)});
    case Function::lgamma: return call(Function::polygamma, {0.0, a});
    case Function::abs: return of(Function::sign);
    case Function::sign: case Function::step: case Function::floor: return 0.0;
    case Function::atan2: return (k == 0 ? b : -a) / (a * a + b * b);
    case Function::min: return k == 0 ? call(Function::step, {b - a}) : 1.0 - slope_of_call(f, 0);
    case Function::max: return k == 0 ? call(Function::step, {a - b}) : 1.0 - slope_of_call(f, 0);
    case Function::pow: return k == 0 ? b * power(a, b - 1.0) : f * of(Function::log);
    case Function::polygamma: break;
  }
  // clang-format on
  return k == 0 ? Expr() : call(Function::polygamma, {a + 1.0, b});
}

/// The derivative of `f` by its operand number `k`.
Expr slope(const Expr& f, std::size_t k) {
  const ExprNode& node = f.node();
  if (node.kind == Kind::sum) return node.numbers[k];
  if (node.kind == Kind::call) return slope_of_call(f, k);
  if (node.kind == Kind::table) {
    const auto table = node.table->derivative(k);
    return table ? call(table, node.operands) : Expr();
  }
  std::vector<WeightedExpr> factors;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    factors.push_back({node.operands[i], node.numbers[i] - (i == k ? 1.0 : 0.0)});
  }
  return product_of(factors, node.numbers[k]);
}

/// log |formula|.
Expr log_magnitude(const Expr& formula) {
  const ExprNode& node = formula.node();
  if (node.kind == Kind::call && node.function == Function::exp) return node.operands[0];
  if (node.kind == Kind::call && node.function == Function::pow) {
    return node.operands[1] * log_magnitude(node.operands[0]);
  }
  if (node.kind == Kind::sum && node.value == 0.0 && node.operands.size() == 1) {
    return std::log(std::abs(node.numbers[0])) + log_magnitude(node.operands[0]);
  }
  if (node.kind != Kind::product) return call(Function::log, {call(Function::abs, {formula})});
  std::vector<WeightedExpr> terms;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    terms.push_back({log_magnitude(node.operands[i]), node.numbers[i]});
  }
  return sum_of(terms);
}

std::vector<Expr> own_switches(const ExprNode& node) {
  std::vector<Expr> found;
  for (std::size_t k = 0; node.kind == Kind::table && k < node.operands.size(); ++k) {
    for (const double at : node.table->breaks(k)) found.push_back(node.operands[k] - at);
  }
  if (node.kind != Kind::call) return found;
  switch (node.function) {
    case Function::abs:
    case Function::sign:
    case Function::step:
    case Function::atan2:
      return {node.operands[0]};
    case Function::min:
    case Function::max:
      return {node.operands[0] - node.operands[1]};
    case Function::floor:
      return {call(Function::sin, {std::numbers::pi * node.operands[0]})};
    default:
      return {};
  }
}

}  // namespace

std::vector<Expr> parts_of(const Expr& formula) {
  std::vector<Expr> parts;
  std::unordered_set<std::uint64_t> seen;
  const std::function<void(const Expr&)> visit = [&](const Expr& part) {
    if (!seen.insert(part.node().hash).second) return;
    for (const Expr& operand : part.node().operands) visit(operand);
    parts.push_back(part);
  };
  visit(formula);
  return parts;
}

Expr derivative(const Expr& formula, const Expr& symbol) {
  if ((symbol.node().variables & ~formula.node().variables) != 0) return {};
  std::size_t size = 0;
  return transform(formula, [&](const Expr& part, const std::vector<Expr>& inner) {
    std::vector<WeightedExpr> terms;
    for (std::size_t k = 0; k < inner.size(); ++k) {
      if (inner[k].is_zero()) continue;
      size += inner[k].node().operands.size() + (part.node().kind == Kind::sum ? 1 : inner.size());
      if (size > max_derivative_size) {
        throw InputError(fmt::format(
            "a derivative of a formula has more than {} terms and factors; simplify the formula "
            "with the longest product or the deepest nesting",
            max_derivative_size));
      }
      terms.push_back({slope(part, k) * inner[k], 1.0});
    }
    return sum_of(terms, part == symbol ? 1.0 : 0.0);
  });
}

Expr substitute(const Expr& formula, std::span<const Expr> variables) {
  return replace(formula, Kind::variable, [&](const Expr& leaf) {
    return leaf.node().index < variables.size() ? variables[leaf.node().index] : leaf;
  });
}

Expr bind_parameters(const Expr& formula, std::span<const double> values) {
  if (!formula.node().has_parameters) return formula;
  return replace(formula, Kind::parameter, [&](const Expr& leaf) {
    return leaf.node().index < values.size() ? Expr(values[leaf.node().index]) : leaf;
  });
}

Expr at_time(const Expr& formula, const Expr& time) {
  if (!formula.depends_on_time()) return formula;
  return replace(formula, Kind::time, [&](const Expr& /*leaf*/) { return time; });
}

Expr expanded_log(const Expr& formula) { return log_magnitude(formula); }

std::vector<Expr> switches(const Expr& formula) {
  std::vector<Expr> found;
  std::unordered_set<std::uint64_t> seen;
  for (const Expr& part : parts_of(formula)) {
    for (const Expr& surface : own_switches(part.node())) {
      if (!surface.constant() && !seen.contains((-surface).node().hash) &&
          seen.insert(surface.node().hash).second) {
        found.push_back(surface);
      }
    }
  }
  return found;
}

bool jumps_in_space(const Expr& formula, std::size_t states) {
  return std::ranges::any_of(parts_of(formula), [&](const Expr& part) {
    const ExprNode& node = part.node();
    for (std::size_t k = 0; node.kind == Kind::table && k < node.operands.size(); ++k) {
      if (node.operands[k].depends_on_first(states) && !node.table->derivative(k)) return true;
    }
    return node.kind == Kind::call &&
           (node.function == Function::step || node.function == Function::sign ||
            node.function == Function::floor) &&
           part.depends_on_first(states);
  });
}

}  // namespace fisherflow
