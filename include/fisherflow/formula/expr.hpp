#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace fisherflow {

class Table;
struct ExprNode;

/// An immutable formula in numbered variables, numbered parameters and time. Copies are cheap.
/// Arithmetic folds constants and merges like terms and factors, so `sqrt(v) * sqrt(v)` is `v`.
/// The result never depends on addresses, so every rank rounds alike.
class Expr {
 public:
  Expr(double value = 0.0);  // NOLINT(google-explicit-constructor): a number is a formula.
  explicit Expr(std::shared_ptr<const ExprNode> node) : node_(std::move(node)) {}

  [[nodiscard]] static Expr variable(std::size_t index);
  [[nodiscard]] static Expr parameter(std::size_t index);
  [[nodiscard]] static Expr time();

  /// The value, if the formula is a plain number.
  [[nodiscard]] std::optional<double> constant() const;
  [[nodiscard]] bool is_zero() const { return constant() == 0.0; }
  [[nodiscard]] bool depends_on(std::size_t variable) const;
  [[nodiscard]] bool depends_on_first(std::size_t count) const;  ///< On any of those variables.
  [[nodiscard]] bool depends_on_variables() const;
  [[nodiscard]] bool depends_on_time() const;

  [[nodiscard]] const ExprNode& node() const { return *node_; }

  /// The same structure, which is stricter than the same function.
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  std::shared_ptr<const ExprNode> node_;
};

using ExprMatrix = std::vector<std::vector<Expr>>;

/// A formula may have this many variables.
inline constexpr std::size_t max_variables = 64;

// clang-format off
enum class Function {
  exp, expm1, log, log1p, sin, cos, tan, tanh, sinh, cosh, asinh, atan, erf, lgamma,
  abs, sign, step, floor,  // step(0) is 1 and sign(0) is 0.
  atan2, min, max, pow, polygamma  // Two arguments; polygamma takes (order, x).
};
// clang-format on

[[nodiscard]] Expr operator+(const Expr& a, const Expr& b);
[[nodiscard]] Expr operator-(const Expr& a, const Expr& b);
[[nodiscard]] Expr operator-(const Expr& a);
[[nodiscard]] Expr operator*(const Expr& a, const Expr& b);
[[nodiscard]] Expr operator/(const Expr& a, const Expr& b);
[[nodiscard]] Expr power(const Expr& base, const Expr& exponent);
[[nodiscard]] Expr call(Function function, std::vector<Expr> arguments);
/// `table` at the given point.
[[nodiscard]] Expr call(std::shared_ptr<const Table> table, std::vector<Expr> arguments);

/// The exact partial derivative by a variable, a parameter or time. Jumps count as flat.
[[nodiscard]] Expr derivative(const Expr& formula, const Expr& symbol);

/// Puts `variables[i]` in the place of variable i. Later variables stay.
[[nodiscard]] Expr substitute(const Expr& formula, std::span<const Expr> variables);

/// Puts `values[i]` in the place of parameter i, and folds what becomes constant.
[[nodiscard]] Expr bind_parameters(const Expr& formula, std::span<const double> values);

/// Puts `time` in the place of t.
[[nodiscard]] Expr at_time(const Expr& formula, const Expr& time);

/// The logarithm of a formula that is not negative, taken through products and exponentials, so
/// that it stays finite where the formula itself underflows.
[[nodiscard]] Expr expanded_log(const Expr& formula);

/// Formulas whose zeros hold every kink and jump of `formula`, those of its tables included.
[[nodiscard]] std::vector<Expr> switches(const Expr& formula);

/// Whether the formula holds a step, or a table of steps, in one of its first `states` variables.
[[nodiscard]] bool jumps_in_space(const Expr& formula, std::size_t states = max_variables);

/// The formula as a user could type it, once its parameters are bound.
[[nodiscard]] std::string to_string(const Expr& formula, std::span<const std::string> variables);

}  // namespace fisherflow
