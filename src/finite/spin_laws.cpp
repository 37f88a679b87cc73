// Laws of spins as tables over all states.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/finite/spins.hpp"

namespace fisherflow {
namespace {

std::size_t gather_bits(std::size_t state, std::span<const std::uint32_t> spins) {
  std::size_t part = 0;
  for (std::size_t k = 0; k < spins.size(); ++k) part |= (state >> spins[k] & 1U) << k;
  return part;
}

}  // namespace

std::vector<double> polynomial_coordinates(std::vector<double> values) {
  walsh_hadamard(values);
  for (double& value : values) value /= static_cast<double>(values.size());
  return values;
}

std::vector<double> moment_coordinates(std::vector<double> law) {
  walsh_hadamard(law);
  return law;
}

std::vector<double> exponential_coordinates(std::vector<double> law) {
  for (double& value : law) value = value > 0.0 ? std::log(value) : NAN;
  return polynomial_coordinates(std::move(law));
}

std::vector<double> marginal_law(std::span<const double> law,
                                 std::span<const std::uint32_t> spins) {
  std::vector<double> marginal(std::size_t{1} << spins.size());
  for (std::size_t state = 0; state < law.size(); ++state)
    marginal[gather_bits(state, spins)] += law[state];
  return marginal;
}

std::vector<double> conditional_law(std::vector<double> law, Mask set, Mask state) {
  for (std::size_t n = 0; n < law.size(); ++n) {
    if (((n ^ state) & set) != 0) law[n] = 0.0;
  }
  const double total = std::reduce(law.begin(), law.end());
  if (total == 0.0) throw InputError("the condition has probability 0");
  for (double& probability : law) probability /= total;
  return law;
}

std::vector<std::uint32_t> find_cycle(std::span<const SpinNode> graph) {
  std::vector<bool> is_clear(graph.size());
  std::vector<std::uint32_t> chain;  // Each is a parent of the next.
  const std::function<bool(std::uint32_t)> climb = [&](std::uint32_t spin) {
    if (const auto again = std::ranges::find(chain, spin); again != chain.end()) {
      chain.erase(again + 1, chain.end());
      return true;
    }
    chain.insert(chain.begin(), spin);
    if (!is_clear[spin] && std::ranges::any_of(graph[spin].parents, climb)) return true;
    chain.erase(chain.begin());
    is_clear[spin] = true;
    return false;
  };
  for (std::uint32_t spin = 0; spin < graph.size() && !climb(spin);) ++spin;
  return chain;
}

std::vector<double> graph_law(std::span<const SpinNode> graph) {
  if (!find_cycle(graph).empty()) throw InputError("the graph has a cycle");
  std::vector<double> law(std::size_t{1} << graph.size(), 1.0);
  for (std::size_t i = 0; i < graph.size(); ++i) {
    for (std::size_t state = 0; state < law.size(); ++state) {
      const double mean = graph[i].means[gather_bits(state, graph[i].parents)];
      law[state] *= (1.0 + ((state >> i & 1U) != 0 ? -mean : mean)) / 2.0;
    }
  }
  return law;
}

}  // namespace fisherflow
