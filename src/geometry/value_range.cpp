// Maps from the whole line to a range, and formulas in the mapped coordinates.
#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <unordered_map>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/geometry/sample_space.hpp"

namespace fisherflow {
namespace {

using Kind = ExprNode::Kind;

constexpr std::size_t most_factored_terms = 7;

bool is_call(const Expr& part, Function function) {
  return part.node().kind == Kind::call && part.node().function == function;
}

/// Rebuilds a formula from its leaves. `image` gets each part, and that part with new operands.
template <class Image>
Expr rebuild(const Expr& formula, const Image& image) {
  std::unordered_map<std::uint64_t, Expr> images;
  for (const Expr& part : parts_of(formula)) {
    std::vector<Expr> operands;
    for (const Expr& operand : part.node().operands)
      operands.push_back(images.at(operand.node().hash));
    images[part.node().hash] = image(part, with_operands(part, operands));
  }
  return images.at(formula.node().hash);
}

/// log(1 + e^z) = s z + log(e^(-s z) + e^((1 - s) z)) for any s. A smooth step for s keeps both
/// exponentials small, and adds no kink.
Expr softplus(const Expr& z) {
  const Expr share = 0.5 * (1.0 + call(Function::tanh, {z}));
  return share * z + call(Function::log1p, {call(Function::expm1, {-(share * z)}) +
                                            call(Function::exp, {(1.0 - share) * z})});
}

/// A bounded variable's distances to its ends, which keep their precision where the variable itself
/// rounds to an end. The first end is the lower one, if there is one.
class Gaps {
 public:
  Gaps(const ValueRange& range, const Expr& y)
      : y_(std::isinf(range.lower) ? -y : y), width_(range.upper - range.lower) {}

  [[nodiscard]] double width() const { return width_; }

  /// `side` is 1 for the first end, and -1 for the second.
  [[nodiscard]] Expr to_end(double side) const {
    if (std::isinf(width_)) return call(Function::exp, {y_});
    return width_ / (1.0 + call(Function::exp, {-side * y_}));
  }

  [[nodiscard]] Expr log_to_end(double side) const {
    return std::isinf(width_) ? y_ : std::log(width_) - softplus(-side * y_);
  }

  /// Of the variable by y.
  [[nodiscard]] Expr log_slope() const {
    return std::isinf(width_) ? y_ : log_to_end(1.0) + log_to_end(-1.0) - std::log(width_);
  }

 private:
  Expr y_;
  double width_;
};

bool is_bounded(const ValueRange& range) {
  return !range.is_discrete && (std::isfinite(range.lower) || std::isfinite(range.upper));
}

/// A polynomial in one bounded variable, with its zeros at the ends taken out.
struct Factored {
  Gaps gaps;
  std::vector<double> rest{};  ///< By powers of the distance to the first end.
  double first_zeros = 0.0;
  double second_zeros = 0.0;

  [[nodiscard]] Expr value() const {
    Expr sum;
    for (std::size_t k = rest.size(); k-- > 0;) sum = rest[k] + sum * gaps.to_end(1.0);
    return sum * power(gaps.to_end(1.0), first_zeros) * power(gaps.to_end(-1.0), second_zeros);
  }

