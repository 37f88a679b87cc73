// The frame's part of the equation, which is the whole of it for Gaussians.
#include "projection/lattice/equation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "fisherflow/formula/affine.hpp"
#include "fisherflow/numerics/normal_rules.hpp"

namespace fisherflow {

using Eigen::Index;

FramedEquation::FramedEquation(const FrameVelocity& velocity, const LatticeSetting& setting,
                               Index shapes, double tolerance)
    : velocity_(velocity),
      setting_(setting),
      states_(static_cast<Index>(setting.tamed().states())),
      shapes_(shapes),
      tolerance_(tolerance),
      theta_(as_vector(setting.tamed().standard_normal())),
      theta_rate_(VectorXd::Zero(theta_.size())) {}

// Each row of the frame gives its origin, then its entries up to the diagonal.
std::vector<double> FramedEquation::pack(const AffineFrame& frame, const VectorXd& theta) {
  first_origin_ = frame.origin;
  const VectorXd shape = shape_of(theta);
  std::vector<double> y(shape.begin(), shape.end());
  for (Index i = 0; i < states_; ++i) {
    y.push_back(0.0);
    for (Index j = 0; j <= i; ++j) y.push_back(frame.matrix(i, j));
  }
  y.push_back(0.0);
  return y;
}

AffineFrame FramedEquation::frame(std::span<const double> y) const {
  AffineFrame result{first_origin_, MatrixXd::Zero(states_, states_)};
  for (Index i = 0, k = shapes_; i < states_; ++i) {
    result.origin[i] += y[k++];
    for (Index j = 0; j <= i; ++j) result.matrix(i, j) = y[k++];
  }
  return result;
}

VectorXd FramedEquation::frame_rates(const FrameMotion& motion) const {
  const VectorXd origin = frame_.matrix * motion.shift;
  const MatrixXd matrix = product(frame_.matrix, motion.turn);
  VectorXd rates(states_ * (states_ + 3) / 2);
  for (Index i = 0, k = 0; i < states_; k += i++ + 2) {
    rates[k] = origin[i];
    rates.segment(k + 1, i + 1) = matrix.row(i).head(i + 1);
  }
  return rates;
}

// CVODE bounds the root mean square over all unknowns, in which the frame's few would be lost.
VectorXd FramedEquation::scales(std::span<const double> y, double fraction) const {
  constexpr double rounding = 1e-14;
  const auto size = static_cast<double>(y.size());
  const double share = std::sqrt((size - static_cast<double>(shapes_)) / size);
  const AffineFrame now = frame(y);
  VectorXd result = VectorXd::Constant(std::ssize(y), fraction * share);
  result.head(shapes_) = fraction * (1.0 + as_vector(y).head(shapes_).array().abs());
  for (Index i = 0, k = shapes_; i < states_; k += i++ + 2) {
    const double blur = rounding * (std::abs(now.origin[i]) + now.matrix.row(i).norm());
    result.segment(k, i + 2).setConstant(fraction * share * std::abs(now.matrix(i, i)) + blur);
  }
  return result;
}

bool FramedEquation::rate(double t, std::span<const double> y, std::span<double> result) {
  time_ = t;
  frame_ = frame(y);
  if (!as_vector(y).allFinite() || !(frame_.matrix.diagonal().minCoeff() > 0.0)) return false;
  if (!set_shape(as_vector(y).head(shapes_))) return false;
  velocity_.transport(t, frame_, density(), transport_);
  if (transport_.fault) return false;
  Eigen::Map<VectorXd> rates(result.data(), std::ssize(result));
  rates.head(shapes_) = shape_rate();
  rates.segment(shapes_, rates.size() - shapes_ - 1) = frame_rates(transport_.motion);
  result.back() = -transport_.loss;
  return rates.allFinite();
}

// The frame's few columns are differenced, which costs little as the shape stays the same.
bool FramedEquation::jacobian(double t, std::span<const double> y, std::span<double> result) {
  std::vector<double> centre(y.size());
  if (!rate(t, y, centre)) return false;
  Eigen::Map<MatrixXd> jacobian(result.data(), std::ssize(y), std::ssize(y));
  jacobian.setZero();
  shape_columns(jacobian);
  const VectorXd steps = scales(y, 1e-5);
  for (std::size_t k = shapes_; k + 1 < y.size(); ++k) {
    std::vector<double> moved(y.begin(), y.end());
    moved[k] += steps[k];
    if (!rate(t, moved, result.subspan(k * y.size(), y.size()))) return false;
    jacobian.col(k) = (jacobian.col(k) - as_vector(centre)) / (moved[k] - y[k]);
  }
  return true;
}

OdeSystem FramedEquation::system() {
  return {.rate = [this](double t, auto y, auto result) { return rate(t, y, result); },
          .jacobian = [this](double t, auto y, auto, auto out) { return jacobian(t, y, out); },
          .tolerances =
              [this](auto y, std::span<double> allowed) {
                Eigen::Map<VectorXd>(allowed.data(), std::ssize(allowed)) = scales(y, tolerance_);
              }};
}

Moments FramedEquation::moments() const {
  const NodalDensity now = density();
  return moments_of({now.z, {now.masses.begin(), now.masses.end()}});
}

void FramedEquation::show_to(FarWalls& walls) const {
  if (walls.empty()) return;
  const NodalDensity now = density();
  const double mixings = (time_ - velocity_.model().start) / mixing_time();
  walls.watch(time_, mixings, frame_, shapes_ > 0 ? &now : nullptr);
}

double FramedEquation::mixing_time() const {
  const Matrix centre(static_cast<std::size_t>(states_), 1);
  return 1.0 / velocity_.spread(time_, frame_, centre).trace()[0];
}

namespace {

/// N(0, I) on a rule.
struct StandardNormal {
  explicit StandardNormal(Rule rule)
      : z(std::move(rule.nodes)), masses(as_vector(rule.weights)), slopes(-as_rows(z)) {}

