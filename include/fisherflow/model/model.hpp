#pragma once

#include <cstddef>
#include <limits>
#include <span>
#include <string>
#include <vector>

#include "fisherflow/core/matrix.hpp"
#include "fisherflow/formula/expr.hpp"

namespace fisherflow {

/// A user's formula and where it stands, as in "case.toml:7: model.drift[1]".
struct Formula {
  Expr expr;
  std::string place{};
};

enum class Boundary {
  open,        ///< No bound.
  reflecting,  ///< No probability flows through.
  absorbing,
  periodic
};

/// One end of a state's range.
///
/// At distance s from it, the state's squared noise goes as s^noise_power. So 0 marks a real wall,
/// 1 a square-root edge such as Heston's, and 2 or more an edge that is never reached, such as that
/// of geometric Brownian motion.
struct Side {
  double at = 0.0;
  Boundary boundary = Boundary::open;
  double noise_power = 0.0;

  /// For a reflecting side with noise_power < 2, the density goes as s^(shape - 1): shape is 1 at a
  /// wall, and Feller's ratio at a square-root edge. It is taken at the initial mean.
  double shape = 1.0;

  [[nodiscard]] bool is_wall() const {
    return (boundary == Boundary::reflecting || boundary == Boundary::absorbing) &&
           noise_power == 0.0;
  }
};

struct Range {
  Side lower{-std::numeric_limits<double>::infinity()};
  Side upper{std::numeric_limits<double>::infinity()};

  [[nodiscard]] bool is_periodic() const { return lower.boundary == Boundary::periodic; }
};

/// The mean and covariance of a law, or of a part of one.
struct Moments {
  std::vector<double> mean;
  Matrix covariance;
};

struct InitialLaw {
  enum class Kind { point, gaussian, density };
  Kind kind = Kind::point;

  /// Of the whole law. The covariance of a point is zero.
  Moments moments{};

  /// For all but a point: the density, with integral 1 over the domain. A Gaussian that reaches
  /// past a bound has kind `density`: it is cut there, or wrapped around a periodic state.
  Expr density{};

  /// For all but a point, in up to three dimensions: for each state, the ends of panels that hold
  /// all the mass and on which `initial_rule` resolves the density.
  std::vector<std::vector<double>> panels{};

  /// For a density: the mass in each of those panels.
  std::vector<std::vector<double>> panel_masses{};

  /// Each separate bump of the law; one, for a point or a Gaussian.
  std::vector<Moments> bumps{};
};

/// The Ito equation dX = drift dt + noise dW with independent Brownian motions, and its start.
/// Every method reads this one description. State i is variable i, and parameters are bound.
struct Model {
  std::vector<std::string> state;
  std::vector<Expr> drift;
  ExprMatrix noise;      ///< A row for each state. Correlation is folded in.
  ExprMatrix diffusion;  ///< a = noise noise^T.
  Expr killing;          ///< The rate at which mass is removed; zero unless an application sets it.
  std::vector<Range> domain;  ///< With the edges that the noise implies, given or not.
  InitialLaw initial;
  double start = 0.0;

  /// The increasing times, inside the horizon, at which a coefficient has a jump or a kink.
  std::vector<double> breaks;

  /// The coefficients as typed, for messages.
  std::vector<Formula> sources;

  /// Empty, or a clause for the message of any failure: that a tail of the start lies beyond an
  /// edge, and how to cut it off.
  std::string stray_tail{};

  [[nodiscard]] std::size_t dimension() const { return state.size(); }
  [[nodiscard]] bool depends_on_time() const;
  [[nodiscard]] bool absorbs() const;

  /// For a method that has met a coefficient that is not finite where there is mass.
  /// @throws InputError naming the formula to blame, the point and the time.
  [[noreturn]] void reject_coefficients_at(double t, std::span<const double> point) const;
};

/// Formulas whose zeros hold every jump and kink that the coefficients have in space.
[[nodiscard]] std::vector<Expr> jump_surfaces(const Model& model);

}  // namespace fisherflow
