// Building formulas: arithmetic that keeps sums and products in one canonical form.
#include "fisherflow/formula/expr.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"
#include "formula/terms.hpp"

namespace fisherflow {
namespace {

using Kind = ExprNode::Kind;

using Entry = WeightedExpr;

/// Two rounds of SplitMix64's finaliser, so that the order of the words matters.
std::uint64_t mix(std::uint64_t hash, std::uint64_t word) {
  const auto scramble = [](std::uint64_t z) {
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31U);
  };
  return scramble(scramble(hash + 0x9e3779b97f4a7c15U) + word);
}

std::shared_ptr<const ExprNode> seal(ExprNode node) {
  node.value += 0.0;  // -0 becomes 0.
  node.hash = mix(static_cast<std::uint64_t>(node.kind) << 32U | node.index,
                  std::bit_cast<std::uint64_t>(node.value));
  if (node.kind == Kind::call)
    node.hash = mix(node.hash, static_cast<std::uint64_t>(node.function));
  if (node.table) node.hash = mix(node.hash, std::hash<std::string>{}(node.table->name()));
  for (const double number : node.numbers) {
    node.hash = mix(node.hash, std::bit_cast<std::uint64_t>(number));
  }
  for (const Expr& operand : node.operands) {
    node.hash = mix(node.hash, operand.node().hash);
    node.variables |= operand.node().variables;
    node.has_time |= operand.node().has_time;
    node.has_parameters |= operand.node().has_parameters;
  }
  return std::make_shared<const ExprNode>(std::move(node));
}

/// A node of `kind` with the entries sorted, like ones added up, and zeros dropped.
ExprNode merged(Kind kind, std::vector<Entry> entries) {
  std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return a.operand.node().hash < b.operand.node().hash;
  });
  ExprNode node{.kind = kind};
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (i + 1 < entries.size() && entries[i + 1].operand == entries[i].operand) {
      entries[i + 1].number += entries[i].number;
    } else if (entries[i].number != 0.0) {
      node.operands.push_back(entries[i].operand);
      node.numbers.push_back(entries[i].number);
    }
  }
  return node;
}

/// Whether the node is a number times one operand.
bool is_scaled(const ExprNode& node) {
  return node.kind == Kind::sum && node.value == 0.0 && node.operands.size() == 1;
}

bool is_whole(double number) { return number == std::floor(number); }

/// Inner sums are opened only under a sign: 0.3 * (x - 1e6) keeps its exact difference.
void add_term(const Expr& term, double coefficient, double& offset, std::vector<Entry>& terms) {
  const ExprNode& node = term.node();
  if (coefficient == 0.0) return;
  if (node.kind == Kind::constant) {
    offset += coefficient * node.value;
  } else if (is_scaled(node) || (node.kind == Kind::sum && std::abs(coefficient) == 1.0)) {
    offset += coefficient * node.value;
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      add_term(node.operands[i], coefficient * node.numbers[i], offset, terms);
    }
  } else {
    terms.push_back({term, coefficient});
  }
}

/// Whether (base)^exponent equals the product of the powers of base's own factors, for every sign.
bool can_open(const ExprNode& base, double exponent) {
  if (is_scaled(base)) return is_whole(exponent) || base.numbers[0] > 0.0;
  if (base.kind != Kind::product) return false;
  return is_whole(exponent) || (base.operands.size() == 1 && !is_whole(base.numbers[0]));
}

void add_factor(const Expr& base, double exponent, double& scale, std::vector<Entry>& factors) {
  const ExprNode& node = base.node();
  if (node.kind == Kind::constant) {
    scale = exponent == -1.0 ? scale / node.value : scale * std::pow(node.value, exponent);
  } else if (!can_open(node, exponent)) {
    factors.push_back({base, exponent});
  } else if (is_scaled(node)) {
    add_factor(node.numbers[0], exponent, scale, factors);
    add_factor(node.operands[0], exponent, scale, factors);
  } else {
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      add_factor(node.operands[i], exponent * node.numbers[i], scale, factors);
    }
  }
}

std::vector<Entry> entries_of(const std::vector<Expr>& operands,
                              const std::vector<double>& numbers) {
  std::vector<Entry> entries;
  entries.reserve(operands.size());
  for (std::size_t i = 0; i < operands.size(); ++i) entries.push_back({operands[i], numbers[i]});
  return entries;
}

bool all_constant(const std::vector<Expr>& formulas) {
  return std::all_of(formulas.begin(), formulas.end(),
                     [](const Expr& formula) { return formula.constant().has_value(); });
}

}  // namespace

