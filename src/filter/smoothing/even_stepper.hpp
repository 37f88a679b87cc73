#pragma once

#include <vector>

#include "fisherflow/sampling/stepper.hpp"

namespace fisherflow {

/// A `Stepper` for the nodes of a quadrature rule, which are too few to average random numbers out.
/// At a wall that a state meets with a constant noise of its own, it draws none: it mirrors a path,
/// or weighs it by the chance that a Brownian bridge stays inside. At a reflecting square-root
/// edge, a function of the later state is smooth, so only the moments of a step count: it may end
/// beyond the edge.
class EvenStepper {
 public:
  explicit EvenStepper(const Model& model);

  [[nodiscard]] std::size_t channels() const { return stepper_.channels(); }

  /// Moves the `points`, and adds the logarithm of each one's chance to survive to `logs`.
  void advance(const Step& step, const Matrix& increments, Matrix& points, std::span<double> logs);

 private:
  std::vector<Range> domain_;      ///< Without those edges.
  std::vector<double> variances_;  ///< The rate of each state whose walls are taken here; else 0.
  Model rest_;                     ///< The model without those walls and edges.
  Stepper stepper_;
  std::uint64_t draws_ = 0;
};

}  // namespace fisherflow
