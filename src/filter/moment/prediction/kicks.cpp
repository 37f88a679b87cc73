#include "filter/moment/prediction/kicks.hpp"

#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow::moment {
namespace {

/// Exact to degree 5, with 2 r^2 + 1 points in place of 3^r: the centre, the axes, and the
/// diagonals of each pair of axes. The weights are not negative up to r = 4.
std::vector<Kick> sparse_rule(std::size_t noises) {
  const auto r = static_cast<double>(noises);
  const double root = std::sqrt(3.0);
  std::vector<Kick> rule{{.weight = 1.0 + r * (r - 7.0) / 18.0}};
  for (std::size_t i = 0; i < noises; ++i) {
    for (const double first : {-root, root}) {
      Point shift{};
      shift[i] = first;
      if (noises < 4) rule.push_back({shift, (4.0 - r) / 18.0});
      for (std::size_t j = 0; j < i; ++j) {
        for (const double second : {-root, root}) {
          rule.push_back({shift, 1.0 / 36.0});
          rule.back().shift[j] = second;
        }
      }
    }
  }
  return rule;
}

std::vector<Kick> product_rule(std::span<const std::size_t> counts) {
  if (counts.empty()) return {Kick{}};
  std::vector<Rule> factors;
  for (const std::size_t count : counts) factors.push_back(gauss_hermite(count));
  const Rule product = tensor_product(factors);
  std::vector<Kick> rule(product.weights.size());
  for (std::size_t p = 0; p < rule.size(); ++p) {
    for (std::size_t j = 0; j < counts.size(); ++j) rule[p].shift[j] = product.nodes(j, p);
    rule[p].weight = product.weights[p];
  }
  rule[rule.size() / 2].shift = {};
  std::swap(rule.front(), rule[rule.size() / 2]);
  return rule;
}

}  // namespace

NoiseRules::NoiseRules(std::size_t states, std::size_t degree, double taming, double tolerance) {
  // With q points and strength s, the first error is q! s^q / sqrt((2q)!) in the orthonormal
  // Hermite polynomial of degree 2q. Above their own degree the statistics see it only by their
  // taming.
  const double seen = std::clamp(static_cast<double>(degree) / (taming * taming), 0.15, 1.0);
  const double half = 0.5 * static_cast<double>(degree);
  for (double q = 3.0; q < 2.0 * half + (states == 1 ? 11.0 : 5.0); q += 2.0) {
    const double error = std::exp(std::lgamma(q + 1.0) - 0.5 * std::lgamma(2.0 * q + 1.0)) *
                         std::pow(seen, std::max(q - half, 0.0));
    // With one state, more points than three cost little beside the fit that strong noise needs.
    const double allowed = states == 1 && q > 3.0 ? 0.02 * tolerance : tolerance;
    strongest_.push_back(std::pow(allowed / error, 1.0 / (q - 1.0)));
  }
}

const std::vector<Kick>& NoiseRules::rule(std::size_t noises, const Point& strengths,
                                          std::size_t most) {
  Counts counts{};
  std::size_t points = 1;
  for (std::size_t j = 0; j < noises; ++j) {
    std::size_t rung = 0;
    while (rung < strongest_.size() && strengths[j] > strongest_[rung]) ++rung;
    points *= counts[j] = 3 + 2 * rung;
  }
  while (points > most && std::ranges::max(counts) > 3) {
    std::size_t& count = *std::ranges::max_element(counts);
    points = points / count * (count - 2);
    count -= 2;
  }
  if (latest_rule_ != nullptr && std::ranges::equal(counts, latest_counts_, std::equal_to{}))
    return *latest_rule_;
  latest_counts_ = counts;
  std::vector<Kick>& rule = rules_[counts];
  latest_rule_ = &rule;
  if (rule.empty()) {
    rule = noises > 2 && std::ranges::max(counts) == 3
               ? sparse_rule(noises)
               : product_rule(std::span(counts).first(noises));
  }
  return rule;
}

}  // namespace fisherflow::moment
