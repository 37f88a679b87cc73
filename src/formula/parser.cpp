#include "fisherflow/formula/parser.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <charconv>
#include <numbers>
#include <unordered_map>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"
#include "formula/terms.hpp"
#include "formula/vocabulary.hpp"

namespace fisherflow {
namespace {

using Arguments = std::vector<Expr>;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Letters beyond ASCII count, so that a parameter may be a Greek letter.
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

/// Where the name that begins at `start` ends.
std::size_t end_of_name(std::string_view text, std::size_t start) {
  while (start < text.size() && (is_letter(text[start]) || is_digit(text[start]))) ++start;
  return start;
}

/// Where the number that begins at `start` ends; `start` itself if there is none.
std::size_t end_of_number(std::string_view text, std::size_t start) {
  double value = 0.0;
  return std::from_chars(text.data() + start, text.data() + text.size(), value).ptr - text.data();
}

/// A short text can stand for a huge formula, through the definitions of its symbols.
void check_written_out(const Expr& formula) {
  struct Extent {
    std::size_t depth = 0;
    std::size_t operations = 1;
  };
  std::unordered_map<std::uint64_t, Extent> extents;
  for (const Expr& part : parts_of(formula)) {
    const ExprNode& node = part.node();
    const bool is_number = node.variables == 0 && !node.has_time;
    const std::size_t copies = node.function == Function::floor ? 2 : 1;  // As it is printed.
    Extent extent;
    for (const Expr& operand : node.operands) {
      const Extent& inner = extents.at(operand.node().hash);
      extent.depth = std::max(extent.depth, inner.depth + 1);
      if (!is_number) extent.operations += copies * inner.operations;
    }
    if (extent.depth > max_formula_depth) {
      throw InputError(fmt::format(
          "with its parameters written out, the formula is more than {} operations deep",
          max_formula_depth));
    }
    if (extent.operations > max_formula_operations) {
      throw InputError(fmt::format("written out, the formula has more than {} operations",
                                   max_formula_operations));
    }
    extents.emplace(node.hash, extent);
  }
}

/// Recursive descent over
///
///     sum = product {("+" | "-") product}      signed = ("+" | "-") signed | atom ["^" signed]
///     product = signed {("*" | "/") signed}    atom = number | name ["(" sums ")"] | "(" sum ")"
class Parser {
 public:
  Parser(std::string_view text, const Scope& scope)
      : plain_(text), text_(plain_.text), scope_(scope) {}

  Expr formula() {
    if (text_.empty()) throw InputError("the formula is empty");
    Expr result = sum();
    if (at_ < text_.size()) fail_after_operand();
    return result;
  }

 private:
  [[noreturn]] void fail(std::size_t where, const std::string& cause) const {
    throw InputError(fmt::format("{} (column {} of the formula)", cause, plain_.columns[where]));
  }

  [[noreturn]] void fail_after_operand() const {
    if (at_ == text_.size()) fail(at_, "a ')' is missing");
    const char next = text_[at_];
    if (is_letter(next) || is_digit(next) || next == '(') {
      fail(at_, "an operator is missing; write a product with '*'");
    }
    fail(at_, fmt::format("unexpected '{}'{}", next, advice_for(next)));
  }

