#include "projection/tensor/coefficients.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fisherflow/core/errors.hpp"

namespace fisherflow {
namespace {

/// The vector in rows `first` and `first + 1` of `values`, as the frame sees it.
Eigen::ArrayX2d seen_in_frame(const Square& back, const Matrix& values, std::size_t first) {
  Eigen::ArrayX2d result(values.columns(), 2);
  for (std::size_t i = 0; i < 2; ++i) {
    result.col(i) =
        back[i][0] * as_vector(values.row(first)) + back[i][1] * as_vector(values.row(first + 1));
  }
  return result;
}

}  // namespace

/// The weak form holds the divergence of the diffusion matrix, which a jump would make infinite.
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
    if (range.is_periodic() || (std::isinf(range.lower.at) && std::isinf(range.upper.at))) continue;
    // A chart's formulas are 0 / 0 on an absorbing edge, and the drift may have a pole on a wall,
    // so take the mirror image there.
    const auto inside = [](const Side& side, double value) {
      const bool is_singular =
          side.is_wall() ? side.shape != 1.0 : side.boundary == Boundary::absorbing;
      return is_singular ? 2.0 * side.at - value : side.at;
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

FrameCoefficients ChartCoefficients::at(double t, const MovingFrame& frame, const Matrix& z) const {
  const Matrix values = evaluate(values_, t, frame.to_chart(z));
  const auto row = [&](std::size_t k) { return as_vector(values.row(k)).array(); };
  const Square back = frame.inverse();
  FrameCoefficients all{seen_in_frame(back, values, 0), Eigen::ArrayX3d(z.columns(), 3), row(5)};
  for (std::size_t k = 0; k < 3; ++k) {
    const Pair& a = back[k / 2];
    const Pair& b = back[k - k / 2];
    all.spreads.col(k) =
        a[0] * b[0] * row(2) + (a[0] * b[1] + a[1] * b[0]) * row(3) + a[1] * b[1] * row(4);
  }
  if (std::isfinite(all.push.sum() + all.spreads.sum() + all.killing.sum()) &&
      row(2).min(row(4)).minCoeff() >= 0.0)
    return all;
  for (Eigen::Index n = 0; n < all.killing.size(); ++n) {
    const double sum = all.push.row(n).sum() + all.spreads.row(n).sum() + all.killing[n];
    if (std::isfinite(sum) && row(2)[n] >= 0.0 && row(4)[n] >= 0.0) continue;
    all.push.row(n) = all.killing[n] = 0.0;
    all.spreads.row(n) = 0.0;
    all.faults.push_back(n);
  }
  return all;
}

Divergences ChartCoefficients::divergences(double t, const MovingFrame& frame,
                                           const Matrix& z) const {
  Matrix values = evaluate(divergences_, t, frame.to_chart(z));
  for (double& value : values.values()) value = std::isfinite(value) ? value : 0.0;
  return {as_vector(values.row(0)), seen_in_frame(frame.inverse(), values, 1)};
}

Surfaces ChartCoefficients::surfaces(double t) const {
  if (switches_.outputs() == 0) return {};
  return [this, t](const Matrix& y, Matrix& values) { switches_.evaluate(t, y, values); };
}

void ChartCoefficients::reject(double t, std::span<const double> y) const {
  model_.reject_coefficients_at(t, Program(chart_->state).at(t, y));
}

}  // namespace fisherflow
