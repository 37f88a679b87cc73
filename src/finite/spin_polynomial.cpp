// Sparse polynomials in any number of spins.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/finite/spins.hpp"
#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

using Kind = ExprNode::Kind;

constexpr std::size_t max_tabulated_spins = 18;
constexpr std::size_t max_products = 4'000'000;

SpinPolynomial times(const SpinPolynomial& a, const SpinPolynomial& b) {
  if (a.size() * b.size() > max_products)
    throw InputError("the formula has too many terms when it is multiplied out");
  SpinPolynomial product;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      SpinSet set;
      std::ranges::set_symmetric_difference(left, right, std::back_inserter(set));
      product[set] += x * y;
    }
  }
  return product;
}

/// A function of two polynomials, through its values in each state of their spins.
SpinPolynomial tabulate(const SpinPolynomial& a, const SpinPolynomial& b, Function function) {
  std::set<std::uint32_t> used;
  for (const auto* operand : {&a, &b}) {
    for (const auto& [set, coefficient] : *operand) used.insert(set.begin(), set.end());
  }
  if (used.size() > max_tabulated_spins) {
    throw InputError(
        fmt::format("a function or a quotient may involve at most {} spins", max_tabulated_spins));
  }
  const SpinSet spins(used.begin(), used.end());
  const auto values_of = [&](const SpinPolynomial& polynomial) {
    std::vector<double> values(std::size_t{1} << spins.size());
    for (const auto& [set, coefficient] : polynomial) {
      Mask mask = 0;
      for (const std::uint32_t spin : set)
        mask |= 1U << (std::ranges::find(spins, spin) - spins.begin());
      values[mask] = coefficient;
    }
    walsh_hadamard(values);
    return values;
  };
  std::vector<double> values = values_of(a);
  std::ranges::transform(values, values_of(b), values.begin(),
                         [&](double x, double y) { return evaluate(function, x, y); });
  values = polynomial_coordinates(std::move(values));
  const double rounding =
      1e-16 * std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
  SpinPolynomial result;
  for (std::size_t mask = 0; mask < values.size(); ++mask) {
    if (std::abs(values[mask]) < rounding) continue;
    SpinSet set;
    for (std::size_t k = 0; k < spins.size(); ++k) {
      if ((mask >> k & 1U) != 0) set.push_back(spins[k]);
    }
    result[set] = values[mask];
  }
  return result;
}

SpinPolynomial constant(double value) { return {{{}, value}}; }

SpinPolynomial expand_node(const ExprNode& node, const std::vector<const SpinPolynomial*>& operands,
                           std::span<const double> parameters) {
  SpinPolynomial result = constant(node.kind == Kind::product ? 1.0 : node.value);
  switch (node.kind) {
    case Kind::constant:
      return result;
    case Kind::parameter:
      if (node.index < parameters.size()) return constant(parameters[node.index]);
      return {{SpinSet{static_cast<std::uint32_t>(node.index - parameters.size())}, 1.0}};
    case Kind::sum:
      for (std::size_t k = 0; k < operands.size(); ++k) {
        for (const auto& [set, coefficient] : *operands[k])
          result[set] += node.numbers[k] * coefficient;
      }
      return result;
    case Kind::product:
      for (std::size_t k = 0; k < operands.size(); ++k) {
        const double exponent = node.numbers[k];
        if (exponent > 0.0 && exponent <= 8.0 && exponent == std::floor(exponent)) {
          for (int done = 0; done < static_cast<int>(exponent); ++done)
            result = times(result, *operands[k]);
        } else {
          result = times(result, tabulate(*operands[k], constant(exponent), Function::pow));
        }
      }
      return result;
    case Kind::call:
      return tabulate(*operands.front(), *operands.back(), node.function);
    default:
      throw InputError("a formula in spins cannot use t or an input table");
  }
}

}  // namespace

Mask mask_of(const SpinSet& set) {
  Mask mask = 0;
  for (const std::uint32_t spin : set) mask |= 1U << spin;
  return mask;
}

std::string product_name(const SpinSet& set, std::span<const std::string> names) {
  std::string text;
  for (const std::uint32_t spin : set) text += (text.empty() ? "" : "*") + names[spin];
  return text.empty() ? "1" : text;
}

SpinPolynomial expand_spins(const Expr& formula, std::span<const double> parameters) {
  std::unordered_map<std::uint64_t, SpinPolynomial> done;
  for (const Expr& part : parts_of(formula)) {
    std::vector<const SpinPolynomial*> operands;
    for (const Expr& operand : part.node().operands)
      operands.push_back(&done.at(operand.node().hash));
    SpinPolynomial polynomial = expand_node(part.node(), operands, parameters);
    std::erase_if(polynomial, [](const auto& term) { return term.second == 0.0; });
    for (const auto& [set, coefficient] : polynomial) {
      if (!std::isfinite(coefficient)) throw InputError("the formula is not finite in every state");
    }
    done[part.node().hash] = std::move(polynomial);
  }
  return done.at(formula.node().hash);
}

std::vector<SpinSet> connected_sets(std::size_t spins, const SpinPolynomial* terms,
                                    std::size_t order, std::size_t limit) {
  const auto require_within = [&](std::size_t count) {
    if (count > limit)
      throw InputError(fmt::format("order {} has more than {} statistics", order, limit));
  };
  std::vector<SpinSet> sets;
  std::set<std::uint32_t> all;
  for (std::uint32_t spin = 0; spin < spins; ++spin) {
    sets.push_back({spin});
    all.insert(spin);
  }
  std::vector<std::set<std::uint32_t>> neighbours(spins);
  for (const auto& [set, coefficient] : terms != nullptr ? *terms : SpinPolynomial()) {
    for (const std::uint32_t spin : set) neighbours[spin].insert(set.begin(), set.end());
  }
  for (std::size_t size = 2, first = 0; size <= order; ++size) {
    std::set<SpinSet> larger;
    for (; first < sets.size(); ++first) {
      for (const std::uint32_t member : sets[first]) {
        for (const std::uint32_t spin : terms != nullptr ? neighbours[member] : all) {
          SpinSet set;
          std::ranges::set_union(sets[first], SpinSet{spin}, std::back_inserter(set));
          if (set.size() == size) larger.insert(set);
        }
      }
      require_within(sets.size() + larger.size());
    }
    sets.insert(sets.end(), larger.begin(), larger.end());
  }
  std::set<SpinSet> known(sets.begin(), sets.end());
  for (std::size_t k = 0; k < sets.size(); ++k) {
    for (long left_out = 0; left_out < std::ssize(sets[k]) && sets[k].size() > 2; ++left_out) {
      SpinSet part = sets[k];
      part.erase(part.begin() + left_out);
      if (known.insert(part).second) sets.push_back(part);
    }
    require_within(sets.size());
  }
  std::ranges::stable_sort(sets, {}, &SpinSet::size);
  return sets;
}

}  // namespace fisherflow
