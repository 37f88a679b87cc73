#include "grid/jumps.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/numerics/quadrature.hpp"

namespace fisherflow {

JumpAverager::JumpAverager(const Layout& layout, const Model& model, Program program)
    : layout_(layout), program_(std::move(program)), surfaces_(jump_surfaces(model)) {
  for (std::size_t i = 0; i < layout.dimension() && surfaces_.outputs() > 0; ++i) {
    const Axis& axis = layout.axis(i);
    auto& faces = cells_.emplace_back();
    for (int k = 0; k < axis.size(); ++k) {
      const double lower = axis.is_periodic() ? k - 0.5 : std::max(k - 0.5, axis.end_position(0));
      faces.push_back(
          {axis.state_at(lower), axis.state_at(std::min(k + 0.5, axis.end_position(1)))});
    }
  }
}

std::vector<bool> JumpAverager::crossed_cells(const Box& box, double t) const {
  std::vector<bool> crossed(box.size(), false);
  Matrix corners(layout_.dimension(), box.size());
  Matrix first;
  Matrix values;
  for (unsigned corner = 0; corner < 1U << layout_.dimension(); ++corner) {
    box.for_each([&](const Index& node) {
      for (std::size_t i = 0; i < layout_.dimension(); ++i) {
        corners(i, box.place(node)) =
            cells_[i][layout_.axis(i).node_at(node[layout_.slot(i)])].at(corner >> i & 1U);
      }
    });
    surfaces_.evaluate(t, corners, corner == 0 ? first : values);
    for (std::size_t k = 0; k < values.values().size(); ++k) {
      if (values.values()[k] * first.values()[k] < 0.0) crossed[k % box.size()] = true;
    }
  }
  return crossed;
}

/// Across a jump it is a p that is continuous, and f / a that sets its slope. So those are the
/// quantities to average.
void JumpAverager::average_cell(const Index& node, double t, std::size_t column,
                                Matrix& values) const {
  std::vector<std::vector<double>> panel;
  for (std::size_t i = 0; i < layout_.dimension(); ++i) {
    const auto [lower, upper] = cells_[i][layout_.axis(i).node_at(node[layout_.slot(i)])];
    if (!(lower < upper)) return;
    panel.push_back({lower, upper});
  }
  const Rule rule = piecewise_rule(
      panel, 2, [&](const Matrix& points, Matrix& sides) { surfaces_.evaluate(t, points, sides); });
  Matrix inside;
  program_.evaluate(t, rule.nodes, inside);
  const auto mean = [&](std::size_t row, std::span<const double> divisor) {
    double sum = 0.0;
    double total = 0.0;
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      const double weight = rule.weights[k] / (divisor.empty() ? 1.0 : divisor[k]);
      sum += weight * inside(row, k);
      total += weight;
    }
    return sum / total;
  };
  double shrink = 1.0;  // Keeps the diffusion matrix positive.
  for (std::size_t i = 0; i < layout_.dimension(); ++i) {
    std::span<const double> noise = inside.row(2 * i + 1);
    if (!(std::ranges::min(noise) > 0.0)) noise = {};
    const double diffusion = mean(2 * i + 1, noise);
    if (diffusion < values(2 * i + 1, column))
      shrink *= std::sqrt(diffusion / values(2 * i + 1, column));
    values(2 * i, column) = mean(2 * i, noise);
    values(2 * i + 1, column) = diffusion;
  }
  for (std::size_t row = 2 * layout_.dimension(); row + 1 < values.rows(); ++row)
    values(row, column) *= shrink;
  values(values.rows() - 1, column) = mean(values.rows() - 1, {});
}

void JumpAverager::average(const Box& box, double t, Matrix& values) const {
  if (cells_.empty()) return;
  const std::vector<bool> crossed = crossed_cells(box, t);
  box.for_each([&](const Index& node) {
    if (crossed[box.place(node)]) average_cell(node, t, box.place(node), values);
  });
}

}  // namespace fisherflow
