// A parametric family in coordinates u that make each parameter unbounded.
#pragma once

#include "fisherflow/core/errors.hpp"
#include "fisherflow/geometry/parametric.hpp"
#include "numerics/dense.hpp"

namespace fisherflow {

inline std::span<const double> view(const VectorXd& vector) {
  return {vector.data(), static_cast<std::size_t>(vector.size())};
}

inline bool keeps_speed(Connection connection) {
  return connection.is_finsler || connection.alpha == 0.0;
}

/// The family at one point, given by its shift in u from the start.
class Place {
 public:
  Place(const ParametricFamily& family, const VectorXd& origin, const VectorXd& shift)
      : family_(family), theta_(shift.size()), slope_(shift.size()), bend_(shift.size()) {
    for (Eigen::Index k = 0; k < shift.size(); ++k) {
      const auto [value, slope, bend] = family.formula().ranges[k].at(origin[k] + shift[k]);
      theta_[k] = value;
      slope_[k] = slope;
      bend_[k] = bend;
    }
    if (!family.contains(view(theta_))) throw NumericalError("a point lies outside the family");
  }

  [[nodiscard]] const VectorXd& theta() const { return theta_; }
  [[nodiscard]] const VectorXd& slope() const { return slope_; }

  [[nodiscard]] VectorXd acceleration(const VectorXd& velocity, Connection connection) {
    const VectorXd result = sprayed(spray_, velocity, connection);
    return (result.array() - bend_.array() * velocity.array().square()) / slope_.array();
  }

  /// The rate at which the logarithm of the geodesic's Fisher speed grows.
  [[nodiscard]] double quickening(const VectorXd& velocity, Connection connection) {
    if (keeps_speed(connection) || velocity.isZero(0.0)) return 0.0;
    const VectorXd push =
        sprayed(spray_, velocity, connection) - sprayed(metric_spray_, velocity, {});
    const VectorXd v = slope_.cwiseProduct(velocity);
    return family_.inner(view(theta_), view(push), view(v)) /
           family_.inner(view(theta_), view(v), view(v));
  }

  /// Of the same path, when it is run at constant speed.
  [[nodiscard]] VectorXd steady_acceleration(const VectorXd& velocity, Connection connection) {
    return acceleration(velocity, connection) - quickening(velocity, connection) * velocity;
  }

  [[nodiscard]] double speed(const VectorXd& velocity, Connection connection) const {
    return family_.speed(view(theta_), view(slope_.cwiseProduct(velocity)), connection);
  }

  /// The change of each u that has unit Fisher length, or 1 if that is less and u is a logarithm.
  [[nodiscard]] VectorXd units() const {
    const Matrix g = family_.metric(view(theta_));
    VectorXd result(theta_.size());
    for (Eigen::Index k = 0; k < result.size(); ++k) {
      result[k] =
          std::min(1.0 / (slope_[k] * std::sqrt(g(k, k))), bend_[k] == 0.0 ? INFINITY : 1.0);
    }
    return result;
  }

 private:
  /// The acceleration of the parameters themselves. `spray` is made when it is first needed.
  [[nodiscard]] VectorXd sprayed(ParametricFamily::Spray& spray, const VectorXd& velocity,
                                 Connection connection) const {
    if (!spray) spray = family_.spray(view(theta_), connection);
    VectorXd result(velocity.size());
    spray(view(slope_.cwiseProduct(velocity)), {result.data(), view(result).size()});
    return result;
  }

  const ParametricFamily& family_;
  VectorXd theta_;
  VectorXd slope_;
  VectorXd bend_;
  ParametricFamily::Spray spray_;
  ParametricFamily::Spray metric_spray_;
};

inline VectorXd coordinates(const ParametricFamily& family, const std::vector<double>& theta) {
  VectorXd u(std::ssize(theta));
  for (Eigen::Index k = 0; k < u.size(); ++k)
    u[k] = family.formula().ranges[k].coordinate(theta[k]);
  return u;
}

}  // namespace fisherflow
