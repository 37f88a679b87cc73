#pragma once

#include "filter/moment/posterior.hpp"

namespace fisherflow::moment {

/// Integrates a posterior over all coordinates but one, on nodes that follow the regression of the
/// others on that one.
class SliceRule {
 public:
  /// For two or more states.
  explicit SliceRule(std::size_t states);

  /// The density of coordinate `kept` of y, at each of `places`.
  [[nodiscard]] std::vector<double> density(const NodePosterior& posterior, std::size_t kept,
                                            std::span<const double> places);

 private:
  std::size_t states_;
  NodeLadder ladder_;  ///< Of the other coordinates.
  Rows offsets_;
  Rows points_;  ///< The coordinates, then the logarithm of the density.
};

}  // namespace fisherflow::moment
