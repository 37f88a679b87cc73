#pragma once

#include "filter/moment/prediction/dynamics.hpp"

namespace fisherflow::moment {

/// The equation in the coordinates w in which nodes are moved. They are those of the chart, except
/// beside an edge where the noise goes as a root. The chart makes the coefficients explode there,
/// so such a state moves as itself.
struct Motion {
  Motion(const Model& model, const Chart& chart);

  bool differs = false;  ///< From the chart.
  std::vector<Expr> from_chart;
  std::vector<Expr> to_chart;  ///< It mirrors a point that has stepped over an edge.

  ExprMatrix diffusion;
  std::size_t noises = 0;     ///< The Brownian motions that act.
  bool noise_varies = false;  ///< With w.
  ExprMatrix fields;          ///< Of each of those, if the noise varies.
  bool fields_commute = true;
  std::vector<Expr> drift;  ///< Stratonovich's.
};

}  // namespace fisherflow::moment
