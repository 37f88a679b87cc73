// Formulas as text.
#include <fmt/format.h>

#include <cmath>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"

namespace fisherflow {
namespace {

using Kind = ExprNode::Kind;
using Names = std::span<const std::string>;

std::string number_text(double value) { return fmt::format("{:.15g}", value); }

std::string bracketed_if(bool needed, const Expr& formula, Names names) {
  const std::string text = to_string(formula, names);
  return needed ? "(" + text + ")" : text;
}

std::string sum_text(const ExprNode& node, Names names) {
  std::string text;
  const auto append = [&](double coefficient, const std::string& magnitude) {
    if (text.empty()) {
      text = (coefficient < 0.0 ? "-" : "") + magnitude;
    } else {
      text += (coefficient < 0.0 ? " - " : " + ") + magnitude;
    }
  };
  for (const bool negative : {false, true}) {
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      const double size = std::abs(node.numbers[i]);
      if ((node.numbers[i] < 0.0) != negative) continue;
      const Expr& term = node.operands[i];
      append(node.numbers[i], (size == 1.0 ? "" : number_text(size) + "*") +
                                  bracketed_if(term.node().kind == Kind::sum, term, names));
    }
    if (node.value != 0.0 && (node.value < 0.0) == negative) {
      append(node.value, number_text(std::abs(node.value)));
    }
  }
  return text;
}

std::string product_text(const ExprNode& node, Names names) {
  std::string above;
  std::string below;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    const Expr& base = node.operands[i];
    const double size = std::abs(node.numbers[i]);
    const bool compound = base.node().kind == Kind::sum || base.node().kind == Kind::product;
    std::string factor = size == 0.5 ? "sqrt" : "";
    factor += bracketed_if(compound || size == 0.5, base, names);
    if (size != 1.0 && size != 0.5) factor += "^" + number_text(size);
    if (node.numbers[i] < 0.0) {
      below += "/" + factor;
    } else {
      above += (above.empty() ? "" : "*") + factor;
    }
  }
  return (above.empty() ? "1" : above) + below;
}

}  // namespace

std::string to_string(const Expr& formula, Names variables) {
  const ExprNode& node = formula.node();
  if (node.kind == Kind::constant) return number_text(node.value);
  if (node.kind == Kind::variable) return variables[node.index];
  if (node.kind == Kind::parameter) return fmt::format("parameter_{}", node.index);
  if (node.kind == Kind::time) return "t";
  if (node.kind == Kind::sum) return sum_text(node, variables);
  if (node.kind == Kind::product) return product_text(node, variables);
  if (node.kind == Kind::call && node.function == Function::pow) {
    return fmt::format("(({})^({}))", to_string(node.operands[0], variables),
                       to_string(node.operands[1], variables));
  }
  if (node.kind == Kind::call && node.function == Function::floor) {
    return fmt::format("({0} - mod({0}, 1))", to_string(node.operands[0], variables));
  }
  std::string arguments;
  for (const Expr& operand : node.operands) {
    arguments += (arguments.empty() ? "" : ", ") + to_string(operand, variables);
  }
  return fmt::format("{}({})", node.table ? node.table->name() : name_of(node.function), arguments);
}

}  // namespace fisherflow
