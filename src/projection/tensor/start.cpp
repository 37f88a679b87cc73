#include "projection/tensor/start.hpp"

#include <algorithm>
#include <cmath>

#include <numeric>

#include "family/tensor/basis.hpp"
#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/numerics/normal.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {
namespace {

using Eigen::Matrix2d;
using Eigen::Vector2d;

/// The mean in the first column, and the covariance in the others.
using Gaussian = Eigen::Matrix<double, 2, 3>;

/// The equation near a point. With one state, the second's entries are zero.
struct Linearised {
  Vector2d drift;
  Matrix2d slope;
  Matrix2d diffusion;
};

/// Follows a point start for as long as the equation is all but linear across it.
class PointSpread {
 public:
  explicit PointSpread(const ChartCoefficients& coefficients)
      : chart_(*coefficients.chart()),
        dimension_(chart_.maps.size()),
        start_(coefficients.model().start) {
    std::vector<Expr> formulas(10);
    for (std::size_t i = 0; i < dimension_; ++i) {
      point_[i] = chart_.maps[i].coordinate(coefficients.model().initial.moments.mean[i]);
      formulas[i] = chart_.drift[i];
      for (std::size_t j = 0; j < dimension_; ++j) {
        formulas[2 + i + 2 * j] = derivative(chart_.drift[i], Expr::variable(j));
        formulas[6 + i + 2 * j] = chart_.diffusion[i][j];
      }
    }
    program_ = Program(formulas);
    const Linearised here = at(start_, point_);
    if (!here.drift.allFinite() || !here.diffusion.allFinite()) {
      coefficients.reject(start_, {point_.data(), dimension_});
    }
  }

  /// Runge-Kutta steps. Their order lets noise reach a state that has none of its own.
  [[nodiscard]] Gaussian after(double span) const {
    constexpr int steps = 4;
    const double h = span / steps;
    Gaussian g = Gaussian::Zero();
    for (int k = 0; k < steps; ++k) {
      const double t = start_ + k * h;
      const Gaussian a = rate(t, g);
      const Gaussian b = rate(t + h / 2.0, g + h / 2.0 * a);
      const Gaussian c = rate(t + h / 2.0, g + h / 2.0 * b);
      g += h / 6.0 * (a + 2.0 * b + 2.0 * c + rate(t + h, g + h * c));
    }
    g.col(0) += point_;
    return g;
  }

  [[nodiscard]] bool is_accurate(const Gaussian& g, double span) const {
    const Vector2d mean = g.col(0);
    const Eigen::Array2d widths = g.rightCols<2>().diagonal().array().sqrt();
    const Linearised centre = at(start_ + span, mean);
    const double pace = std::abs(centre.slope.trace()) + centre.slope.diagonal().norm() +
                        std::sqrt(std::abs(centre.slope(0, 1) * centre.slope(1, 0)));
    if (!g.allFinite() || !(pace * span < 0.02)) return false;
    for (std::size_t i = 0; i < dimension_; ++i) {
      if (!clears_walls(i, mean[i], widths[i])) return false;
      for (const double sign : {-1.0, 1.0}) {
        const Vector2d offset = sign * widths[i] * Vector2d::Unit(i);
        const Linearised beside = at(start_ + span, mean + offset);
        const Vector2d bend = beside.drift - centre.drift - centre.slope * offset;
        const Vector2d change = (beside.diffusion - centre.diffusion).diagonal();
        if ((span * bend.array().abs() > 1e-5 * widths).any() ||
            (span * change.array().abs() > 0.02 * widths.square()).any()) {
          return false;
        }
      }
    }
    return true;
  }

  /// The wall or singular edge that the point lies on; null if none.
  [[nodiscard]] const Side* side_at_point() const {
    for (std::size_t i = 0; i < dimension_; ++i) {
      for (const Side* side : {&chart_.domain[i].lower, &chart_.domain[i].upper}) {
        if (side->at != point_[i] || side->boundary == Boundary::periodic) continue;
        if (side->boundary == Boundary::reflecting) return side;
        throw NumericalError("the start lies on an absorbing wall, so no mass is left to project");
      }
    }
    return nullptr;
  }

 private:
  [[nodiscard]] Linearised at(double t, const Vector2d& y) const {
    std::vector<double> v = program_.at(t, {y.data(), dimension_});
    // A drift such as sqrt(abs(x)) has no slope at one point.
    std::replace_if(
        v.begin() + 2, v.begin() + 6, [](double x) { return !std::isfinite(x); }, 0.0);
    return {Vector2d(v.data()), Matrix2d(&v[2]), Matrix2d(&v[6])};
  }

