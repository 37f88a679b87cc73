#include "family/tensor/member.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "family/affine_frame.hpp"
#include "family/lattice/member.hpp"
#include "family/tensor/fixed_statistics.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow {

const TensorFamily& TensorSetting::family() const {
  if (!family_) family_.emplace(basis_, nodes_, penalty_weight, false);
  return *family_;
}

std::vector<double> TensorSetting::exponent(std::span<const double> theta) const {
  constexpr std::size_t most_entries = 500'000;  // Every output may have a setting of its own.
  if (!basis_.fixed || theta.size() * rule_.weights.size() > most_entries)
    return basis_.exponent(theta, rule_.nodes);
  if (listed_.rows() == 0) listed_ = std::move(basis_.fixed->derivatives(0, rule_.nodes).front());
  return to_vector(basis_.fixed->contract(theta, listed_, true));
}

Surfaces in_frame(Surfaces surfaces, const MovingFrame& frame) {
  if (!surfaces) return {};
  return [surfaces = std::move(surfaces), frame](const Matrix& z, Matrix& values) {
    surfaces(frame.to_chart(z), values);
  };
}

TensorMember::TensorMember(std::shared_ptr<const TensorSetting> setting, const MovingFrame& frame,
                           std::vector<double> theta, double mass)
    : setting_(std::move(setting)), frame_(frame), theta_(std::move(theta)), mass_(mass) {}

double TensorMember::log_normaliser() const {
  if (!log_normaliser_)
    log_normaliser_ = normalise(setting_->rule(), setting_->exponent(theta_), masses_);
  return *log_normaliser_;
}

double TensorMember::normalise(const Rule& rule, const std::vector<double>& exponent,
                               std::vector<double>& masses) {
  const double top = as_vector(exponent).maxCoeff();
  // Eigen's own array, since its rounding on a borrowed one would depend on the address.
  Eigen::ArrayXd weights = (as_vector(exponent).array() - top).max(-300.0).exp();
  weights *= as_vector(rule.weights).array();
  const double total = weights.sum();
  weights *= 1.0 / total;
  masses.assign(weights.begin(), weights.end());
  return top + std::log(total);
}

Rule TensorMember::rule(const Surfaces& surfaces, double refinement) const {
  if (!surfaces && refinement == 1.0) {
    static_cast<void>(log_normaliser());
    return {setting_->rule().nodes, masses_};
  }
  const auto nodes = static_cast<std::size_t>(refinement * static_cast<double>(setting_->nodes()));
  const Basis& basis = setting_->basis();
  Rule split = basis.with_background(basis.rule(nodes, in_frame(surfaces, frame_)));
  normalise(split, basis.exponent(theta_, split.nodes), split.weights);
  return split;
}

Rule TensorMember::quadrature(const Surfaces& surfaces, double refinement) const {
  if (is_identity(setting_->chart())) {
    Rule law = rule(surfaces, refinement);
    law.nodes = frame_.to_chart(law.nodes);
    return law;
  }
  const Program state(setting_->chart().state);
  const Surfaces in_chart = [&](const Matrix& y, Matrix& values) {
    Matrix x;
    state.evaluate(0.0, y, x);
    surfaces(x, values);
  };
  Rule law = rule(surfaces ? in_chart : Surfaces{}, refinement);
  law.nodes = states(law.nodes);
  return law;
}

Matrix TensorMember::states(const Matrix& z) const {
  Matrix x;
  Program(setting_->chart().state).evaluate(0.0, frame_.to_chart(z), x);
  return x;
}

Matrix TensorMember::coordinates(const Matrix& points) const {
  const Chart& chart = setting_->chart();
  Matrix y = points;
  for (std::size_t i = 0; i < y.rows(); ++i) {
    const AxisMap& map = chart.maps[i];
    for (double& value : y.row(i)) {
      value = map.coordinate(value);
      if (map.kind == AxisMap::Kind::periodic) {
        value = frame_.origin[i] + std::remainder(value - frame_.origin[i], map.scale);
      } else if (value < chart.domain[i].lower.at || value > chart.domain[i].upper.at) {
        value = std::numeric_limits<double>::quiet_NaN();
      }
    }
  }
  return y;
}

