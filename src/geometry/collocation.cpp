// The collocated curve runs at constant speed, since the time of an alpha-geodesic may pass nearly
// all near its ends. A clock then gives the share of it that each time has covered.
#include "geometry/collocation.hpp"

#include <fmt/format.h>

#include <Eigen/LU>
#include <array>
#include <cmath>
#include <memory>
#include <numbers>
#include <utility>

#include "fisherflow/numerics/adaptive_rule.hpp"
#include "geometry/place.hpp"

namespace fisherflow {
namespace {

using Eigen::Index;

constexpr Index first_degree = 7;
constexpr Index most_degree = 400;
constexpr Index most_unknowns = 2500;

/// Polynomials on [0, 1], by their values at Chebyshev's extreme points.
struct Nodes {
  explicit Nodes(Index degree)
      : times((0.5 * std::numbers::pi * Eigen::ArrayXd::LinSpaced(degree + 1, 0.0, 1.0))
                  .sin()
                  .square()),
        weights(degree + 1),
        slopes(degree + 1, degree + 1) {
    for (Index j = 0; j <= degree; ++j)
      weights[j] = (j % 2 == 0 ? 1.0 : -1.0) / (j % degree == 0 ? 2.0 : 1.0);
    for (Index i = 0; i <= degree; ++i) {
      for (Index j = 0; j <= degree; ++j)
        slopes(j, i) = i == j ? 0.0 : weights[j] / (weights[i] * (times[i] - times[j]));
      slopes(i, i) = -slopes.col(i).sum();
    }
  }

  /// The barycentric weights of the values, for the time t.
  [[nodiscard]] VectorXd at(double t) const {
    const VectorXd terms = weights.array() / (t - times.array() + 1e-200);
    return terms / terms.sum();
  }

  VectorXd times;
  VectorXd weights;
  MatrixXd slopes;  ///< A row of values times this is a row of derivatives.
};

class Collocation {
 public:
  Collocation(const ParametricFamily& family, const Ends& ends, Connection connection)
      : family_(family),
        connection_(connection),
        origin_(coordinates(family, ends.from)),
        target_(coordinates(family, ends.to) - origin_),
        units_(place(0.0 * target_).units().cwiseMin(place(target_).units())),
        curve_(MatrixXd::Zero(target_.size(), first_degree + 1)) {}

  /// Returns the last change of the curve under refinement.
  double join(double tolerance) {
    constexpr double rough = 1e-3;
    constexpr int most_attempts = 300;
    double reached = 0.0;
    double stride = 1.0;
    for (int attempts = 0; reached < 1.0; ++attempts) {
      if (stride < 1e-9 || attempts > most_attempts) {
        throw NumericalError(fmt::format(
            "no geodesic was found: none reaches more than {:.3g}% of the way", 100.0 * reached));
      }
      const MatrixXd kept = curve_;
      const double next = std::min(1.0, reached + stride);
      if (solve(next, rough * rough) && (refine(next, rough * 30.0, rough) < rough * 30.0)) {
        reached = next;
        stride *= 2.0;
      } else {
        nodes_ = Nodes(kept.cols() - 1);
        curve_ = kept;
        stride = (next - reached) / 4.0;
      }
    }
    const double change = change_ < tolerance ? change_ : refine(1.0, tolerance, tolerance / 10.0);
    if (!(change < 1e-5)) throw NumericalError("the geodesic turns too sharply to be resolved");
    return change;
  }

  [[nodiscard]] std::vector<double> theta_at(double share) const {
    const VectorXd theta = place(curve_ * nodes_.at(share)).theta();
    return {theta.begin(), theta.end()};
  }

  /// The geodesic's time for each share of its length, up to a factor: 1 over its speed.
  [[nodiscard]] AdaptiveRule clock() const {
    const MatrixXd velocities = product(curve_, nodes_.slopes);
    VectorXd rates = VectorXd::Zero(curve_.cols());
    for (Index n = 1; n < rates.size(); ++n)
      rates[n] = place(curve_.col(n)).quickening(velocities.col(n), connection_);
    MatrixXd derivative = nodes_.slopes.transpose();
    derivative.row(0) = VectorXd::Unit(rates.size(), 0).transpose();
    const VectorXd log_speeds = solve_general(derivative, rates);
    const auto slowness = [&](double share) {
      return std::exp(log_speeds.minCoeff() - log_speeds.dot(nodes_.at(share)));
    };
    return {AdaptiveRule::pointwise(slowness), view(nodes_.times), 1e-12};
  }

  /// Gauss's rule makes the error of the length the square of the curve's.
  [[nodiscard]] double length() const {
    const Rule rule = gauss_legendre(static_cast<std::size_t>(curve_.cols()));
    const MatrixXd velocities = product(curve_, nodes_.slopes);
    double sum = 0.0;
    for (std::size_t n = 0; n < rule.weights.size(); ++n) {
      const VectorXd mix = nodes_.at((1.0 + rule.nodes(0, n)) / 2.0);
      sum += rule.weights[n] / 2.0 * place(curve_ * mix).speed(velocities * mix, connection_);
    }
    return sum;
  }

 private:
  [[nodiscard]] Place place(const VectorXd& shift) const { return {family_, origin_, shift}; }

  [[nodiscard]] double size_of(const MatrixXd& change) const {
    return (change.array().abs().colwise() /
            (units_.array() + curve_.array().abs().rowwise().maxCoeff()))
        .maxCoeff<Eigen::PropagateNaN>();
  }