  bool take(std::string_view token) {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    if (!text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void close_bracket() {
    if (!take(")")) fail_after_operand();
  }

  Expr sum() {
    std::vector<WeightedExpr> terms{{product(), 1.0}};
    for (bool adds = take("+"); adds || take("-"); adds = take("+")) {
      terms.push_back({product(), adds ? 1.0 : -1.0});
    }
    return terms.size() == 1 ? terms[0].operand : sum_of(terms);
  }

  Expr product() {
    std::vector<WeightedExpr> factors{{signed_power(), 1.0}};
    for (bool multiplies = take("*"); multiplies || take("/"); multiplies = take("*")) {
      factors.push_back({signed_power(), multiplies ? 1.0 : -1.0});
    }
    return factors.size() == 1 ? factors[0].operand : product_of(factors);
  }

  Expr signed_power() {
    if (++depth_ > max_formula_nesting) {
      fail(at_, fmt::format("the formula is nested more than {} deep", max_formula_nesting));
    }
    Expr result;
    if (take("-")) {
      result = -signed_power();
    } else if (take("+")) {
      result = signed_power();
    } else {
      result = atom();
      if (take("^") || take("**")) result = power(result, signed_power());
    }
    --depth_;
    return result;
  }

  Expr atom() {
    if (take("(")) {
      Expr inside = sum();
      close_bracket();
      return inside;
    }
    if (at_ == text_.size()) fail(at_, "the formula ends where a number or a name is expected");
    const char next = text_[at_];
    if (is_digit(next) || next == '.') return number();
    if (!is_letter(next)) {
      fail(at_, fmt::format("'{}' stands where a number or a name is expected{}", next,
                            advice_for(next)));
    }
    const std::size_t start = std::exchange(at_, end_of_name(text_, at_));
    const std::string name(text_.substr(start, at_ - start));
    if (name.starts_with("\u221a")) fail(start, "write a square root as sqrt(...)");
    return take("(") ? function_call(name, start) : symbol(name, start);
  }

  Expr number() {
    double value = 0.0;
    const auto [end, error] = std::from_chars(&text_[at_], text_.data() + text_.size(), value);
    if (error == std::errc::result_out_of_range) fail(at_, "the number is out of range");
    if (error != std::errc()) fail(at_, "a number needs a digit");
    at_ = end - text_.data();
    const std::string_view rest = text_.substr(at_);
    if (rest.starts_with('_')) fail(at_, "write a number without '_'");
    if ((rest.starts_with('d') || rest.starts_with('D')) &&
        end_of_number(rest, rest.substr(1).starts_with('+') ? 2 : 1) > 1) {
      fail(at_, "write an exponent with e, as in 1e-3, and a product with '*'");
    }
    return value;
  }

  [[nodiscard]] Expr symbol(const std::string& name, std::size_t start) const {
    if (scope_.symbols.contains(name)) return scope_.symbols.at(name);
    if (name == "t") return Expr::time();
    if (name == "pi" || name == "\u03c0") return std::numbers::pi;
    if (builtin_functions().contains(name) || scope_.tables.contains(name)) {
      fail(start, fmt::format("'{0}' is a function: write {0}(...)", name));
    }
    if (name == "e") fail(start, "unknown name 'e'; write exp(x) for e^x");
    // As in np.exp(x), or dx = -x.
    if (text_.substr(at_).starts_with('.') || text_.substr(at_).starts_with('='))
      fail_after_operand();
    std::vector<std::string> known;
    for (const auto& entry : scope_.symbols) known.push_back(entry.first);
    known.insert(known.end(), {"t", "pi"});
    fail(start,
         fmt::format("unknown name '{}'; did you mean '{}'?", name, nearest_spelling(name, known)));
  }

  [[nodiscard]] Callable callable(const std::string& name, std::size_t start) const {
    if (scope_.tables.contains(name)) {
      const auto table = scope_.tables.at(name);
      return {table->arity(), [table](const Arguments& a) { return call(table, a); }};
    }
    if (scope_.symbols.contains(name) || name == "t" || name == "pi") {
      fail(start, fmt::format("'{}' is not a function; write a product with '*'", name));
    }
    if (builtin_functions().contains(name)) return builtin_functions().at(name);
    std::vector<std::string> known;
    for (const auto& entry : scope_.tables) known.push_back(entry.first);
    for (const auto& entry : builtin_functions()) known.push_back(entry.first);
    fail(start, fmt::format("unknown function '{}'; did you mean '{}'?", name,
                            nearest_spelling(name, known)));
  }

  Expr function_call(const std::string& name, std::size_t start) {
    const Callable function = callable(name, start);
    Arguments arguments{sum()};
    while (take(",")) arguments.push_back(sum());
    close_bracket();
    if (arguments.size() != function.arity) {
      fail(start, fmt::format("'{}' takes {} argument{}, not {}", name, function.arity,
                              function.arity == 1 ? "" : "s", arguments.size()));
    }
    return function.apply(arguments);
  }

  PlainText plain_;
  std::string_view text_;
  const Scope& scope_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace

bool is_name(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && end_of_name(name, 0) == name.size() &&
         PlainText(name).text == name;
}

bool is_reserved(std::string_view name) {
  const auto function = builtin_functions().find(name);
  return name == "t" || name == "pi" ||
         (function != builtin_functions().end() && function->second.is_reserved);
}

std::vector<std::string> names_in(std::string_view text) {
  const std::string plain = PlainText(text).text;
  std::vector<std::string> names;
  for (std::size_t at = 0; at < plain.size();) {
    const std::size_t start = at++;
    if (is_digit(plain[start])) at = end_of_number(plain, start);
    if (!is_letter(plain[start])) continue;
    at = end_of_name(plain, start);
    names.push_back(plain.substr(start, at - start));
  }
  return names;
}

Expr parse(std::string_view text, const Scope& scope) {
  if (text.size() > max_formula_length) {
    throw InputError(fmt::format("the formula has {} characters; the limit is {}", text.size(),
                                 max_formula_length));
  }
  Expr formula = Parser(text, scope).formula();
  check_written_out(formula);
  return formula;
}

}  // namespace fisherflow
