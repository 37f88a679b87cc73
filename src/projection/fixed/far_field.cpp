#include "projection/fixed/far_field.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "family/tensor/fixed_statistics.hpp"

namespace fisherflow {
namespace {

// Probes lie from the box's reach to 1e9 times as far, ever more sparsely.
constexpr std::size_t probes_per_ray = 40;
constexpr double last_decade = 9.0;

/// How well the parameters of orthonormal statistics are known, with a wide margin. Without it a
/// Gaussian, whose leading coefficient is zero, would leave a quartic family by rounding.
constexpr double theta_error = 1e-6;

constexpr double least_seen_mass = 1e-9;

/// Evenly spread, and along the states' own axes, where a term such as x^2 y^2 vanishes.
std::vector<Pair> directions(const MovingFrame& frame, std::size_t dimension) {
  if (dimension == 1) return {{-1.0, 0.0}, {1.0, 0.0}};
  constexpr int spokes = 48;
  std::vector<Pair> all;
  for (int k = 0; k < spokes; ++k) {
    const double angle = 2.0 * std::numbers::pi * (k + 0.5) / spokes;
    all.push_back({std::cos(angle), std::sin(angle)});
  }
  const Square back = frame.inverse();
  for (std::size_t j = 0; j < 2; ++j) {
    const double length = std::hypot(back[0][j], back[1][j]);
    for (const double sign : {-1.0, 1.0}) {
      all.push_back({sign * back[0][j] / length, sign * back[1][j] / length});
    }
  }
  return all;
}

/// Stops just inside the domain, and where the statistics are known.
double confined(double z, const Basis& basis, const Chart& chart, const MovingFrame& frame,
                std::size_t i) {
  constexpr double inside = 0.999;
  const BasisAxis& axis = basis.axes[i];
  const bool may_leave = basis.fixed->family().limits.empty();
  const auto bound = [&](const BasisEnd& end, const Side& side) {
    return inside *
           (end.is_open && may_leave ? (side.at - frame.origin[i]) / frame.matrix[i][i] : end.at);
  };
  return std::clamp(z, bound(axis.lower, chart.domain[i].lower),
                    bound(axis.upper, chart.domain[i].upper));
}

}  // namespace

FarField::FarField(const TensorFamily& family, const Chart& chart, const MovingFrame& frame) {
  const Basis& basis = family.basis();
  const std::size_t d = basis.dimension();
  const std::vector<Pair> rays = directions(frame, d);
  Matrix z(d, rays.size() * probes_per_ray);
  for (std::size_t n = 0; n < z.columns(); ++n) {
    const double way = static_cast<double>(n % probes_per_ray) / (probes_per_ray - 1.0);
    const double radius = basis.reach * std::pow(10.0, last_decade * way * way);
    for (std::size_t i = 0; i < d; ++i) {
      z(i, n) = confined(radius * rays[n / probes_per_ray][i], basis, chart, frame, i);
    }
  }
  const Nodes& nodes = family.nodes();
  const MatrixXd values = family.mixed(basis.values(z));
  const VectorXd centre = nodes.values() * nodes.weights / nodes.weights.sum();
  const std::vector<double> offsets = basis.exponent(std::vector(basis.size(), 0.0), z);
  std::vector<Eigen::Index> kept;
  std::vector<double> levels;
  for (std::size_t n = 0; n < z.columns(); ++n) {
    double level = offsets[n] + std::log(basis.background(z, n));
    for (std::size_t i = 0; i < d; ++i) level += std::log1p(std::abs(z(i, n)));
    if (!basis.contains(z, n) && std::isfinite(level + values.col(n).squaredNorm())) {
      kept.push_back(static_cast<Eigen::Index>(n));
      levels.push_back(level);
    }
    const bool is_new_end =
        !kept.empty() && (ray_ends_.empty() || ray_ends_.back() < std::ssize(kept));
    if ((n + 1) % probes_per_ray == 0 && is_new_end) ray_ends_.push_back(std::ssize(kept));
  }
  values_ = values(Eigen::indexing::all, kept);
  levels_ = as_vector(levels);
  slack_ = theta_error * (values_.colwise() - centre).cwiseAbs().colwise().sum();
}

bool FarField::turns_upward(const VectorXd& theta, double log_normaliser) const {
  const VectorXd logs = values_.transpose() * theta + levels_ - slack_;
  const double seen = log_normaliser + std::log(least_seen_mass);
  Eigen::Index first = 0;
  for (const Eigen::Index end : ray_ends_) {
    for (Eigen::Index n = first + 1; n < end; ++n) {
      if (logs[n] > seen && logs[n] > logs[n - 1]) return true;
    }
    first = end;
  }
  return false;
}

// Rosenblatt's perceptron seeks a direction (theta, tau) with tau > 0 that has a negative product
// with the growth of (statistics, level) over the last steps of each ray.
bool FarField::can_fall_off() const {
  constexpr int most_steps = 20'000;
  constexpr double margin = 1e-4;
  constexpr Eigen::Index last_steps = 12;  // Enough for a bounded wave to go both up and down.
  const Eigen::Index size = values_.rows();
  MatrixXd growths = MatrixXd::Zero(size + 1, last_steps * std::ssize(ray_ends_) + 1);
  growths.row(size).setConstant(-1.0);
  Eigen::Index filled = 0;
  Eigen::Index first = 0;
  for (const Eigen::Index end : ray_ends_) {
    for (Eigen::Index n = std::max((first + end) / 2, end - last_steps); n < end; ++n) {
      if (n == first || levels_[n] == levels_[n - 1]) continue;
      growths.col(filled) << values_.col(n) - values_.col(n - 1), levels_[n] - levels_[n - 1];
      growths.col(filled++).stableNormalize();
    }
    first = end;
  }
  VectorXd direction = VectorXd::Unit(size + 1, size);
  for (int step = 0; step < most_steps; ++step) {
    Eigen::Index worst = 0;
    if ((growths.transpose() * direction).maxCoeff(&worst) < -margin * direction.norm())
      return true;
    direction -= growths.col(worst);
  }
  return false;
}

}  // namespace fisherflow