  /// The logarithm of its size, if that has a form which never overflows.
  [[nodiscard]] std::optional<Expr> log() const {
    const Expr sum = std::log(std::abs(rest[0])) + first_zeros * gaps.log_to_end(1.0) +
                     second_zeros * gaps.log_to_end(-1.0);
    if (rest.size() == 1) return sum;
    if (rest.size() > 2 || rest[1] / rest[0] < 0.0) return {};
    return sum + softplus(std::log(rest[1] / rest[0]) + gaps.log_to_end(1.0));
  }
};

bool is_polynomial(const Expr& formula) {
  return std::ranges::all_of(parts_of(formula), [](const Expr& part) {
    const ExprNode& node = part.node();
    const auto is_natural = [](double power) { return power > 0.0 && power == std::floor(power); };
    return node.kind == Kind::variable || node.kind == Kind::sum ||
           (node.kind == Kind::product && std::ranges::all_of(node.numbers, is_natural));
  });
}

std::optional<Factored> factored(Expr formula, std::span<const ValueRange> supports) {
  const auto i = static_cast<std::size_t>(std::countr_zero(formula.node().variables));
  if (!std::has_single_bit(formula.node().variables) || i >= supports.size() ||
      !is_bounded(supports[i]) || !is_polynomial(formula)) {
    return {};
  }
  const bool has_lower = std::isfinite(supports[i].lower);
  const double end = has_lower ? supports[i].lower : supports[i].upper;
  Factored result{Gaps(supports[i], Expr::variable(i))};
  std::vector<double>& rest = result.rest;
  for (double factor = 1.0; !formula.is_zero(); formula = derivative(formula, Expr::variable(i))) {
    if (rest.size() == most_factored_terms) return {};
    rest.push_back(factor * substitute(formula, std::vector<Expr>(i + 1, end)).node().value);
    factor *= (has_lower ? 1.0 : -1.0) / static_cast<double>(rest.size());
  }
  // Whether the polynomial is zero at this distance, to the rounding of the end that lies there.
  const auto vanishes = [&](double gap) {
    double value = 0.0;
    double slope = 0.0;
    for (std::size_t k = rest.size(); k-- > 0;) {
      slope = slope * gap + std::abs(value);
      value = value * gap + rest[k];
    }
    return rest.size() > 1 && std::abs(value) <= 1e-15 * slope * (std::abs(end) + gap);
  };
  for (; vanishes(0.0); ++result.first_zeros) rest.erase(rest.begin());
  const double width = result.gaps.width();
  for (; std::isfinite(width) && vanishes(width); ++result.second_zeros) {
    rest.pop_back();  // Division by width - gap.
    for (std::size_t k = 0; k < rest.size(); ++k)
      rest[k] = (rest[k] + (k > 0 ? rest[k - 1] : 0.0)) / width;
  }
  return result;
}

}  // namespace

Expr ValueRange::value(const Expr& y) const {
  if (is_discrete || (std::isinf(lower) && std::isinf(upper))) return y;
  if (std::isinf(upper)) return lower + call(Function::exp, {y});
  if (std::isinf(lower)) return upper - call(Function::exp, {-y});
  return lower + (upper - lower) / (1.0 + call(Function::exp, {-y}));
}

double ValueRange::coordinate(double x) const {
  if (is_discrete || (std::isinf(lower) && std::isinf(upper))) return x;
  return (std::isinf(lower) ? 0.0 : std::log(x - lower)) -
         (std::isinf(upper) ? 0.0 : std::log(upper - x));
}

ValueRange::Jet ValueRange::at(double y) const {
  if (is_discrete || (std::isinf(lower) && std::isinf(upper))) return {y, 1.0, 0.0};
  const double growth = std::exp(std::isinf(upper) ? y : -y);
  if (std::isinf(upper)) return {lower + growth, growth, growth};
  if (std::isinf(lower)) return {upper - growth, growth, -growth};
  const double share = 1.0 / (1.0 + growth);
  const double slope = (upper - lower) * growth * share * share;
  return {lower + (upper - lower) * share, slope, slope * (1.0 - 2.0 * share)};
}

Expr smooth_log(const Expr& density, std::span<const ValueRange> ranges) {
  return rebuild(expanded_log(density), [&](const Expr& /*part*/, const Expr& image) {
    if (!is_call(image, Function::log) || !is_call(image.node().operands[0], Function::abs))
      return image;
    const Expr factor = image.node().operands[0].node().operands[0];
    const bool is_positive =
        factor.node().kind == Kind::variable && ranges[factor.node().index].lower >= 0.0;
    return is_positive ? call(Function::log, {factor})
                       : 0.5 * call(Function::log, {factor * factor});
  });
}

Expr on_the_line(const Expr& log_density, std::span<const ValueRange> supports) {
  Expr result = rebuild(log_density, [&](const Expr& part, const Expr& image) {
    const ExprNode& node = part.node();
    if (node.kind == Kind::variable && node.index < supports.size())
      return supports[node.index].value(part);
    if (is_call(part, Function::log)) {
      const auto polynomial = factored(node.operands[0], supports);
      const ExprNode& inner = node.operands[0].node();
      if (inner.kind != Kind::product || inner.operands.size() > 1)
        return polynomial ? polynomial->log().value_or(image) : image;
      const auto base = factored(inner.operands[0], supports);
      const auto log = base ? base->log() : std::nullopt;
      return log ? inner.numbers[0] * *log : image;
    }
    const auto sum = node.kind == Kind::sum ? factored(part, supports) : std::nullopt;
    return sum && sum->first_zeros + sum->second_zeros > 0.0 ? sum->value() : image;
  });
  for (std::size_t i = 0; i < supports.size(); ++i) {
    if (is_bounded(supports[i])) result = result + Gaps(supports[i], Expr::variable(i)).log_slope();
  }
  return result;
}

}  // namespace fisherflow
