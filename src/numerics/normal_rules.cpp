#include "fisherflow/numerics/normal_rules.hpp"

#include <boost/random/sobol.hpp>
#include <cmath>
#include <cstdint>
#include <numbers>
#include <vector>

#include "fisherflow/numerics/normal.hpp"
#include "fisherflow/numerics/random.hpp"

namespace fisherflow {

// On any two coordinates this is the product of three-point Gauss-Hermite rules.
Rule normal_rule_quintic(std::size_t dimension) {
  const auto d = static_cast<double>(dimension);
  Rule rule{Matrix(dimension, 2 * dimension * dimension + 1), {1.0 + d * (d - 7.0) / 18.0}};
  for (std::size_t i = 0; i < dimension; ++i) {
    for (const double own : {-std::numbers::sqrt3, std::numbers::sqrt3}) {
      rule.nodes(i, rule.weights.size()) = own;
      rule.weights.push_back((4.0 - d) / 18.0);
      for (std::size_t j = 0; j < 2 * i; ++j) {
        rule.nodes(i, rule.weights.size()) = own;
        rule.nodes(j / 2, rule.weights.size()) = j % 2 == 0 ? own : -own;
        rule.weights.push_back(1.0 / 36.0);
      }
    }
  }
  return rule;
}

Rule normal_rule_smooth(std::size_t dimension, std::size_t most_nodes) {
  const auto count = static_cast<std::size_t>(
      std::pow(static_cast<double>(most_nodes) + 0.5, 1.0 / static_cast<double>(dimension)));
  if (count < 4) return normal_rule_quintic(dimension);
  return tensor_product(std::vector(dimension, gauss_hermite(count)));
}

// Each coordinate visits each of 2^bits equally likely cells once. A fixed digital shift moves the
// sequence's first point out of the corner.
Rule normal_rule_sobol(std::size_t dimension, unsigned bits) {
  const std::size_t count = std::size_t{1} << bits;
  const double cell = 1.0 / static_cast<double>(count);
  std::vector<double> centres(count);
  for (std::size_t k = 0; k < count / 2; ++k) {
    centres[k] = -normal_quantile((static_cast<double>(k) + 0.5) * cell);
    centres[count - 1 - k] = -centres[k];
  }
  RandomStream stream({}, 0);
  std::vector<std::uint64_t> shifts(dimension);
  for (std::uint64_t& shift : shifts) shift = stream();

  boost::random::sobol sequence(dimension);
  Rule rule{Matrix(dimension, count), std::vector(count, cell)};
  for (std::size_t n = 0; n < count; ++n) {
    for (std::size_t i = 0; i < dimension; ++i) {
      const std::uint64_t digits = n == 0 ? 0 : sequence();  // Boost leaves out the origin.
      rule.nodes(i, n) = centres[(digits ^ shifts[i]) >> (64 - bits)];
    }
  }
  return rule;
}

}  // namespace fisherflow
