#pragma once

#include <optional>

#include "filter/moment/prediction/dynamics.hpp"
#include "fisherflow/formula/program.hpp"

namespace fisherflow::moment {

/// y becomes map y + shift + N(0, noise).
struct Transition {
  SmallMatrix map{};
  Point shift{};
  SmallMatrix noise{};

  [[nodiscard]] MeanAndCovariance carry(auto d, const MeanAndCovariance& law) const {
    return {times(d, map, law.mean, shift), sandwich(d, map, law.covariance, noise)};
  }
};

/// The transitions of dy = (A y + b) dt + noise of covariance a dt, where A, b and a may depend on
/// time. If they do not, the result is exact over any gap.
class LinearFlow {
 public:
  /// The equation, linearised about `point`; for a linear one, any point will do.
  LinearFlow(const Dynamics& dynamics, const Point& point);

  [[nodiscard]] bool is_free_of_time() const { return constants_.has_value(); }

  /// Errors are judged on `law`, which holds at `from`.
  /// @throws NumericalError if a coefficient is not finite.
  [[nodiscard]] const Transition& over(double from, double to, const MeanAndCovariance& law);

 private:
  /// A, b and a, in the places of `map`, `shift` and `noise`.
  [[nodiscard]] Transition coefficients(double t) const;
  [[nodiscard]] Transition frozen(double from, double to) const;
  [[nodiscard]] Transition refined(double from, double to, const Transition& coarse,
                                   const MeanAndCovariance& law, int depth) const;

  const Dynamics& dynamics_;
  Program program_;
  std::optional<Transition> constants_;
  Transition latest_;
  double latest_length_ = -1.0;
};

/// A Gaussian that a point has become after a short time.
struct Spread {
  double time = 0.0;
  MeanAndCovariance law;
};

/// Follows the linearised equation from a point, for as long a time up to `to` as that is accurate.
[[nodiscard]] Spread spread_point(const Dynamics& dynamics, const Point& point, double from,
                                  double to);

}  // namespace fisherflow::moment
