#pragma once

#include <span>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/grid/coordinate.hpp"
#include "fisherflow/numerics/quadrature.hpp"
#include "grid/planning/scout.hpp"

namespace fisherflow {

/// The moment equations, closed by Gauss-Hermite points. They follow the logarithm of a state that
/// has a logarithmic coordinate, and any other state as it is.
class MomentClosure {
 public:
  /// The mean, then the covariance, of the closure's coordinates.
  using State = std::vector<double>;

  explicit MomentClosure(const Model& model);

  [[nodiscard]] State state_of(const Moments& moments) const;
  void rate(double t, std::span<const double> state, std::span<double> result);
  void jacobian(double t, const State& state, std::span<const double> rate_there,
                std::span<double> result);

  /// What `state` means on the coordinate of axis i.
  [[nodiscard]] Sighting sighting(double t, const State& state, std::size_t i);

 private:
  void evaluate(double t, std::span<const double> state);

  const Model& model_;
  std::size_t d_;
  Rule rule_;
  std::vector<Coordinate> coordinates_;
  Program program_;
  Matrix offsets_;
  Matrix points_;
  Matrix slopes_;
  Matrix bends_;
  Matrix values_;
};

}  // namespace fisherflow
