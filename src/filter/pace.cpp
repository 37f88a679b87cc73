#include "filter/pace.hpp"

#include <algorithm>
#include <cmath>

#include "fisherflow/formula/expr_matrix.hpp"
#include "fisherflow/model/time_spans.hpp"

namespace fisherflow {
namespace {

/// Times within this fraction of each other are one stop.
constexpr double rounding = 1e-14;

/// A sum of rates that no change of units alters: of decay and rotation under the drift, of the
/// noise's own change, and of crossing the domain.
Expr rate_formula(const Model& model) {
  const std::size_t d = model.dimension();
  const ExprMatrix slope = jacobian_of(model.drift, d);
  Expr squares;
  for (std::size_t i = 0; i < d; ++i) {
    const Expr x = Expr::variable(i);
    const Expr& a = model.diffusion[i][i];
    for (std::size_t j = 0; j < d; ++j) {
      squares = squares + call(Function::abs, {slope[i][j] * slope[j][i]});
    }
    // The drift's bend, over the distance that the noise covers in the same time.
    squares = squares + power(a * power(derivative(slope[i][i], x), 2.0), 2.0 / 3.0);
    squares = squares + power(0.5 * derivative(derivative(a, x), x), 2.0);
    const Range& range = model.domain[i];
    if (const double gap = range.upper.at - range.lower.at;
        std::isfinite(gap) && !range.is_periodic()) {
      squares = squares + power(a * (4.0 / (gap * gap)), 2.0);
    }
  }
  return squares;
}

}  // namespace

Timeline::Timeline(const Problem& problem)
    : stops_(time_spans(problem.model, problem.model.start, problem.times.back())) {}

double Timeline::next(double t, double limit) const {
  const auto stop = std::ranges::upper_bound(stops_, t + rounding * std::abs(t));
  return stop != stops_.end() && *stop < limit - rounding * std::abs(limit) ? *stop : limit;
}

double Timeline::previous(double t, double limit) const {
  const auto stop = std::ranges::lower_bound(stops_, t - rounding * std::abs(t));
  return stop != stops_.begin() && stop[-1] > limit + rounding * std::abs(limit) ? stop[-1] : limit;
}

void thin_out(const Matrix& points, std::size_t most, Matrix& sample) {
  const std::size_t count = std::min(most, points.columns());
  sample.reshape(points.rows(), count);
  const double stride = static_cast<double>(points.columns()) / static_cast<double>(count);
  for (std::size_t k = 0; k < count; ++k) {
    const auto column = static_cast<std::size_t>(static_cast<double>(k) * stride);
    for (std::size_t i = 0; i < points.rows(); ++i) sample(i, k) = points(i, column);
  }
}

Pace::Pace(const Model& model) {
  const Expr squares = rate_formula(model);
  rate_ = Program({squares});
  is_constant_ = !squares.depends_on_variables();
  for (const Expr& coefficient : entries_of({{model.drift}, model.noise})) {
    varies_in_time_ = varies_in_time_ || !derivative(coefficient, Expr::time()).is_zero();
  }
}

double Pace::rate(double t, double span, const Matrix& points) {
  constexpr std::size_t most = 64;
  thin_out(points, is_constant_ ? 1 : most, sample_);
  const std::size_t count = sample_.columns();
  rate_.evaluate(t, sample_, values_);
  double sum = 0.0;
  for (const double square : values_.values()) sum += std::isfinite(square) ? square : 0.0;
  // Within a span the coefficients are about parabolas in time.
  return std::sqrt(sum / static_cast<double>(count)) + (varies_in_time_ ? 1.0 / span : 0.0);
}

}  // namespace fisherflow
