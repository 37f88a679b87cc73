#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "filter/moment/prediction/transition.hpp"
#include "filter/pace.hpp"
#include "fisherflow/formula/program.hpp"
#include "formula/point_program.hpp"

namespace fisherflow {

/// The mean of some functions of a Gaussian state, and how they vary about it.
struct Regression {
  std::vector<double> mean;
  Matrix with_state;  ///< Covariances: a row for each function and a column for each state.
};

/// Approximates moments of formulas under a Gaussian: by their tangents at its mean, or by the
/// unscented transform on 2d + 1 points.
class Linearisation {
 public:
  /// `regress` covers the `functions`. Of the `others` it finds only the means, which follow
  /// theirs.
  /// @param periods  empty, or that of each function, with 0 for none
  Linearisation(const Model& model, bool unscented, const std::vector<Expr>& functions,
                const std::vector<Expr>& others, std::vector<double> periods = {});

  [[nodiscard]] const Regression& regress(double t, const Moments& gaussian);

  [[nodiscard]] bool has_bounds() const { return has_bounds_; }

  /// After `regress`: a factor of the joint covariance, with a row for each function and then for
  /// each state. It has `spare` further columns of zeros.
  [[nodiscard]] Matrix joint_factor(const Moments& gaussian, std::size_t spare) const;

 private:
  /// Of a function, at the mean.
  [[nodiscard]] double slope(std::size_t function, std::size_t state) const;
  void place_points(const Moments& gaussian);
  void centre_values();
  [[nodiscard]] const Regression& follow_tangents(const Moments& gaussian);

  std::vector<Range> domain_;  ///< With periodic states left open.
  bool unscented_;
  std::size_t functions_;
  std::size_t outputs_;
  std::vector<double> periods_;
  Program program_;
  bool has_bounds_ = false;
  double reach_ = 0.0;  ///< Of the sigma points, in standard deviations.
  std::vector<double> weights_;
  Matrix root_;
  Matrix offsets_;  ///< Of the points from the mean.
  Matrix points_;   ///< The mean is the last.
  Matrix values_;
  Regression result_;
};

/// Integrates the equations of a Gaussian's mean and covariance:
///
///     dm/dt = E f,      dP/dt = cov(f, X) + cov(X, f) + E a.
class GaussianFlow {
 public:
  GaussianFlow(const Problem& problem, bool unscented);
  GaussianFlow(const GaussianFlow&) = delete;
  GaussianFlow& operator=(const GaussianFlow&) = delete;
  ~GaussianFlow() = default;

  /// @param slope  if not null, is multiplied by the flow's Jacobian
  /// @throws NumericalError if the moments do not stay finite.
  void advance(Moments& gaussian, double from, double to, Matrix* slope = nullptr);

 private:
  using Vector = std::vector<double>;

  void rate(double t, std::span<const double> y, std::span<double> change);
  void allowances(std::span<const double> y, std::span<double> allowed) const;
  void advance_exactly(Moments& gaussian, double from, double to, Matrix* slope);
  void cross(double from, double to);
  void cross_stiffly(double from, double to);

  std::size_t states_;
  double tolerance_;
  Timeline timeline_;
  Linearisation plain_;
  Linearisation with_jacobian_;

  /// The same rates, without the slope and with it, several times as fast. Only for a few unbounded
  /// states.
  std::vector<PointProgram> rates_;

  // A linear model of a few states, free of time, has its transitions in closed form.
  std::optional<moment::Dynamics> dynamics_;
  std::optional<moment::LinearFlow> linear_;

  Moments trial_;
  double earliest_ = 0.0;  ///< Coefficients are read inside a span, as they may jump at its ends.
  double latest_ = 0.0;
  Vector y_;  ///< The mean, the covariance, and perhaps the slope.
  Vector next_;
  Vector error_;
  Vector allowed_;
};

}  // namespace fisherflow
