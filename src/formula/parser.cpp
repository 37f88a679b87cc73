#include "fisherflow/formula/parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <numbers>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/core/spelling.hpp"
#include "fisherflow/formula/node.hpp"
#include "fisherflow/formula/table.hpp"

namespace fisherflow {
namespace {

using Arguments = std::vector<Expr>;

struct Callable {
  std::size_t arity;
  std::function<Expr(const Arguments&)> apply;
};

const std::map<std::string, Callable, std::less<>>& builtins() {
  static const auto table = [] {
    using enum Function;
    std::map<std::string, Callable, std::less<>> all;
    for (const Function f : {exp, log, sin, cos, tan, tanh, sinh, cosh, atan, atan2, erf, lgamma,
                             abs, sign, min, max, step}) {
      all.emplace(name_of(f),
                  Callable{arity_of(f), [f](const Arguments& a) { return call(f, a); }});
    }
    all["sqrt"] = {1, [](const Arguments& a) { return power(a[0], 0.5); }};
    all["mod"] = {2, [](const Arguments& a) { return a[0] - a[1] * call(floor, {a[0] / a[1]}); }};
    return all;
  }();
  return table;
}

/// Word processors and web pages write these for the plain operators.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> look_alikes{
    {{"\u2212", "-"},
     {"\u2013", "-"},
     {"\u00d7", "*"},
     {"\u00b7", "*"},
     {"\u00b2", "^2"},
     {"\u00b3", "^3"},
     {"\u00a0", " "}}};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Letters beyond ASCII count, so that a parameter may be a Greek letter.
bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

std::string with_plain_operators(std::string_view typed) {
  std::string text;
  while (!typed.empty()) {
    const auto* match = std::find_if(look_alikes.begin(), look_alikes.end(), [&](const auto& pair) {
      return typed.starts_with(pair.first);
    });
    text += match == look_alikes.end() ? typed.substr(0, 1) : match->second;
    typed.remove_prefix(match == look_alikes.end() ? 1 : match->first.size());
  }
  return text;
}

/// Recursive descent over
///
///     sum = product {("+" | "-") product}      signed = ("+" | "-") signed | atom ["^" signed]
///     product = signed {("*" | "/") signed}    atom = number | name ["(" sums ")"] | "(" sum ")"
class Parser {
 public:
  Parser(std::string_view text, const Scope& scope)
      : text_(with_plain_operators(text)), scope_(scope) {}

  Expr formula() {
    Expr result = sum();
    if (at_ < text_.size()) fail_after_operand();
    return result;
  }

 private:
  [[noreturn]] static void fail(std::size_t where, const std::string& cause) {
    throw InputError(fmt::format("{} (column {} of the formula)", cause, where + 1));
  }

  [[noreturn]] void fail_after_operand() const {
    if (at_ == text_.size()) fail(at_, "a ')' is missing");
    const char next = text_[at_];
    if (is_letter(next) || is_digit(next) || next == '(') {
      fail(at_, "an operator is missing; write a product with '*'");
    }
    if (next == ',') fail(at_, "unexpected ','; write decimals with a point");
    fail(at_, fmt::format("unexpected '{}'", next));
  }

  bool take(std::string_view token) {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    if (!std::string_view(text_).substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void close_bracket() {
    if (!take(")")) fail_after_operand();
  }

  Expr sum() {
    Expr result = product();
    while (true) {
      if (take("+")) {
        result = result + product();
      } else if (take("-")) {
        result = result - product();
      } else {
        return result;
      }
    }
  }

  Expr product() {
    Expr result = signed_power();
    while (true) {
      if (take("*")) {
        result = result * signed_power();
      } else if (take("/")) {
        result = result / signed_power();
      } else {
        return result;
      }
    }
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
    if (is_digit(text_[at_]) || text_[at_] == '.') return number();
    if (!is_letter(text_[at_])) {
      fail(at_, fmt::format("'{}' stands where a number or a name is expected", text_[at_]));
    }
    const std::size_t start = at_;
    while (at_ < text_.size() && (is_letter(text_[at_]) || is_digit(text_[at_]))) ++at_;
    const std::string name = text_.substr(start, at_ - start);
    return take("(") ? function_call(name, start) : symbol(name, start);
  }

  Expr number() {
    double value = 0.0;
    const auto [end, error] = std::from_chars(&text_[at_], text_.data() + text_.size(), value);
    if (error == std::errc::result_out_of_range) fail(at_, "the number is out of range");
    if (error != std::errc()) fail(at_, "a number needs a digit");
    at_ = end - text_.data();
    return value;
  }

  [[nodiscard]] Expr symbol(const std::string& name, std::size_t start) const {
    if (scope_.symbols.contains(name)) return scope_.symbols.at(name);
    if (name == "t") return Expr::time();
    if (name == "pi") return std::numbers::pi;
    if (builtins().contains(name) || scope_.tables.contains(name)) {
      fail(start, fmt::format("'{0}' is a function: write {0}(...)", name));
    }
    std::vector<std::string> known;
    for (const auto& entry : scope_.symbols) known.push_back(entry.first);
    known.insert(known.end(), {"t", "pi"});
    fail(start,
         fmt::format("unknown name '{}'; did you mean '{}'?", name, nearest_spelling(name, known)));
  }

  [[nodiscard]] Callable callable(const std::string& name, std::size_t start) const {
    if (builtins().contains(name)) return builtins().at(name);
    if (scope_.tables.contains(name)) {
      const auto table = scope_.tables.at(name);
      return {table->arity(), [table](const Arguments& a) { return call(table, a); }};
    }
    if (scope_.symbols.contains(name) || is_reserved(name)) {
      fail(start, fmt::format("'{}' is not a function; write a product with '*'", name));
    }
    std::vector<std::string> known{"log"};  // First, so that it is the answer to "ln".
    for (const auto& entry : scope_.tables) known.push_back(entry.first);
    for (const auto& entry : builtins()) known.push_back(entry.first);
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

  std::string text_;
  const Scope& scope_;
  std::size_t at_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace

bool is_name(std::string_view name) {
  return !name.empty() && is_letter(name[0]) && with_plain_operators(name) == name &&
         std::all_of(name.begin(), name.end(), [](char c) { return is_letter(c) || is_digit(c); });
}

bool is_reserved(std::string_view name) {
  return name == "t" || name == "pi" || builtins().contains(name);
}

Expr parse(std::string_view text, const Scope& scope) {
  if (text.size() > max_formula_length) {
    throw InputError(fmt::format("the formula has {} characters; the limit is {}", text.size(),
                                 max_formula_length));
  }
  return Parser(text, scope).formula();
}

}  // namespace fisherflow
