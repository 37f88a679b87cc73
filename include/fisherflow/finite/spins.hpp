#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/formula/expr.hpp"

// Functions of spins x_i = +1 or -1. States and sets of spins are bit masks: bit i of a state is
// set where x_i = -1, so the product x^A over a set A is (-1)^popcount(A & state).
namespace fisherflow {

using Mask = std::uint32_t;

/// For anything that visits every state.
inline constexpr std::size_t max_exact_spins = 30;

/// In increasing order.
using SpinSet = std::vector<std::uint32_t>;

/// The coefficient of each product of spins.
using SpinPolynomial = std::map<SpinSet, double>;

/// For spins below 32.
[[nodiscard]] Mask mask_of(const SpinSet& set);

/// As in "x1*x3"; "1" for the empty set.
[[nodiscard]] std::string product_name(const SpinSet& set, std::span<const std::string> names);

/// Multiplies out a formula whose first parameters have the given values, and whose others are the
/// spins.
/// @throws InputError if it is not finite in some state, or too large to expand.
[[nodiscard]] SpinPolynomial expand_spins(const Expr& formula, std::span<const double> parameters);

/// The connected sets of up to `order` spins and all their subsets, by size. Spins are joined where
/// a term holds both. With no `terms`, all sets are connected.
/// @throws InputError if there are more than `limit`.
[[nodiscard]] std::vector<SpinSet> connected_sets(std::size_t spins, const SpinPolynomial* terms,
                                                  std::size_t order, std::size_t limit);

/// The fast Walsh-Hadamard transform, of 2^n values. It turns a polynomial's coefficients into its
/// values, and a law into its moments. Twice, it multiplies by 2^n.
void walsh_hadamard(std::span<double> values);

/// Replaces the value at each state by the sum over all states that differ from `anchor` wherever
/// that one does. Nothing is subtracted, so the sums of a law keep their relative precision.
void sum_departures(std::span<double> values, Mask anchor);

/// The coefficients of the polynomial that has these values.
[[nodiscard]] std::vector<double> polynomial_coordinates(std::vector<double> values);

/// E x^A for each set A.
[[nodiscard]] std::vector<double> moment_coordinates(std::vector<double> law);

/// The coefficients of log p; that of the empty set is -psi. All are NaN if a state is impossible.
[[nodiscard]] std::vector<double> exponential_coordinates(std::vector<double> law);

/// The law of the given spins; the k-th of them becomes bit k.
[[nodiscard]] std::vector<double> marginal_law(std::span<const double> law,
                                               std::span<const std::uint32_t> spins);

/// The law given that the spins of `set` are as in `state`.
/// @throws InputError if that is impossible.
[[nodiscard]] std::vector<double> conditional_law(std::vector<double> law, Mask set, Mask state);

/// One spin of a directed acyclic graph.
struct SpinNode {
  std::vector<std::uint32_t> parents{};
  std::vector<double> means{0.0};  ///< E[x | parents] in each state of the parents, in their order.

  /// An intervention puts this in the place of a node.
  [[nodiscard]] static SpinNode forced(double value) { return {{}, {value}}; }
};

/// Spins of which each is a parent of the next, and the last of the first. Empty if there are none.
[[nodiscard]] std::vector<std::uint32_t> find_cycle(std::span<const SpinNode> graph);

/// The probability of each state: the product of (1 + x_i mean_i) / 2.
[[nodiscard]] std::vector<double> graph_law(std::span<const SpinNode> graph);

}  // namespace fisherflow