namespace {

/// Frame coordinates. Rounding does not push a point on a wall out of the box.
Matrix place(const Matrix& y, const MovingFrame& frame, const Basis& basis) {
  Matrix z = frame.from_chart(y);
  for (std::size_t i = 0; i < z.rows(); ++i) {
    const auto& [span, lower, upper] = basis.axes[i];
    for (double& value : z.row(i)) {
      if (!lower.is_open && value < lower.at) value = lower.at;
      if (!upper.is_open && value > upper.at) value = upper.at;
    }
  }
  return z;
}

}  // namespace

std::vector<double> TensorMember::log_density(const Matrix& points) const {
  const Basis& basis = setting_->basis();
  const Matrix y = coordinates(points);
  const Matrix z = place(y, frame_, basis);
  std::vector<double> logs = basis.exponent(theta_, z);
  const double shift = std::log(mass_) - std::log(frame_.volume()) - log_normaliser();
  for (std::size_t n = 0; n < logs.size(); ++n) {
    logs[n] = basis.contains(z, n) ? logs[n] + shift : -std::numeric_limits<double>::infinity();
  }
  for (std::size_t i = 0; i < y.rows(); ++i) {
    const AxisMap& map = setting_->chart().maps[i];
    if (map.kind == AxisMap::Kind::identity && !basis.axes[i].has_background()) continue;
    for (std::size_t n = 0; n < logs.size(); ++n) {
      if (basis.contains(z, n))
        logs[n] += std::log(basis.axes[i].background(z(i, n)) / map.slope(y(i, n)));
    }
  }
  return logs;
}

Matrix TensorMember::log_slopes(const Matrix& z) const {
  const Basis& basis = setting_->basis();
  Matrix slopes = basis.exponent_slopes(theta_, z);
  for (std::size_t i = 0; i < z.rows(); ++i) {
    for (std::size_t n = 0; n < z.columns(); ++n) {
      slopes(i, n) += basis.axes[i].log_background_slope(z(i, n));
    }
  }
  return slopes;
}

// p(x) is the density of z over dx/dz.
Matrix TensorMember::log_gradient(const Matrix& points) const {
  const Matrix y = coordinates(points);
  const Matrix z = place(y, frame_, setting_->basis());
  const Matrix slopes = log_slopes(z);
  const Square back = frame_.inverse();
  Matrix gradient(z.rows(), z.columns());
  for (std::size_t n = 0; n < z.columns(); ++n) {
    if (!setting_->basis().contains(z, n)) continue;
    for (std::size_t i = 0; i < z.rows(); ++i) {
      const AxisMap& map = setting_->chart().maps[i];
      double sum = -map.log_slope_rate(y(i, n));
      for (std::size_t j = 0; j < z.rows(); ++j) sum += slopes(j, n) * back[j][i];
      gradient(i, n) = sum / map.slope(y(i, n));
    }
  }
  return gradient;
}

std::vector<double> TensorMember::score(const MemberRates& rates, const Matrix& points) const {
  const Basis& basis = setting_->basis();
  const Matrix z = place(coordinates(points), frame_, basis);
  const Matrix slopes = log_slopes(z);
  std::vector<double> scores = basis.combination(rates.theta, z);
  for (std::size_t n = 0; n < scores.size(); ++n) {
    scores[n] += rates.level;
    for (std::size_t i = 0; i < z.rows(); ++i) {
      double velocity = rates.shift[i];
      for (std::size_t j = 0; j < z.rows(); ++j) velocity += rates.stretch[i][j] * z(j, n);
      scores[n] -= rates.stretch[i][i] + (velocity == 0.0 ? 0.0 : velocity * slopes(i, n));
    }
    if (!basis.contains(z, n)) scores[n] = 0.0;
  }
  return scores;
}

void TensorMember::statistics(const Matrix& points, Matrix& values) const {
  const Basis& basis = setting_->basis();
  const Matrix z = place(coordinates(points), frame_, basis);
  values = basis.values(z);
  for (std::size_t n = 0; n < z.columns(); ++n) {
    if (basis.contains(z, n)) continue;
    for (std::size_t k = 0; k < values.rows(); ++k) values(k, n) = 0.0;
  }
}

std::unique_ptr<Density> TensorMember::best_fit(double mass,
                                                std::span<const double> integrals) const {
  const TensorFamily& family = setting_->family();
  const VectorXd best = family.to_basis(
      family.polish(as_vector(integrals) / mass, family.from_basis(as_vector(theta_))));
  return std::make_unique<TensorMember>(setting_, frame_, std::vector(best.begin(), best.end()),
                                        mass);
}

}  // namespace fisherflow
