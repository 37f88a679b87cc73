#include "fisherflow/model/line_search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "fisherflow/formula/node.hpp"
#include "fisherflow/numerics/roots.hpp"

namespace fisherflow {

void sort_and_deduplicate(std::vector<double>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

std::vector<double> ladder(double centre, double lower, double upper) {
  static const std::vector<double> offsets = [] {
    std::vector<double> all;
    for (int k = 100; k >= -100; --k) all.push_back(-std::exp2(0.5 * k));
    all.push_back(0.0);
    for (int k = -100; k <= 100; ++k) all.push_back(std::exp2(0.5 * k));
    return all;
  }();
  std::vector<double> positions;
  for (const double offset : offsets) {
    const double x = centre + offset;
    if (x > (positions.empty() ? lower : positions.back()) && x < upper) positions.push_back(x);
  }
  return positions;
}

std::vector<double> values_along(const Program& program, const Line& line,
                                 std::span<const double> positions) {
  Matrix points(line.point.size(), positions.size());
  for (std::size_t i = 0; i < points.rows(); ++i) std::ranges::fill(points.row(i), line.point[i]);
  std::ranges::copy(positions, points.row(line.axis).begin());
  Matrix values;
  program.evaluate(line.t, points, values);
  return {values.row(0).begin(), values.row(0).end()};
}

std::vector<double> roots_along(const Program& program, const Line& line,
                                std::span<const double> positions) {
  const std::vector<double> values = values_along(program, line, positions);
  const auto at = [&](double x) {
    const double value = values_along(program, line, {&x, 1})[0];
    return std::isfinite(value) ? value : 0.0;  // A pole ends the search too.
  };
  std::vector<double> roots;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double before = values[i == 0 ? 0 : i - 1];
    const double after = values[std::min(i + 1, values.size() - 1)];
    if (values[i] == 0.0 && (before != 0.0 || after != 0.0)) roots.push_back(positions[i]);
    if (!(values[i] * after < 0.0) || !std::isfinite(values[i] * after)) continue;
    roots.push_back(root_between(at, {positions[i], positions[i + 1], values[i], after}));
  }
  return roots;
}

std::vector<double> landmarks(const Expr& formula, const Line& line) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  std::vector<Expr> parts = parts_of(formula);
  std::erase_if(parts, [](const Expr& part) {
    return part.node().kind != ExprNode::Kind::sum && part.node().kind != ExprNode::Kind::variable;
  });
  for (const Expr& surface : switches(formula)) parts.push_back(surface);

  // Operands come first, so the root of x - 5 brackets those of 1 - (x - 5)^2.
  std::vector<double> positions = ladder(0.0, -infinity, infinity);
  std::vector<double> found;
  for (const Expr& part : parts) {
    if (!part.depends_on(line.axis)) continue;
    const std::vector<double> roots = roots_along(Program({part}), line, positions);
    found.insert(found.end(), roots.begin(), roots.end());
    positions.insert(positions.end(), roots.begin(), roots.end());
    sort_and_deduplicate(positions);
  }
  sort_and_deduplicate(found);
  return found;
}

}  // namespace fisherflow
