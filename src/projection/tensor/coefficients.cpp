#include "projection/tensor/coefficients.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/formula/node.hpp"

namespace fisherflow {
namespace {

Pair times(const Square& matrix, const Pair& v) {
  return {matrix[0][0] * v[0] + matrix[0][1] * v[1], matrix[1][0] * v[0] + matrix[1][1] * v[1]};
}

}  // namespace

/// The weak form holds the divergence of the diffusion matrix, which a jump would make infinite.
bool jumps_in_space(const Expr& formula) {
  return std::ranges::any_of(parts_of(formula), [](const Expr& part) {
    const ExprNode& node = part.node();
    return node.kind == ExprNode::Kind::call && part.depends_on_variables() &&
           (node.function == Function::step || node.function == Function::sign ||
            node.function == Function::floor);
  });
}

void refuse_jumps(const Expr& diffusion) {
  if (!jumps_in_space(diffusion)) return;
  throw InputError(
      "the projection cannot treat noise that jumps in space; smooth the jump with tanh");
}

ChartCoefficients::ChartCoefficients(const Model& model, Chart chart)
    : model_(model), chart_(std::make_shared<Chart>(std::move(chart))) {
  // Rows are laid out for two states. With one, the second's are zero.
  std::vector<Expr> values(6);
  std::vector<Expr> divergences(3);
  std::vector<Expr> kinks;
  const auto note_kinks = [&](const Expr& formula) {
    for (const Expr& surface : switches(formula)) {
      if (surface.depends_on_variables()) kinks.push_back(substitute(surface, chart_->state));
    }
  };
  for (std::size_t i = 0; i < model.dimension(); ++i) {
    for (std::size_t j = 0; j < model.dimension(); ++j) {
      refuse_jumps(model.diffusion[i][j]);
      note_kinks(model.diffusion[i][j]);
      values[2 + i + j] = 0.5 * chart_->diffusion[i][j];
      divergences[1 + i] = divergences[1 + i] + derivative(values[2 + i + j], Expr::variable(j));
    }
    note_kinks(model.drift[i]);
    values[i] = chart_->drift[i] - divergences[1 + i];
    divergences[0] = divergences[0] + derivative(values[i], Expr::variable(i));
  }
  note_kinks(model.killing);
  values[5] = chart_->killing;
  values_ = Program(values);
  divergences_ = Program(divergences);
  switches_ = Program(kinks);
}

Matrix ChartCoefficients::evaluate(const Program& program, double t, Matrix y) const {
  for (std::size_t i = 0; i < y.rows(); ++i) {
    const Range& range = chart_->domain[i];
    if (range.is_periodic()) continue;
    // A chart's formulas are 0 / 0 on an absorbing edge, so take the mirror image there.
    const auto inside = [](const Side& side, double value) {
      return side.boundary == Boundary::absorbing && !side.is_wall() ? 2.0 * side.at - value
                                                                     : side.at;
    };
    for (double& value : y.row(i)) {
      if (value < range.lower.at) value = inside(range.lower, value);
      if (value > range.upper.at) value = inside(range.upper, value);
    }
  }
  Matrix values;
  program.evaluate(t, y, values);
  return values;
}

std::vector<Local> ChartCoefficients::at(double t, const MovingFrame& frame,
                                         const Matrix& z) const {
  const Matrix v = evaluate(values_, t, frame.to_chart(z));
  const Square back = frame.inverse();
  std::vector<Local> all(z.columns());
  for (std::size_t n = 0; n < all.size(); ++n) {
    const double sum = v(0, n) + v(1, n) + v(2, n) + v(3, n) + v(4, n) + v(5, n);
    if (!std::isfinite(sum) || v(2, n) < 0.0 || v(4, n) < 0.0) {
      all[n].finite = false;
      continue;
    }
    const Square spread{Pair{v(2, n), v(3, n)}, Pair{v(3, n), v(4, n)}};
    all[n] = {times(back, {v(0, n), v(1, n)}),
              {times(back, times(spread, back[0])), times(back, times(spread, back[1]))},
              v(5, n)};
  }
  return all;
}

std::vector<Divergences> ChartCoefficients::divergences(double t, const MovingFrame& frame,
                                                        const Matrix& z) const {
  const Matrix v = evaluate(divergences_, t, frame.to_chart(z));
  const Square back = frame.inverse();
  std::vector<Divergences> all(z.columns());
  for (std::size_t n = 0; n < all.size(); ++n) {
    if (std::isfinite(v(0, n) + v(1, n) + v(2, n))) {
      all[n] = {v(0, n), times(back, {v(1, n), v(2, n)})};
    }
  }
  return all;
}

Surfaces ChartCoefficients::surfaces(double t) const {
  if (switches_.outputs() == 0) return {};
  return [this, t](const Matrix& y, Matrix& values) { switches_.evaluate(t, y, values); };
}

void ChartCoefficients::reject(double t, std::span<const double> y) const {
  model_.reject_coefficients_at(t, Program(chart_->state).at(t, y));
}

}  // namespace fisherflow
