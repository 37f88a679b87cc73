#include "projection/lattice/start.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "fisherflow/core/errors.hpp"
#include "fisherflow/model/initial_law.hpp"
#include "fisherflow/numerics/normal_rules.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

/// The equation near a point of the chart.
class Tangent {
 public:
  Tangent(const Model& model, const Chart& chart)
      : states_(std::ssize(model.state)), sources_(std::ssize(model.noise.front())) {
    std::vector<Expr> formulas = chart.drift;
    for (Index j = 0; j < states_; ++j) {
      for (const Expr& drift : chart.drift)
        formulas.push_back(derivative(drift, Expr::variable(j)));
    }
    for (Index k = 0; k < sources_; ++k) {
      for (Index i = 0; i < states_; ++i) {
        formulas.push_back(substitute(model.noise[i][k], chart.state) /
                           derivative(chart.state[i], Expr::variable(i)));
      }
    }
    program_ = Program(formulas);
  }

  struct Terms {
    VectorXd drift;
    MatrixXd slope;
    MatrixXd noise;
  };

  [[nodiscard]] Terms at(double t, const VectorXd& y) const {
    const std::vector<double> values = program_.at(t, as_span(y));
    const Eigen::Map<const MatrixXd> table(values.data(), states_, 1 + states_ + sources_);
    const auto slope = table.middleCols(1, states_).array();
    // A drift such as sqrt(abs(x)) has no slope at one point.
    return {table.col(0), slope.isFinite().select(slope, 0.0), table.rightCols(sources_)};
  }

 private:
  Index states_;
  Index sources_;
  Program program_;
};

/// A bound on the size of the eigenvalues that does not depend on the states' units.
double pace_of(const MatrixXd& slope) {
  const MatrixXd loops = slope.cwiseAbs();
  MatrixXd power = loops;
  double pace = 0.0;
  for (Index k = 1; k <= std::min<Index>(slope.rows(), 6); ++k, power = product(power, loops)) {
    pace = std::max(pace, std::pow(power.trace(), 1.0 / static_cast<double>(k)));
  }
  return pace;
}

/// The lower triangular L with L L^T = F F^T, by Gram-Schmidt on the rows of F. Forming the product
/// would lose the states that the noise reaches only through a chain of others.
MatrixXd lower_factor(const MatrixXd& wide) {
  MatrixXd rows = wide.transpose();
  MatrixXd lower = MatrixXd::Zero(wide.rows(), wide.rows());
  for (Index i = 0; i < lower.rows(); ++i) {
    for (Index j = 0; j < i; ++j) {
      lower(i, j) = rows.col(j).dot(rows.col(i));
      rows.col(i) -= lower(i, j) * rows.col(j);
    }
    lower(i, i) = rows.col(i).stableNorm();
    if (!(lower(i, i) > 1e-9 * wide.row(i).stableNorm())) {
      throw NumericalError(
          "the noise does not spread the initial point in every direction, so there is no density "
          "to project; give the start a covariance");
    }
    rows.col(i) /= lower(i, i);
  }
  return lower;
}

// The covariance is the integral over s of e^(A s) B B^T e^(A^T s), with A the drift's slope.
AffineFrame spread_over(const Tangent& tangent, double start, const VectorXd& point, double span) {
  const Index d = point.size();
  const VectorXd first_drift = tangent.at(start, point).drift;
  const auto along = [&](double s) { return tangent.at(start + s, point + s * first_drift); };
  const Tangent::Terms middle = along(span / 2.0);
  const Rule gauss = gauss_legendre(static_cast<std::size_t>(d));
  const Index sources = middle.noise.cols();
  MatrixXd wide(d, d * sources);
  for (Index k = 0; k < d; ++k) {
    const double age = 0.5 * span * (1.0 + gauss.nodes(0, k));
    MatrixXd term = std::sqrt(0.5 * span * gauss.weights[k]) * along(span - age).noise;
    wide.middleCols(k * sources, sources) = term;
    for (Index power = 1; power < d + 4; ++power) {
      term = product(middle.slope, term) * (age / static_cast<double>(power));
      wide.middleCols(k * sources, sources) += term;
    }
  }
  return {point + span * middle.drift, lower_factor(wide)};
}

FramedStart spread_point(const Model& model, const Chart& chart, double first_output,
                         double share) {
  const std::vector<double>& state = model.initial.moments.mean;
  VectorXd point(state.size());
  for (Index i = 0; i < point.size(); ++i) point[i] = chart.maps[i].coordinate(state[i]);
  const Tangent tangent(model, chart);
  const Tangent::Terms first = tangent.at(model.start, point);
  if (!first.drift.allFinite() || !first.noise.allFinite()) {
    model.reject_coefficients_at(model.start, state);
  }
  const double stop = model.breaks.empty() ? first_output : std::min(first_output, model.breaks[0]);
  double span = share * (std::isinf(stop) ? 1.0 : stop - model.start);
  for (int cut = 0;; ++cut) {
    const AffineFrame frame = spread_over(tangent, model.start, point, span);
    double pace = pace_of(first.slope);
    for (Index j = 0; j < point.size(); ++j) {
      pace = std::max(pace, pace_of(tangent.at(model.start, point + frame.matrix.col(j)).slope));
    }
    if (pace * span <= share || cut == 12) return {model.start + span, frame};
    span *= std::clamp(0.9 * share / (pace * span), 1e-2, 0.5);
  }
}

}  // namespace

FramedStart framed_start(double t, const Chart& chart, Rule law) {
  law.nodes = chart_coordinates(chart, std::move(law.nodes));
  for (std::size_t i = 0; i < law.nodes.rows(); ++i) {
    for (std::size_t n = 0; n < law.weights.size(); ++n) {
      if (!std::isfinite(law.nodes(i, n))) law.nodes(i, n) = law.weights[n] = 0.0;
    }
  }
  const double total = std::reduce(law.weights.begin(), law.weights.end());
  for (double& weight : law.weights) weight /= total;
  const AffineFrame frame = AffineFrame::of(moments_of(law));
  law.nodes = frame.from_states(law.nodes);
  return {t, frame, std::move(law)};
}

FramedStart first_framed_start(const Model& model, const Chart& chart, double first_output,
                               double share) {
  const InitialLaw& initial = model.initial;
  if (initial.kind == InitialLaw::Kind::point)
    return spread_point(model, chart, first_output, share);
  if (initial.kind == InitialLaw::Kind::density) {
    return framed_start(model.start, chart, initial_rule(initial));
  }
  const AffineFrame frame = AffineFrame::of(initial.moments);
  if (is_identity(chart)) return {model.start, frame};
  constexpr std::size_t most_nodes = 300'000;
  Rule law = model.dimension() > max_lattice_states
                 ? normal_rule_quintic(model.dimension())
                 : normal_rule_smooth(model.dimension(), most_nodes);
  law.nodes = frame.to_states(law.nodes);
  return framed_start(model.start, chart, std::move(law));
}

}  // namespace fisherflow
