#pragma once

#include <cstddef>
#include <vector>

#include "fisherflow/model/model.hpp"

namespace fisherflow {

/// An increasing map x(y) for one state, which sends each edge where the noise vanishes to
/// infinity, or makes it a square-root edge. Walls stay walls.
struct AxisMap {
  enum class Kind {
    identity,     ///< x = y
    exponential,  ///< x = origin + scale exp(s y), where s is the sign of `scale`
    softplus,     ///< x = origin + scale log(1 + exp(s y))^power
    logistic,     ///< x = origin + scale / (1 + exp(-y))
    periodic,     ///< x = origin + mod(y - origin, scale)
    power         ///< x = origin + scale (s y)^power, for s y >= 0
  };
  Kind kind = Kind::identity;
  double origin = 0.0;
  double scale = 1.0;
  double power = 1.0;

  [[nodiscard]] Expr state(const Expr& y) const;

  /// y, which is not finite on or beyond an edge.
  [[nodiscard]] double coordinate(double x) const;

  /// dx/dy.
  [[nodiscard]] double slope(double y) const;

  /// The derivative of log(dx/dy).
  [[nodiscard]] double log_slope_rate(double y) const;
};

/// A model in coordinates y in which each end of a state's range is open, a wall, periodic,
/// or a square-root edge.
struct Chart {
  std::vector<AxisMap> maps;
  std::vector<Range> domain;  ///< In y.
  std::vector<Expr> state;    ///< The user's states as formulas in y.

  // The equation of y, by Ito's formula.
  std::vector<Expr> drift;
  ExprMatrix diffusion;
  Expr killing;
};

/// Whether the noise vanishes on this side, and yet paths reach it.
[[nodiscard]] bool is_reached(const Side& side);

/// What to do with an edge where the noise vanishes, if paths reach it or start on it. One that is
/// kept becomes a square-root edge: a side of the chart's domain with `noise_power` 1.
enum class ReachedEdges {
  refuse,
  keep,
  keep_crowded  ///< Also keeps a square-root edge that paths only just fail to reach.
};

/// @param horizon  how long the model is to run; may be infinite
/// @throws InputError for an edge that is refused, or cannot be kept.
[[nodiscard]] Chart make_chart(const Model& model, double horizon,
                               ReachedEdges edges = ReachedEdges::refuse);

}  // namespace fisherflow
