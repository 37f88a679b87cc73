#pragma once

#include <vector>

#include "filter/moment/limits.hpp"
#include "filter/moment/member/statistics.hpp"

namespace fisherflow::moment {

/// Follows a member of the family through a sequence of nearby means. Each fit minimises
///
///     psi(theta) - theta . eta + epsilon (theta - anchor)^T P (theta - anchor) / 2
///
/// by damped Newton steps, where the anchor is the member before. The penalty only holds back the
/// directions that change nothing but the far tails. The inverse Hessian is kept while it serves.
class MemberFit {
 public:
  /// @param tolerance  of the predictor; a fit errs by much less
  MemberFit(const Statistics& statistics, double tolerance);

  /// `theta` is padded.
  void assign(const double* theta);
  void reset() { assign(statistics_.gaussian()); }

  [[nodiscard]] const double* theta() const { return vectors_[current]; }
  [[nodiscard]] double* target() { return vectors_[eta]; }

  /// Fits the means in `target()` on one level, and leaves the member's density in `density`.
  /// Returns whether that converged. If not, the member is the best that was reached.
  bool fit(std::size_t level, NodeDensity& density);

  /// Whether the last fit took only full steps.
  [[nodiscard]] bool was_easy() const { return was_easy_; }

  /// Goes back to where the last fit started, for another try on finer nodes.
  void undo();

  [[nodiscard]] std::vector<double> save() const;
  void restore(const std::vector<double>& state);

 private:
  enum Vector { current, eta, anchor, before, trial, means, pull, gradient, step, vector_count };

  /// The objective at the parameters `at`. It fills `density`, `means` and `pull`.
  double evaluate(Vector at, NodeDensity& density);

  /// Sets `gradient` and Newton's `step`, and returns the decrement: twice the expected gain.
  double aim();

  bool refresh_hessian(const NodeDensity& density);
  /// A hasty descent gives up where it would have to shorten a step.
  bool descend(double value, NodeDensity& density, bool is_hasty = false);
  /// Descends again, with another weight of the penalty.
  bool retry(double epsilon, NodeDensity& density);
  [[nodiscard]] double inner(const double* a, const double* b) const;
  void copy(const double* from, Vector to);

  const Statistics& statistics_;
  std::size_t size_;  ///< Padded.
  FitGoal goal_;
  std::size_t level_ = 0;
  double epsilon_ = 0.0;
  double log_partition_ = 0.0;  ///< psi where `means` were found.
  bool has_hessian_ = false;    ///< If so, `means` belong to the present member.
  bool was_easy_ = false;
  bool has_density_ = false;  ///< Whether the density that `fit` was given is the member's yet.
  Rows vectors_;
  Rows inverse_hessian_;
};

}  // namespace fisherflow::moment