  [[nodiscard]] Gaussian rate(double t, const Gaussian& g) const {
    const Linearised here = at(t, point_ + g.col(0));
    const Matrix2d stretch = here.slope * g.rightCols<2>();
    Gaussian result;
    result << here.drift, stretch + stretch.transpose() + here.diffusion;
    return result;
  }

  [[nodiscard]] bool clears_walls(std::size_t i, double mean, double width) const {
    constexpr double clearance = 12.0;
    const auto& [lower, upper] = chart_.domain[i];
    if (chart_.domain[i].is_periodic()) return 2.0 * clearance * width < upper.at - lower.at;
    return (point_[i] == lower.at || mean - clearance * width > lower.at) &&
           (point_[i] == upper.at || mean + clearance * width < upper.at);
  }

  const Chart& chart_;
  std::size_t dimension_;
  double start_;
  Vector2d point_ = Vector2d::Zero();
  Program program_;
};

/// Reflected at the walls.
Rule gaussian_rule(const Gaussian& g, const Chart& chart) {
  const std::size_t d = chart.maps.size();
  MovingFrame frame{{g(0, 0), g(1, 0)}};
  frame.matrix[0][0] = std::sqrt(g(0, 1));
  frame.matrix[1][0] = g(1, 1) / frame.matrix[0][0];
  const double rest = g(1, 2) - frame.matrix[1][0] * frame.matrix[1][0];
  if (!(g(0, 1) > 0.0) || (d == 2 && !(rest > 1e-12 * g(1, 2)))) {
    throw NumericalError(
        "the noise does not spread the initial point in every direction, so there is no density "
        "to project; give the start a covariance");
  }
  frame.matrix[1][1] = std::sqrt(rest);

  Rule line = piecewise_rule({{-9.0, -5.0, -2.0, 0.0, 2.0, 5.0, 9.0}}, d == 1 ? 24 : 12, {});
  for (std::size_t n = 0; n < line.weights.size(); ++n) {
    line.weights[n] *= normal_density(line.nodes(0, n));
  }
  Rule rule = tensor_product(std::vector(d, line));
  rule.nodes = frame.to_chart(rule.nodes);
  for (std::size_t i = 0; i < d; ++i) {
    const auto& [lower, upper] = chart.domain[i];
    if (chart.domain[i].is_periodic()) continue;
    for (double& y : rule.nodes.row(i)) {
      if (y < lower.at) y = 2.0 * lower.at - y;
      if (y > upper.at) y = 2.0 * upper.at - y;
    }
  }
  return rule;
}

Start spread_point(const ChartCoefficients& coefficients, double first_output) {
  const Model& model = coefficients.model();
  const PointSpread spread(coefficients);
  const double first_stop =
      std::min(first_output, model.breaks.empty() ? first_output : model.breaks.front());
  double span = std::isinf(first_stop) ? 1e-4 : 2e-3 * (first_stop - model.start);
  // Neither a mirror image nor a missed loss of mass is right to second order in the span.
  const Side* side = spread.side_at_point();
  const bool on_wall = side != nullptr;
  // From a singular edge the law is a gamma one at any time, however short, and never Gaussian.
  if (on_wall && !side->is_wall()) {
    span *= 1e-4;
    return {model.start + span, gaussian_rule(spread.after(span), *coefficients.chart())};
  }
  if (on_wall || !model.killing.is_zero()) span *= 1e-5;
  for (int cut = 0; cut < 24 && !spread.is_accurate(spread.after(span), span); ++cut) span /= 4.0;
  return {model.start + span, gaussian_rule(spread.after(span), *coefficients.chart()), !on_wall};
}

}  // namespace

Start first_start(const ChartCoefficients& coefficients, std::size_t degree, double first_output) {
  const Model& model = coefficients.model();
  if (model.initial.kind == InitialLaw::Kind::point) {
    return spread_point(coefficients, first_output);
  }
  const Chart& chart = *coefficients.chart();
  const bool is_affine = std::ranges::all_of(chart.maps, [](const AxisMap& map) {
    return map.kind == AxisMap::Kind::identity || map.kind == AxisMap::Kind::periodic;
  });
  return {model.start,
          in_chart(chart, initial_rule(model.initial, degree + (model.dimension() == 1 ? 24 : 8))),
          is_affine && model.initial.kind == InitialLaw::Kind::gaussian};
}

Rule in_chart(const Chart& chart, Rule law) {
  for (std::size_t i = 0; i < chart.maps.size(); ++i) {
    for (std::size_t n = 0; n < law.weights.size(); ++n) {
      double& y = law.nodes(i, n);
      y = chart.maps[i].coordinate(y);
      if (!std::isfinite(y)) y = law.weights[n] = 0.0;
    }
  }
  const double total = std::accumulate(law.weights.begin(), law.weights.end(), 0.0);
  for (double& weight : law.weights) weight /= total;
  return law;
}

}  // namespace fisherflow