  [[nodiscard]] NodalDensity density() const { return {z, masses, slopes}; }

  Matrix z;
  ArrayXd masses;
  MatrixXd slopes;
};

/// Exact for polynomials of degree 3: a node on either side along each axis.
Rule normal_rule_cubic(std::size_t states) {
  const auto d = static_cast<double>(states);
  Rule rule{Matrix(states, 2 * states), std::vector(2 * states, 0.5 / d)};
  for (std::size_t n = 0; n < 2 * states; ++n)
    rule.nodes(n / 2, n) = n % 2 == 0 ? std::sqrt(d) : -std::sqrt(d);
  return rule;
}

bool is_linear(const Chart& chart) {
  const std::size_t d = chart.maps.size();
  for (std::size_t i = 0; i < d; ++i) {
    if (!is_affine(chart.drift[i], d) ||
        std::ranges::any_of(chart.diffusion[i], &Expr::depends_on_variables))
      return false;
  }
  return chart.killing.is_zero();
}

/// Under a linear model the velocity is affine, so its means need only the cubic rule, and the
/// residual has nothing to find but rounding.
class GaussianEquation final : public FramedEquation {
 public:
  GaussianEquation(const FrameVelocity& velocity, const LatticeSetting& setting)
      : FramedEquation(velocity, setting, 0, tolerance),
        nodes_(is_linear(velocity.chart())
                   ? normal_rule_cubic(setting.tamed().states())
                   : normal_rule_smooth(setting.tamed().states(), most_nodes)),
        scattered_(setting.sobol(is_linear(velocity.chart()) ? rounding_bits : residual_bits)) {}

  [[nodiscard]] Support inspect(const Inspection& /*inspection*/) const override {
    return {INFINITY, 0.5 * static_cast<double>(states_) * std::log(2.0 * std::numbers::pi)};
  }

  [[nodiscard]] VectorXd eta() const override {
    return VectorXd::Unit(theta_.size(), 0) - 2.0 * theta_;
  }

  // The motion is the one that was used, so the residual also sees the error of its rule.
  [[nodiscard]] double residual() const override {
    const ArrayXd defect =
        velocity_.first_order_score(time_, frame_, scattered_.density(), transport_.motion) -
        velocity_.spread(time_, frame_, scattered_.z).trace() + transport_.loss;
    return std::sqrt((scattered_.masses * defect.square()).sum());
  }

 private:
  /// Gaussians are exact for linear models, and cheap, so their steps are held tightly.
  static constexpr double tolerance = 1e-10;
  static constexpr std::size_t most_nodes = 4096;
  static constexpr unsigned residual_bits = 11;
  static constexpr unsigned rounding_bits = 6;

  [[nodiscard]] VectorXd shape_of(const VectorXd& /*theta*/) const override { return {}; }
  [[nodiscard]] bool set_shape(const VectorXd& /*shape*/) override { return true; }
  [[nodiscard]] NodalDensity density() const override { return nodes_.density(); }
  [[nodiscard]] VectorXd shape_rate() override { return {}; }

  StandardNormal nodes_;
  StandardNormal scattered_;
};

}  // namespace

std::unique_ptr<FramedEquation> gaussian_equation(const FrameVelocity& velocity,
                                                  const LatticeSetting& setting) {
  return std::make_unique<GaussianEquation>(velocity, setting);
}

}  // namespace fisherflow