Expr sum_of(const std::vector<Entry>& entries, double offset) {
  std::vector<Entry> terms;
  for (const Entry& entry : entries) add_term(entry.operand, entry.number, offset, terms);
  ExprNode node = merged(Kind::sum, std::move(terms));
  node.value = offset;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    // The multiples of an inner sum have merged to a sign.
    if (node.operands[i].node().kind == Kind::sum && std::abs(node.numbers[i]) == 1.0) {
      return sum_of(entries_of(node.operands, node.numbers), offset);
    }
  }
  if (node.operands.empty() || std::isnan(offset)) return offset;
  if (is_scaled(node) && node.numbers[0] == 1.0) return node.operands[0];
  return Expr(seal(std::move(node)));
}

Expr product_of(const std::vector<Entry>& entries, double scale) {
  std::vector<Entry> factors;
  for (const Entry& entry : entries) add_factor(entry.operand, entry.number, scale, factors);
  ExprNode node = merged(Kind::product, std::move(factors));
  if (node.operands.empty()) return scale;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    // Two square roots of a product have merged to a whole power.
    if (can_open(node.operands[i].node(), node.numbers[i])) {
      return product_of(entries_of(node.operands, node.numbers), scale);
    }
  }
  const bool lone = node.operands.size() == 1 && node.numbers[0] == 1.0;
  const Expr body = lone ? node.operands[0] : Expr(seal(std::move(node)));
  return scale == 1.0 ? body : sum_of({{body, scale}});
}

Expr::Expr(double value) : node_(seal({.value = value})) {}

Expr Expr::variable(std::size_t index) {
  if (index >= max_variables) throw std::out_of_range("a formula has too many variables");
  return Expr(seal({.kind = Kind::variable, .index = index, .variables = 1ULL << index}));
}

Expr Expr::parameter(std::size_t index) {
  return Expr(seal({.kind = Kind::parameter, .index = index, .has_parameters = true}));
}

Expr Expr::time() { return Expr(seal({.kind = Kind::time, .has_time = true})); }

std::optional<double> Expr::constant() const {
  return node_->kind == Kind::constant ? std::optional(node_->value) : std::nullopt;
}

bool Expr::depends_on(std::size_t variable) const {
  return (node_->variables >> variable & 1U) != 0;
}
bool Expr::depends_on_first(std::size_t count) const {
  return std::cmp_less(std::countr_zero(node_->variables), count);
}
bool Expr::depends_on_variables() const { return node_->variables != 0; }
bool Expr::depends_on_time() const { return node_->has_time; }

bool operator==(const Expr& a, const Expr& b) { return a.node_->hash == b.node_->hash; }

Expr operator+(const Expr& a, const Expr& b) { return sum_of({{a, 1.0}, {b, 1.0}}); }
Expr operator-(const Expr& a, const Expr& b) { return sum_of({{a, 1.0}, {b, -1.0}}); }
Expr operator-(const Expr& a) { return sum_of({{a, -1.0}}); }
Expr operator*(const Expr& a, const Expr& b) { return product_of({{a, 1.0}, {b, 1.0}}); }
Expr operator/(const Expr& a, const Expr& b) { return product_of({{a, 1.0}, {b, -1.0}}); }
Expr power(const Expr& base, const Expr& exponent) { return call(Function::pow, {base, exponent}); }

Expr call(Function function, std::vector<Expr> arguments) {
  if (arguments.size() != arity_of(function)) throw std::invalid_argument("wrong argument count");
  if (all_constant(arguments)) {
    return evaluate(function, arguments.front().node().value, arguments.back().node().value);
  }
  if (function == Function::pow && arguments[1].constant()) {
    return product_of({{arguments[0], arguments[1].node().value}});
  }
  const ExprNode& inner = arguments[0].node();
  if (function == Function::log && inner.kind == Kind::call && inner.function == Function::exp) {
    return inner.operands[0];
  }
  return Expr(seal({.kind = Kind::call, .function = function, .operands = std::move(arguments)}));
}

Expr call(std::shared_ptr<const Table> table, std::vector<Expr> arguments) {
  if (all_constant(arguments)) {
    std::vector<const double*> point;
    point.reserve(arguments.size());
    for (const Expr& argument : arguments) point.push_back(&argument.node().value);
    double value = 0.0;
    table->evaluate(point, {&value, 1});
    return value;
  }
  return Expr(
      seal({.kind = Kind::table, .table = std::move(table), .operands = std::move(arguments)}));
}

Expr with_operands(const Expr& formula, std::vector<Expr> operands) {
  const ExprNode& node = formula.node();
  if (operands == node.operands) return formula;
  if (node.kind == Kind::sum) return sum_of(entries_of(operands, node.numbers), node.value);
  if (node.kind == Kind::product) return product_of(entries_of(operands, node.numbers));
  if (node.kind == Kind::call) return call(node.function, std::move(operands));
  return call(node.table, std::move(operands));
}

}  // namespace fisherflow
