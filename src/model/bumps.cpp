#include "model/bumps.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/model/line_search.hpp"
#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {
namespace {

constexpr std::size_t most_terms = 256;
constexpr std::size_t most_climbs = 8;
constexpr std::size_t most_landmarks = 24;

/// The formula multiplied out into a sum of terms, up to their coefficients.
std::vector<Expr> terms_of(const Expr& formula) {
  const ExprNode& node = formula.node();
  std::vector<Expr> terms;
  const auto positive = [](double number) { return number > 0.0; };
  if (node.kind == ExprNode::Kind::sum && node.value >= 0.0 &&
      std::ranges::all_of(node.numbers, positive)) {
    if (node.value > 0.0) terms.emplace_back(1.0);
    for (const Expr& operand : node.operands) {
      for (const Expr& term : terms_of(operand)) terms.push_back(term);
    }
  } else if (node.kind == ExprNode::Kind::product) {
    terms = {1.0};
    for (std::size_t i = 0; i < node.operands.size() && terms.size() <= most_terms; ++i) {
      const std::vector<Expr> factors = node.numbers[i] == 1.0
                                            ? terms_of(node.operands[i])
                                            : std::vector{power(node.operands[i], node.numbers[i])};
      std::vector<Expr> products;
      for (const Expr& term : terms) {
        for (const Expr& factor : factors) products.push_back(term * factor);
      }
      terms = std::move(products);
    }
  }
  return terms.empty() || terms.size() > most_terms ? std::vector{formula} : terms;
}

/// Positions worth a look on one axis: the landmarks, and places between and beyond them.
Rule seeds_on_axis(const Expr& term, const Range& range, std::size_t dimension, std::size_t axis) {
  std::vector<double> marks = landmarks(term, {std::vector(dimension, 0.0), axis});
  marks.insert(marks.end(), {range.lower.at, range.upper.at});
  std::erase_if(marks, [&](double x) {
    return !std::isfinite(x) || x < range.lower.at || x > range.upper.at;
  });
  std::ranges::sort(marks, {}, [](double x) { return std::abs(x); });
  marks.resize(std::clamp<std::size_t>(marks.size(), 1, most_landmarks));
  sort_and_deduplicate(marks);
  std::vector<double> seeds = marks;
  for (std::size_t i = 0; i + 1 < marks.size(); ++i) {
    seeds.push_back(std::midpoint(marks[i], marks[i + 1]));
  }
  seeds.push_back(marks.front() - 1.0 - std::abs(marks.front()));
  seeds.push_back(marks.back() + 1.0 + std::abs(marks.back()));
  std::erase_if(seeds, [&](double x) { return x <= range.lower.at || x >= range.upper.at; });
  Rule rule{Matrix(1, seeds.size()), std::vector(seeds.size(), 1.0)};
  std::ranges::copy(seeds, rule.nodes.values().begin());
  return rule;
}

/// The index of the largest finite value; the size if there is none.
std::size_t best_of(const std::vector<double>& values) {
  std::size_t best = values.size();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i]) && (best == values.size() || values[i] > values[best])) best = i;
  }
  return best;
}

/// Coordinate ascent on ladders. A width is the distance with the most mass in its octave, which
/// is the standard deviation of a Gaussian and stays sensible for flat or infinite peaks.
Bump climb(const Program& log_density, std::vector<double> point, double height,
           const std::vector<Range>& domain) {
  constexpr int most_sweeps = 100;
  std::vector<double> width(point.size(), 0.0);
  for (int sweep = 0; sweep < most_sweeps; ++sweep) {
    const double before = height;
    for (std::size_t i = 0; i < point.size(); ++i) {
      const std::vector<double> positions =
          ladder(point[i], domain[i].lower.at, domain[i].upper.at);
      std::vector<double> values = values_along(log_density, {point, i}, positions);
      const std::size_t top = best_of(values);
      const double old = point[i];
      if (top < values.size() && values[top] > height) {
        height = values[top];
        point[i] = positions[top];
      }
      for (std::size_t k = 0; k < values.size(); ++k) {
        values[k] += std::log(std::abs(positions[k] - old));
      }
      const std::size_t heaviest = best_of(values);
      if (heaviest < values.size()) width[i] = std::abs(positions[heaviest] - old);
    }
    if (height < before + 1e-3) break;
  }
  return {point, width};
}

bool covers(const Bump& bump, const std::vector<double>& point) {
  for (std::size_t i = 0; i < point.size(); ++i) {
    if (std::abs(point[i] - bump.centre[i]) > 2.0 * bump.width[i]) return false;
  }
  return true;
}

std::vector<Bump> bumps_of_term(const Expr& term, const std::vector<Range>& domain) {
  std::vector<Rule> axes;
  for (std::size_t i = 0; i < domain.size(); ++i) {
    axes.push_back(seeds_on_axis(term, domain[i], domain.size(), i));
  }
  const Matrix seeds = tensor_product(axes).nodes;
  const Program log_density({expanded_log(term)});
  Matrix values;
  log_density.evaluate(0.0, seeds, values);
  std::vector<double> heights(values.values().begin(), values.values().end());

  std::vector<Bump> bumps;
  for (std::size_t attempt = 0; attempt < most_climbs; ++attempt) {
    const std::size_t best = best_of(heights);
    if (best == heights.size()) break;
    std::vector<double> point(domain.size());
    for (std::size_t i = 0; i < point.size(); ++i) point[i] = seeds(i, best);
    const auto known = [&](const std::vector<double>& x) {
      return std::ranges::any_of(bumps, [&](const Bump& bump) { return covers(bump, x); });
    };
    if (!known(point)) {
      Bump bump = climb(log_density, point, heights[best], domain);
      if (!known(bump.centre) && std::ranges::min(bump.width) > 0.0) bumps.push_back(bump);
    }
    heights[best] = std::nan("");
  }
  return bumps;
}

}  // namespace

std::vector<Bump> find_bumps(const Expr& density, const std::vector<Range>& domain) {
  std::vector<Bump> bumps;
  for (const Expr& term : terms_of(density)) {
    for (Bump& bump : bumps_of_term(term, domain)) bumps.push_back(std::move(bump));
  }
  return bumps;
}

}  // namespace fisherflow
