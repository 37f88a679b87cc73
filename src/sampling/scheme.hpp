#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "fisherflow/formula/program.hpp"
#include "fisherflow/sampling/paths.hpp"

namespace fisherflow {

/// The Jacobian of the drift, row-major.
[[nodiscard]] std::vector<Expr> drift_jacobian(const Model& model);

/// The drift, the noise by rows, and the killing rate.
[[nodiscard]] std::vector<Expr> coefficients_of(const Model& model);

/// A step of weak order 2 that knows nothing of boundaries. With b_j the noise's column j,
/// L_j = b_j . grad, and L the generator:
///
///     X' = X + h (f(X) + f(X'))/2 + sum (b_j + h L b_j / 2) dW_j + sum L_j b_k I_jk
///
/// An explicit step puts a predictor in the place of X' on the right. A split step is for noise
/// that does not depend on the state: it adds all of that between two half steps of the drift
/// alone.
class Scheme {
 public:
  explicit Scheme(const Model& model);

  /// Independent Brownian increments that a step takes: one for each column of the noise, and as
  /// many again, which stand in for Levy's areas, if the columns do not commute.
  [[nodiscard]] std::size_t channels() const { return channels_; }

  /// A path for which an implicit step does not converge gets NaN.
  void advance(const Step& step, const Matrix& state, const Matrix& increments, Matrix& next);

  /// At the start of the last step.
  [[nodiscard]] const Matrix& drift() const { return drift_at_start_; }

 private:
  /// b_j of one state: a constant, or an output of `coefficients_` that is followed by L b_j.
  struct SingleTerm {
    std::size_t state;
    std::size_t j;
    std::optional<double> constant;
    std::size_t output;
  };

  /// L_j b_k of one state, which is an output of `coefficients_`.
  struct DoubleTerm {
    std::size_t state;
    std::size_t j;
    std::size_t k;
    std::size_t output;
    bool commutes;
  };

  void advance_by_splitting(const Step& step, const Matrix& state, const Matrix& increments,
                            Matrix& next);
  void follow_drift(double t, double h, const Matrix& from, Matrix& to);
  void add_single_terms(double h, const Matrix& increments, Matrix& sum) const;
  void add_double_terms(double h, const Matrix& increments, Matrix& sum) const;
  void evaluate_drift_at_end(const Step& step, const Matrix& next);
  void solve_implicitly(const Step& step, const Matrix& state, Matrix& next);

  std::vector<Range> domain_;
  bool bounded_;
  std::size_t columns_;
  std::size_t channels_;
  std::vector<SingleTerm> single_terms_;
  std::vector<DoubleTerm> double_terms_;
  Program drift_;
  Program jacobian_;
  Program coefficients_;
  bool linear_ = true;

  Matrix drift_at_start_;
  Matrix drift_at_end_;
  Matrix values_;
  Matrix stage_;
  Matrix halfway_;
  Matrix factors_;
  Matrix euler_;
  Matrix correction_;
};

}  // namespace fisherflow
