#include "grid/operator/jumps.hpp"

#include <algorithm>
#include <cmath>

namespace fisherflow {

JumpAverager::JumpAverager(const Layout& layout, const Model& model, Program program)
    : layout_(layout), program_(std::move(program)) {
  std::vector<Expr> surfaces = jump_surfaces(model);
  std::vector<Expr> renumbered(layout.dimension());
  for (std::size_t i = 0; i < layout.dimension(); ++i) {
    if (std::ranges::none_of(surfaces, [&](const Expr& surface) { return surface.depends_on(i); }))
      continue;
    renumbered[i] = Expr::variable(states_.size());
    states_.push_back(i);
    const Axis& axis = layout.axis(i);
    auto& faces = cells_.emplace_back();
    for (int k = 0; k < axis.size(); ++k) {
      const double lower = axis.is_periodic() ? k - 0.5 : std::max(k - 0.5, axis.end_position(0));
      faces.push_back(
          {axis.state_at(lower), axis.state_at(std::min(k + 0.5, axis.end_position(1)))});
    }
  }
  for (Expr& surface : surfaces) surface = substitute(surface, renumbered);
  surfaces_ = Program(surfaces);
  surfaces_move_ = std::ranges::any_of(surfaces, &Expr::depends_on_time);
}

const std::array<double, 2>& JumpAverager::faces(const Index& node, std::size_t j) const {
  return cells_[j][layout_.axis(states_[j]).node_at(node[layout_.slot(states_[j])])];
}

std::vector<JumpAverager::Crossing> JumpAverager::crossings(const Box& box, double t) const {
  std::vector<bool> crossed(box.size(), false);
  Matrix corners(states_.size(), box.size());
  Matrix first;
  Matrix values;
  for (unsigned corner = 0; corner < 1U << states_.size(); ++corner) {
    box.for_each([&](const Index& node) {
      for (std::size_t j = 0; j < states_.size(); ++j)
        corners(j, box.place(node)) = faces(node, j).at(corner >> j & 1U);
    });
    surfaces_.evaluate(t, corners, corner == 0 ? first : values);
    for (std::size_t k = 0; k < values.values().size(); ++k) {
      if (values.values()[k] * first.values()[k] < 0.0) crossed[k % box.size()] = true;
    }
  }
  const Surfaces sides = [&](const Matrix& points, Matrix& result) {
    surfaces_.evaluate(t, points, result);
  };
  std::vector<Crossing> found;
  box.for_each([&](const Index& node) {
    if (!crossed[box.place(node)]) return;
    std::vector<std::vector<double>> panel;
    for (std::size_t j = 0; j < states_.size(); ++j) {
      const auto [lower, upper] = faces(node, j);
      if (!(lower < upper)) return;
      panel.push_back({lower, upper});
    }
    found.push_back({node, piecewise_rule(panel, 2, sides)});
  });
  return found;
}

/// Across a jump it is a p that is continuous, and f / a that sets its slope. So those are the
/// quantities to average.
void JumpAverager::average_cell(const Rule& rule, const Matrix& inside, std::size_t first,
                                std::size_t column, Matrix& values) const {
  const auto mean = [&](std::size_t row, std::span<const double> divisor) {
    double sum = 0.0;
    double total = 0.0;
    for (std::size_t k = 0; k < rule.weights.size(); ++k) {
      const double weight = rule.weights[k] / (divisor.empty() ? 1.0 : divisor[k]);
      sum += weight * inside(row, first + k);
      total += weight;
    }
    return sum / total;
  };
  double shrink = 1.0;  // Keeps the diffusion matrix positive.
  for (std::size_t i = 0; i < layout_.dimension(); ++i) {
    std::span<const double> noise = inside.row(2 * i + 1).subspan(first, rule.weights.size());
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

void JumpAverager::average(const Box& box, double t, Matrix& values) {
  if (states_.empty()) return;
  Box section = box;
  for (int slot = 0; slot < 3; ++slot) {
    const auto is_here = [&](std::size_t state) { return layout_.slot(state) == slot; };
    if (std::ranges::none_of(states_, is_here)) section = section.with(slot, 0, 1);
  }
  const auto [known, is_new] = crossings_.try_emplace({section.lower, section.upper});
  if (is_new || surfaces_move_) known->second = crossings(section, t);

  Matrix inside;
  for (const auto& [cell, rule] : known->second) {
    // All the nodes that differ from this cell only in the other states.
    Box sheet = box;
    for (const std::size_t state : states_) {
      const int slot = layout_.slot(state);
      sheet = sheet.with(slot, cell[slot], cell[slot] + 1);
    }
    const Matrix centres = layout_.points(sheet);
    const std::size_t count = rule.weights.size();
    Matrix points(centres.rows(), centres.columns() * count);
    for (std::size_t n = 0; n < points.columns(); ++n) {
      for (std::size_t i = 0; i < centres.rows(); ++i) points(i, n) = centres(i, n / count);
      for (std::size_t j = 0; j < states_.size(); ++j)
        points(states_[j], n) = rule.nodes(j, n % count);
    }
    program_.evaluate(t, points, inside);
    sheet.for_each([&, &rule = rule](const Index& node) {
      average_cell(rule, inside, sheet.place(node) * count, box.place(node), values);
    });
  }
}

}  // namespace fisherflow
