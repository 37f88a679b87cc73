#pragma once

#include <cstddef>
#include <vector>

#include "family/tensor/family.hpp"
#include "family/tensor/moving_frame.hpp"
#include "fisherflow/model/chart.hpp"

namespace fisherflow {

/// A fixed family's statistics on rays that run from its box to the ends of the domain. On the box
/// any theta gives a density; these rays show whether it gives one on the whole domain.
class FarField {
 public:
  FarField(const TensorFamily& family, const Chart& chart, const MovingFrame& frame);

  /// Whether the mass grows outward somewhere beyond the box, to more than rounding explains.
  [[nodiscard]] bool turns_upward(const VectorXd& theta, double log_normaliser) const;

  /// Whether some theta makes the density fall off at the far end of every ray. If not, the family
  /// is empty, or has members only where some of its parameters are zero.
  [[nodiscard]] bool can_fall_off() const;

 private:
  MatrixXd values_;  ///< A column for each probe. Those of a ray follow each other, outward.
  VectorXd levels_;  ///< The log of the background times the volume that a probe stands for.
  VectorXd slack_;   ///< The error of the exponent, given that of theta.
  std::vector<Eigen::Index> ray_ends_;
};

}  // namespace fisherflow
