#include "formula/vocabulary.hpp"

#include <algorithm>
#include <array>
#include <numbers>
#include <optional>
#include <span>
#include <utility>

#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

using Arguments = std::vector<Expr>;
using Functions = std::map<std::string, Callable, std::less<>>;

Callable primitive(Function function) {
  return {arity_of(function), [function](const Arguments& a) { return call(function, a); }};
}

Callable unary(Expr (*formula)(const Expr&)) {
  return {1, [formula](const Arguments& a) { return formula(a[0]); }};
}

Expr root(const Expr& x) { return power(x, 0.5); }

/// By the half angle, which has no pole at the ends.
Expr arcsine(const Expr& x) {
  return 2.0 * call(Function::atan, {x / (1.0 + root((1.0 - x) * (1.0 + x)))});
}

Functions reserved_functions() {
  using enum Function;
  Functions all;
  for (const Function f : {exp, log, sin, cos, tan, tanh, sinh, cosh, atan, atan2, erf, lgamma, abs,
                           sign, min, max, step}) {
    all.emplace(name_of(f), primitive(f));
  }
  all["sqrt"] = unary(root);
  all["mod"] = {2, [](const Arguments& a) { return a[0] - a[1] * call(floor, {a[0] / a[1]}); }};
  for (auto& entry : all) entry.second.is_reserved = true;
  return all;
}

void add_further_functions(Functions& all) {
  using enum Function;
  for (const Function f : {expm1, log1p, asinh, floor, pow}) all.emplace(name_of(f), primitive(f));
  all["ln"] = primitive(log);
  all["log2"] = unary([](const Expr& x) { return call(log, {x}) / std::numbers::ln2; });
  all["log10"] = unary([](const Expr& x) { return call(log, {x}) / std::numbers::ln10; });
  all["cot"] = unary([](const Expr& x) { return call(cos, {x}) / call(sin, {x}); });
  all["coth"] = unary([](const Expr& x) { return 1.0 / call(tanh, {x}); });
  all["sech"] = unary([](const Expr& x) { return 1.0 / call(cosh, {x}); });
  all["asin"] = unary(arcsine);
  all["acos"] = unary([](const Expr& x) { return std::numbers::pi / 2.0 - arcsine(x); });
  all["acosh"] =
      unary([](const Expr& x) { return call(log, {x + root(x - 1.0) * root(x + 1.0)}); });
  all["atanh"] = unary([](const Expr& x) { return 0.5 * (call(log1p, {x}) - call(log1p, {-x})); });
  for (const std::string name : {"sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh"}) {
    const Callable& inverse = all.at('a' + name);
    all["arc" + name] = {inverse.arity, inverse.apply};
  }
}

using Replacement = std::pair<std::string_view, char>;

/// Word processors and web pages write these for the plain characters.
constexpr auto look_alikes = std::to_array<Replacement>({{"\u2212", '-'},
                                                         {"\u2010", '-'},
                                                         {"\u2011", '-'},
                                                         {"\u2013", '-'},
                                                         {"\u2014", '-'},
                                                         {"\u00d7", '*'},
                                                         {"\u00b7", '*'},
                                                         {"\u22c5", '*'},
                                                         {"\u2217", '*'},
                                                         {"\u00f7", '/'},
                                                         {"\u00a0", ' '},
                                                         {"\u2009", ' '},
                                                         {"\u202f", ' '},
                                                         {"\u200b", ' '}});

constexpr auto superscripts = std::to_array<Replacement>({{"\u2070", '0'},
                                                          {"\u00b9", '1'},
                                                          {"\u00b2", '2'},
                                                          {"\u00b3", '3'},
                                                          {"\u2074", '4'},
                                                          {"\u2075", '5'},
                                                          {"\u2076", '6'},
                                                          {"\u2077", '7'},
                                                          {"\u2078", '8'},
                                                          {"\u2079", '9'},
                                                          {"\u207b", '-'}});

/// Takes one of the `known` characters off the front of `typed`, and gives its plain form.
std::optional<char> take(std::string_view& typed, std::span<const Replacement> known) {
  if (typed.empty() || static_cast<unsigned char>(typed[0]) < 0x80) return std::nullopt;
  const auto found =
      std::ranges::find_if(known, [&](const auto& pair) { return typed.starts_with(pair.first); });
  if (found == known.end()) return std::nullopt;
  typed.remove_prefix(found->first.size());
  return found->second;
}

bool continues_a_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80; }

}  // namespace

const Functions& builtin_functions() {
  static const Functions table = [] {
    Functions all = reserved_functions();
    add_further_functions(all);
    return all;
  }();
  return table;
}

PlainText::PlainText(std::string_view typed) {
  std::size_t column = 0;
  while (!typed.empty()) {
    if (!continues_a_character(typed[0])) ++column;
    std::string exponent;
    while (const auto digit = take(typed, superscripts)) exponent += *digit;
    if (!exponent.empty()) {
      text += "^(" + exponent + ')';
    } else if (const auto plain = take(typed, look_alikes)) {
      text += *plain;
    } else {
      text += typed[0];
      typed.remove_prefix(1);
    }
    columns.resize(text.size(), column);
    if (!exponent.empty()) column += exponent.size() - 1;
  }
  columns.push_back(column + 1);
}

std::string_view advice_for(char letter) {
  constexpr auto advice = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{",", "; write decimals with a point"},
       {"|", "; write abs(x) for |x|"},
       {"<>", "; write step(x - a) for x >= a"},
       {"[]{}", "; use round brackets"},
       {"=", "; give only the right-hand side"},
       {"%", "; write 5% as 0.05, and a remainder as mod(a, b)"},
       {".", "; operators and functions have no point, as in x^2 and exp(x)"},
       {"\\$", "; write plain text in place of LaTeX, as in sqrt(sigma)"}});
  for (const auto& [letters, text] : advice) {
    if (letters.find(letter) != std::string_view::npos) return text;
  }
  return "";
}

}  // namespace fisherflow