  /// Raises the degree until the curve changes by less than `enough`, and returns that change.
  double refine(double share, double enough, double newton_tolerance) {
    change_ = INFINITY;
    while (change_ >= enough) {
      const Index degree = 3 * curve_.cols() / 2;
      if (degree > most_degree || degree * curve_.rows() > most_unknowns) break;
      const Nodes finer(degree);
      MatrixXd guess(curve_.rows(), degree + 1);
      for (Index j = 0; j <= degree; ++j) guess.col(j) = curve_ * nodes_.at(finer.times[j]);
      const MatrixXd coarse = std::exchange(curve_, guess);
      const Nodes coarse_nodes = std::exchange(nodes_, finer);
      if (!solve(share, newton_tolerance)) break;
      change_ = size_of(curve_ - guess);
      if (share < 1.0 && change_ < enough) {  // The next stride can start from the cheaper curve.
        curve_ = coarse;
        nodes_ = coarse_nodes;
      }
    }
    return change_;
  }

  /// The first step, from a curve that ends short of `share` of the way, is a linear prediction.
  bool solve(double share, double tolerance) {
    constexpr int most_steps = 12;
    double last = INFINITY;
    bool is_stale = true;
    try {
      for (int count = 0; count < most_steps; ++count) {
        const MatrixXd residual = linearise(share, is_stale);
        const MatrixXd step =
            (-factors_.solve(residual.reshaped())).eval().reshaped(curve_.rows(), curve_.cols());
        curve_ += step;
        const double size = size_of(step);
        // What is left is about the size of the next step.
        if (size < tolerance || (count > 1 && size * size < 0.1 * tolerance * last)) return true;
        if (count > 1 && size < 1e-7 && size > 0.5 * last) return true;  // Rounding allows no more.
        if (!(size < last) && count > 1) return false;
        is_stale = size > 0.03;
        last = size;
      }
    } catch (const NumericalError&) {  // A shorter stride may stay inside the family.
    }
    return false;
  }

  /// The residual of the equation at the inner nodes, and of the two ends.
  MatrixXd linearise(double share, bool with_jacobian) {
    const Index size = curve_.rows();
    const Index last = curve_.cols() - 1;
    const MatrixXd velocities = product(curve_, nodes_.slopes);
    MatrixXd residual = product(velocities, nodes_.slopes);
    residual.col(0) = curve_.col(0);
    residual.col(last) = curve_.col(last) - share * target_;
    MatrixXd jacobian;
    MatrixXd bends;
    if (with_jacobian) {
      jacobian.setIdentity(curve_.size(), curve_.size());
      bends = product(nodes_.slopes, nodes_.slopes);
    }
    const VectorXd nudges =
        (1e-6 * units_).cwiseMax(1e-11 * (origin_.cwiseAbs() + target_.cwiseAbs()));
    MatrixXd by_place = MatrixXd::Zero(size, size);
    MatrixXd by_velocity = MatrixXd::Zero(size, size);
    for (Index n = 1; n < last; ++n) {
      Place here = place(curve_.col(n));
      const VectorXd velocity = velocities.col(n);
      const VectorXd acceleration = here.steady_acceleration(velocity, connection_);
      residual.col(n) -= acceleration;
      if (!with_jacobian) continue;
      // A large second derivative would spoil one-sided differences in the velocity.
      for (Index k = 0; k < size && !curve_.isZero(0.0); ++k) {
        const VectorXd nudge = nudges[k] * VectorXd::Unit(size, k);
        by_velocity.col(k) = (here.steady_acceleration(velocity + nudge, connection_) -
                              here.steady_acceleration(velocity - nudge, connection_)) /
                             (2.0 * nudges[k]);
      }
      for (Index k = 0; k < size && !curve_.isZero(0.0); ++k) {
        Place beside = place(curve_.col(n) + nudges[k] * VectorXd::Unit(size, k));
        by_place.col(k) =
            (beside.steady_acceleration(velocity, connection_) - acceleration) / nudges[k];
      }
      for (Index m = 0; m <= last; ++m) {
        auto block = jacobian.block(n * size, m * size, size, size);
        block = -nodes_.slopes(m, n) * by_velocity;
        block.diagonal().array() += bends(m, n);
        if (m == n) block -= by_place;
      }
    }
    if (with_jacobian) factors_.compute(jacobian);
    return residual;
  }

  const ParametricFamily& family_;
  Connection connection_;
  VectorXd origin_;
  VectorXd target_;
  VectorXd units_;
  Nodes nodes_{first_degree};
  MatrixXd curve_;  ///< A column for each node.
  Eigen::PartialPivLU<MatrixXd> factors_;
  double change_ = INFINITY;
};

}  // namespace

CollocatedGeodesic collocate(const ParametricFamily& family, const Ends& ends,
                             Connection connection, double tolerance, bool needs_points) {
  const auto curve = std::make_shared<Collocation>(family, ends, connection);
  const double change = curve->join(connection.is_finsler ? std::max(tolerance, 1e-7) : tolerance);
  std::optional<AdaptiveRule> clock;
  if (!keeps_speed(connection) && needs_points) clock = curve->clock();
  const auto at = [curve, clock](double t) {
    return curve->theta_at(clock ? clock->quantile(t) : t);
  };
  return {{curve->length(), at}, change};
}

}  // namespace fisherflow
